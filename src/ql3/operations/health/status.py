"""`status`, `verify` and the metrics: whether anything needs a person."""

from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.operations.blackouts import findings as blackout_findings
from ql3.operations.health.problems import (
    SHOWN,
    backfills,
    chains,
    cluster,
    daemon,
    host,
    runs,
    triggers,
)
from ql3.operations.operation import Call, Request, operation
from ql3.operations.runs.explanations import ZonedRequest
from ql3.operations.tasks import followers
from ql3.store import (
    counters,
    failures,
    health,
    integrity,
    nodes,
    timelines,
)
from ql3.store.nodes import Node

_SUBJECTS = (daemon, triggers, runs, chains, backfills, cluster, host)


class Status(Record):
    """A Project's figures and problems."""

    healthy: bool
    nodes: list[Node]
    """The daemons that are serving."""
    tasks: int
    enabled_tasks: int
    stale_triggers: int
    damaged_triggers: int
    unsupported_triggers: int
    running: int
    waiting: int
    next_at_ms: int | None
    problems: list[Finding]
    """At most ten of each kind, and then one with the code `more`."""
    failed_run_ids: list[int] = []
    """The Runs among the problems whose failures can be dismissed."""
    blackouts: list[Finding] = []
    """The Blackouts that are active. They are no problem."""


class VerifyResult(Record):
    """How many revisions were checked, and what is wrong."""

    checked: int
    problems: list[str]
    damaged_history: list[str] = []
    """Damaged revisions that were replaced, and that nothing uses. They are no problem."""


class Metrics(Record):
    """The numbers that `/metrics` is made from."""

    serving: int
    tallies: dict[str, int]
    unfinished: dict[str, int]
    stopped: dict[str, int]
    last_success_ms: dict[str, int]
    active_blackouts: int = 0


@operation("status", "project.read")
def status(call: Call, request: ZonedRequest) -> Status:
    """A Project's figures, and what needs a person."""
    db = call.db
    zone = request.zone()
    serving = nodes.serving(db, call.deployment)
    tasks = health.task_counts(db, call.project_id)
    stopped = health.stopped_counts(db, call.project_id)
    running = health.running_count(db, call.project_id)
    unfinished = health.unfinished_count(db, call.project_id)

    problems = [problem for subject in _SUBJECTS for problem in subject.find(call)]

    seen_damaged = sum(problem.code == "now_damaged" for problem in problems)
    return Status(
        healthy=not problems,
        nodes=serving,
        tasks=tasks.total,
        enabled_tasks=tasks.enabled,
        stale_triggers=stopped.get("stale", 0),
        damaged_triggers=max(stopped.get("damaged", 0), seen_damaged),
        unsupported_triggers=stopped.get("unsupported", 0),
        running=running,
        waiting=unfinished - running,
        next_at_ms=blackout_findings.next_due_ms(call),
        problems=[problem.worded(zone) for problem in problems],
        blackouts=[finding.worded(zone) for finding in blackout_findings.active(call)],
        failed_run_ids=[run.run_id for run in failures.failing(db, call.project_id, SHOWN)],
    )


@operation("verify", "deployment.manage")
def verify(call: Call, request: Request) -> VerifyResult:
    """Recompute every digest, and check pins, revision chains, audit rows and encrypted values."""
    found = integrity.report(call.db, call.keyring)
    return VerifyResult(
        checked=found.revisions, problems=found.problems, damaged_history=found.damaged_history
    )


@operation("figures", "run.read")
def figures(call: Call, request: Request) -> Metrics:
    """The numbers behind `/metrics`."""
    db = call.db
    stranded = followers.chains(call).all_stranded()
    return Metrics(
        serving=len(nodes.serving(db, call.deployment)),
        tallies=dict(counters.totals(db, call.project_id)),
        unfinished=health.unfinished_counts(db, call.project_id),
        stopped=health.stopped_counts(db, call.project_id) | {"stranded": len(stranded)},
        active_blackouts=len(blackout_findings.active(call)),
        last_success_ms=timelines.last_successes(db, call.project_id),
    )
