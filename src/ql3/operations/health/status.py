"""`status`, `verify` and the metrics: whether anything needs a person."""

from ql3.deployment import machine
from ql3.model import findings
from ql3.model.clock_steps import EARLIEST_PLAUSIBLE_MS, clock_stepped_back
from ql3.model.fields import MAX_INTEGER, PAGE, Record
from ql3.model.findings import Finding
from ql3.model.runs.run import RunState
from ql3.model.units import DAY, MINUTE
from ql3.operations.operation import Call, Request, operation
from ql3.operations.runs import run_findings
from ql3.operations.runs.explanations import ZonedRequest
from ql3.store import (
    counters,
    cursors,
    health,
    integrity,
    nodes,
    notices,
    retention,
    run_list,
    timelines,
)
from ql3.store.nodes import Node

_SHOWN = 10
"""How many problems of each kind are listed."""
_LOOK_AHEAD = 64
_LATE_AFTER_MS = MINUTE
_MISSED_SHOWN_FOR_MS = 7 * DAY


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
    """At most ten of each kind."""


class VerifyResult(Record):
    """How many revisions were checked, and what is wrong."""

    checked: int
    problems: list[str]


class Metrics(Record):
    """The numbers that `/metrics` is made from."""

    serving: int
    tallies: dict[str, int]
    unfinished: dict[str, int]
    stopped: dict[str, int]
    last_success_ms: dict[str, int]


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
    upcoming = health.upcoming(db, call.project_id, limit=1)
    next_at_ms = upcoming[0].next_at_ms if upcoming else None

    problems = []
    if not serving and tasks.enabled:
        problems.append(Finding.of("daemon_down"))
    elif next_at_ms is not None and next_at_ms < call.now_ms - _LATE_AFTER_MS:
        problems.append(Finding.of("daemon_late", since=next_at_ms))
    problems += _stopped_triggers(call)
    problems += _failed_and_missed(call)
    problems += _stranded_runs(call, unfinished)
    problems += _failing_channels(call)
    problems += _silent_nodes(call)
    problems += _machine_problems(call)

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
        next_at_ms=next_at_ms,
        problems=[problem.worded(zone) for problem in problems],
    )


def _stopped_triggers(call: Call) -> list[Finding]:
    heads = health.stopped_triggers(call.db, call.project_id, _SHOWN)
    # The daemon parks a damaged Trigger only when it falls due, so look ahead of it.
    for due in cursors.due(call.db, MAX_INTEGER, _LOOK_AHEAD):
        is_ours = due.head.project_id == call.project_id
        if is_ours and not (due.trigger.intact() and due.task.intact()):
            due.head.state = "damaged"
            heads.append(due.head)
    return [
        Finding.of(f"now_{head.state}", task=head.task_id, trigger=head.trigger_id)
        for head in heads
    ]


def _failed_and_missed(call: Call) -> list[Finding]:
    failed = health.failing(call.db, call.project_id, _SHOWN)
    missed = health.missed(call.db, call.project_id, call.now_ms - _MISSED_SHOWN_FOR_MS, _SHOWN)
    return [
        *(findings.of_finished(run) for run in failed),
        *(Finding.of("now_missed", task=skip.task_id, last=skip.last_ms) for skip in missed),
    ]


def _stranded_runs(call: Call, unfinished: int) -> list[Finding]:
    """Report the waiting Runs that no serving node will take."""
    # No index tells retries from queued Runs, so in a long queue they are not searched for.
    states: list[RunState] = ["queued", "retry_wait"] if unfinished <= PAGE else ["queued"]
    found = []
    for state in states:
        waiting = run_list.page(
            call.db,
            project_id=call.project_id,
            task_id=None,
            state=state,
            before=MAX_INTEGER,
            limit=_SHOWN,
        )
        found += [run_findings.of_run(call, run) for run in waiting]
    return [finding for finding in found if finding.code in ("no_node", "draining", "declined")]


def _failing_channels(call: Call) -> list[Finding]:
    return [
        Finding.of("channel_failing", channel=channel.name)
        for channel in notices.channels(call.db, call.project_id)
        if channel.failures
    ]


def _silent_nodes(call: Call) -> list[Finding]:
    if not call.deployment.clustered:
        return []
    silent = [
        Finding.of("node_down", node=node.name, since=node.lease_until_ms)
        for node in nodes.every(call.db)
        if node.lease_until_ms <= call.now_ms and not node.draining
    ]
    return silent[:_SHOWN]


def _machine_problems(call: Call) -> list[Finding]:
    """Report on the disk and the clock. Paths are shown only to those who could mend them."""
    found = []
    if call.rights.allows("policy.manage"):
        found += list(machine.problems(call.deployment))[:_SHOWN]
    last_run_ms = retention.newest_run_ms(call.db) or 0
    if call.now_ms < EARLIEST_PLAUSIBLE_MS:
        found.append(Finding.of("clock_unset", since=call.now_ms))
    elif clock_stepped_back(last_run_ms, call.now_ms):
        found.append(Finding.of("clock_behind", last=last_run_ms))
    return found


@operation("verify", "deployment.manage")
def verify(call: Call, request: Request) -> VerifyResult:
    """Recompute every digest, and check pins, revision chains, audit rows and encrypted values."""
    checked, problems = integrity.check(call.db, call.keyring)
    return VerifyResult(checked=checked, problems=problems)


@operation("figures", "run.read")
def figures(call: Call, request: Request) -> Metrics:
    """The numbers behind `/metrics`."""
    db = call.db
    return Metrics(
        serving=len(nodes.serving(db, call.deployment)),
        tallies=dict(counters.totals(db, call.project_id)),
        unfinished=health.unfinished_counts(db, call.project_id),
        stopped=health.stopped_counts(db, call.project_id),
        last_success_ms=timelines.last_successes(db, call.project_id),
    )
