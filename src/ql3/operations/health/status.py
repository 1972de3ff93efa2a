"""`status` and `verify`: whether anything needs a person."""

from ql3.deployment import machine
from ql3.model import findings
from ql3.model.clock_steps import EARLIEST_PLAUSIBLE_MS, clock_stepped_back
from ql3.model.fields import MAX_INTEGER, PAGE, Record
from ql3.model.findings import Finding
from ql3.model.runs.run import RunState
from ql3.model.units import DAY, MINUTE
from ql3.operations.operation import Call, Request, operation
from ql3.operations.runs import explanations
from ql3.operations.runs.explanations import ZonedRequest
from ql3.store import (
    counters,
    cursors,
    health,
    integrity,
    nodes,
    notices,
    retention,
    runs,
    timelines,
)
from ql3.store.nodes import Node

_SHOWN = 10
_LOOK_AHEAD = 64


class Status(Record):
    healthy: bool
    nodes: list[Node]
    """The daemons that are serving."""
    tasks: int
    enabled_tasks: int
    stale_triggers: int
    damaged_triggers: int
    running: int
    waiting: int
    next_at_ms: int | None
    problems: list[Finding]
    """At most ten of each kind."""


class VerifyResult(Record):
    checked: int
    problems: list[str]


@operation("status", "project.read")
def status(call: Call, request: ZonedRequest) -> Status:
    """A Project's figures, and what needs a person."""
    db, project_id, zone = call.db, call.project_id, request.zone()
    serving = nodes.serving(db, call.deployment)
    total, enabled = health.task_counts(db, project_id)
    running, stopped = health.running_count(db, project_id), health.stopped_counts(db, project_id)
    next_at_ms = next((head.next_at_ms for head in health.upcoming(db, project_id, 1)), None)
    unfinished = health.unfinished_count(db, project_id)
    problems = _problems(call, unfinished)
    if not serving and enabled:
        problems.insert(0, Finding.of("daemon_down"))
    elif next_at_ms is not None and next_at_ms < call.now_ms - MINUTE:
        problems.insert(0, Finding.of("daemon_late", since=next_at_ms))
    if call.deployment.clustered:
        silent = [
            node
            for node in nodes.every(db)
            if node.lease_until_ms <= call.now_ms and not node.draining
        ]
        problems += [
            Finding.of("node_down", node=node.name, since=node.lease_until_ms)
            for node in silent[:_SHOWN]
        ]
    problems += _of_machine(call)
    return Status(
        *(
            not problems,
            serving,
            total,
            enabled,
            stopped.get("stale", 0),
            max(stopped.get("damaged", 0), sum(each.code == "now_damaged" for each in problems)),
        ),
        running=running,
        waiting=unfinished - running,
        next_at_ms=next_at_ms,
        problems=[finding.worded(zone) for finding in problems],
    )


def _of_machine(call: Call) -> list[Finding]:
    """Its paths are shown only to those who could mend them."""
    found = (
        list(machine.problems(call.deployment))[:_SHOWN]
        if call.rights.allows("policy.manage")
        else []
    )
    if call.now_ms < EARLIEST_PLAUSIBLE_MS:
        found.append(Finding.of("clock_unset", since=call.now_ms))
    elif clock_stepped_back(last_ms := retention.newest_run_ms(call.db) or 0, call.now_ms):
        found.append(Finding.of("clock_behind", last=last_ms))
    return found


def _problems(call: Call, unfinished: int) -> list[Finding]:
    db, project_id = call.db, call.project_id
    stopped = [(head.state, head) for head in health.stopped_triggers(db, project_id, _SHOWN)]
    # The daemon parks a damaged Trigger only when it falls due, so look ahead of it.
    for head, trigger, task in cursors.due(db, MAX_INTEGER, _LOOK_AHEAD):
        if head.project_id == project_id and not (trigger.intact() and task.intact()):
            stopped.append(("damaged", head))
    # No index tells retries from queued Runs, so in a long queue they are not searched for.
    states: list[RunState] = ["queued", "retry_wait"] if unfinished <= PAGE else ["queued"]
    waiting = (
        explanations.of_run(call, run)
        for state in states
        for run in runs.page(db, project_id, None, state, MAX_INTEGER, _SHOWN)
    )
    missed = health.missed(db, project_id, call.now_ms - 7 * DAY, _SHOWN)
    return [
        *(
            Finding.of(f"now_{state}", task=head.task_id, trigger=head.trigger_id)
            for state, head in stopped
        ),
        *map(findings.of_finished, health.failing(db, project_id, _SHOWN)),
        *(Finding.of("now_missed", task=skip.task_id, last=skip.last_ms) for skip in missed),
        *(finding for finding in waiting if finding.code in ("no_node", "draining")),
        *(
            Finding.of("channel_failing", channel=each.name)
            for each in notices.channels(db, project_id)
            if each.failures
        ),
    ]


@operation("verify", "deployment.manage")
def verify(call: Call, request: Request) -> VerifyResult:
    """Recompute every digest, and check pins, revision chains, audit rows and encrypted values."""
    return VerifyResult(*integrity.check(call.db, call.keyring))


class Metrics(Record):
    serving: int
    tallies: dict[str, int]
    unfinished: dict[str, int]
    stopped: dict[str, int]
    last_success_ms: dict[str, int]


@operation("figures", "run.read")
def figures(call: Call, request: Request) -> Metrics:
    """The numbers behind `/metrics`."""
    db, project_id = call.db, call.project_id
    return Metrics(
        len(nodes.serving(db, call.deployment)),
        dict(counters.totals(db, project_id)),
        health.unfinished_counts(db, project_id),
        health.stopped_counts(db, project_id),
        timelines.last_successes(db, project_id),
    )
