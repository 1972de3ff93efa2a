"""`status` and `verify`: whether anything needs a person."""

from datetime import tzinfo
from itertools import islice

from msgspec.structs import asdict

from ql3.model import hints
from ql3.model.errors import Forbidden
from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.operations.blackouts import findings as blackout_findings
from ql3.operations.health import hearing, survey
from ql3.operations.health.problems import SHOWN
from ql3.operations.operation import Call, Request, operation
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import (
    failures,
    health,
    integrity,
    nodes,
)
from ql3.store.nodes import Node

_OTHERS_CHECKED = 20
"""How many other Projects the status of one looks at, so that it stays quick."""


class ProjectFigures(Record, kw_only=True):
    """A Project's figures and problems."""

    tasks: int
    enabled_tasks: int
    stale_triggers: int
    damaged_triggers: int
    unsupported_triggers: int = 0
    running: int
    waiting: int
    next_at_ms: int | None
    problems: list[Finding]
    """At most ten of each kind, and then one with the code `more`."""
    failed_run_ids: list[int] = []
    """The Runs among the problems whose failures can be dismissed."""
    blackouts: list[Finding] = []
    """The Blackouts that are active. They are no problem."""
    routing_gaps: list[Finding] = []
    """Where nobody would hear of a problem. That is no problem in itself."""


class Status(ProjectFigures, kw_only=True):
    """One Project, with the deployment's problems before its own."""

    healthy: bool
    """It says nothing of other Projects."""
    nodes: list[Node]
    """The daemons that are serving."""
    troubled_projects: list[str] = []
    """The other Projects that the caller may read, and that need attention."""
    unchecked_projects: int = 0
    """How many of the others were not looked at, since there are so many."""


class ProjectStatus(ProjectFigures, kw_only=True):
    """One Project among all, with only its own problems."""

    project_id: str
    name: str
    archived: bool


class StatusOfAll(Record, kw_only=True):
    """Every Project that the caller may read."""

    healthy: bool
    nodes: list[Node]
    """The daemons that are serving."""
    problems: list[Finding]
    """Those of the daemons, the nodes and the machine."""
    projects: list[ProjectStatus]
    limited_to_project: str | None
    """The one Project that the caller's token is for, whatever others its user may read."""


class VerifyResult(Record):
    """How many revisions were checked, and what is wrong."""

    checked: int
    problems: list[str]
    damaged_history: list[str] = []
    """Damaged revisions that were replaced, and that nothing uses. They are no problem."""


@operation("status", "project.read")
def status(call: Call, request: ZonedRequest) -> Status:
    """A Project's figures, and what needs a person."""
    zone = request.zone()
    shared = survey.of_deployment([call])
    own = _figures_of(call, zone)
    own.problems = [*(problem.worded(zone) for problem in shared), *own.problems]

    others = (
        other for other in survey.readable_projects(call) if other.project_id != call.project_id
    )
    checked = list(islice(others, _OTHERS_CHECKED))
    return Status(
        **asdict(own),
        healthy=not own.problems,
        nodes=nodes.serving(call.db, call.deployment),
        troubled_projects=[
            other.project_id for other in checked if survey.needs_attention(other, known=shared)
        ],
        unchecked_projects=sum(1 for _ in others),
    )


@operation("status.all", None)
def status_of_all(call: Call, request: ZonedRequest) -> StatusOfAll:
    """The figures of every Project that the caller may read, and what needs a person."""
    zone = request.zone()
    calls = list(survey.readable_projects(call))
    if not calls:
        raise Forbidden("you have no role in any Project", reason="subject_unbound")
    shared = survey.of_deployment(calls)
    projects = [_project_status(project_call, zone) for project_call in calls]
    return StatusOfAll(
        healthy=not shared and not any(project.problems for project in projects),
        nodes=nodes.serving(call.db, call.deployment),
        problems=[problem.worded(zone) for problem in shared],
        projects=projects,
        limited_to_project=call.rights.credential.project_id,
    )


def _project_status(call: Call, zone: tzinfo) -> ProjectStatus:
    project = call.rights.project
    assert project
    with hints.aimed_at(hints.of_project(project.project_id)):
        figures = _figures_of(call, zone)
    return ProjectStatus(
        **asdict(figures),
        project_id=project.project_id,
        name=project.name,
        archived=project.archived,
    )


def _figures_of(call: Call, zone: tzinfo) -> ProjectFigures:
    """Return the figures of the call's Project, and the problems that are its alone."""
    db = call.db
    tasks = health.task_counts(db, call.project_id)
    stopped = health.stopped_counts(db, call.project_id)
    running = health.running_count(db, call.project_id)
    unfinished = health.unfinished_count(db, call.project_id)

    problems = list(survey.of_project(call))

    seen_damaged = sum(problem.code == "now_damaged" for problem in problems)
    return ProjectFigures(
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
        routing_gaps=[finding.worded(zone) for finding in hearing.gaps(call)],
        failed_run_ids=[run.run_id for run in failures.failing(db, call.project_id, SHOWN)],
    )


@operation("verify", "deployment.manage")
def verify(call: Call, request: Request) -> VerifyResult:
    """Recompute every digest, and check pins, revision chains, audit rows and encrypted values."""
    found = integrity.report(call.db, call.keyring)
    return VerifyResult(
        checked=found.revisions, problems=found.problems, damaged_history=found.damaged_history
    )
