"""`why`: what became of a due time, read from Runs, Skips and the history of revisions."""

from collections.abc import Iterator
from datetime import tzinfo

from msgspec.structs import replace

from ql3.model import findings, packages, zones
from ql3.model.clock_steps import clock_stepped_back
from ql3.model.errors import NotFound, error_context
from ql3.model.fields import PAGE, Record, TimestampMs
from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.schedules.schedule_kinds import BOOT_EVENT, awaited_task
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import CurrentTrigger, TriggerHead, schedule_of
from ql3.model.units import YEAR
from ql3.operations.operation import Call, Request, operation
from ql3.operations.tasks import triggers
from ql3.store import definitions, health, logs, nodes, runs, schema, skips
from ql3.store.database import Key

_LOG_TAIL = 8192


class ZonedRequest(Request, kw_only=True):
    timezone: str = "UTC"
    """The zone in which sentences give times."""

    def zone(self) -> tzinfo:
        with error_context("timezone"):
            return zones.zone(self.timezone)


class WhyRequest(ZonedRequest, kw_only=True):
    task_id: str
    """A Trigger's id works too."""
    at_ms: TimestampMs | None = None


class Explanation(Record):
    task_id: str
    findings: list[Finding]


@operation("why", "run.read")
def why(call: Call, request: WhyRequest) -> Explanation:
    """What became of a Task's last due time up to `atMs`, for each Trigger. Without it, also what comes next."""
    key = call.key(request.task_id)
    if definitions.tasks(call.db, [key]):
        task_id, own = request.task_id, definitions.triggers_of(call.db, [key])[key]
    elif definitions.triggers(call.db, [key]):
        own = triggers.named(call, request.task_id)
        task_id = own[0].head.task_id
    else:
        raise NotFound(
            f"there is no Task or Trigger {request.task_id}; {_hint(call, request.task_id)}"
        )
    if request.at_ms is None:
        found = _present(call, task_id, [each for each in own if each.head.state != "removed"])
    else:
        at_ms = min(request.at_ms, call.now_ms + 100 * YEAR)
        found = [finding for each in own if (finding := explain(call, each.head, at_ms))]
        found.sort(key=lambda finding: -(finding.due_at_ms or 0))
    found += _silent_nodes(call, found)
    zone = request.zone()
    worded = (
        diagnosed(call, finding).worded(zone)
        for finding in found or [Finding.of("not_due", task=task_id)]
    )
    return Explanation(
        task_id,
        [replace(each, remedy=None) if _mended(call, each, own) else each for each in worded],
    )


def _hint(call: Call, text: str) -> str:
    """An adopted Task's id ends in a digest, which nobody remembers."""
    alike = [
        each.head.task_id
        for each in definitions.task_page(call.db, call.project_id, "", 4, "current", text)
    ]
    return f"did you mean {' or '.join(alike)}?" if 0 < len(alike) < 4 else "see `ql3 task list`"


def _silent_nodes(call: Call, found: list[Finding]) -> list[Finding]:
    """Those that a waiting Run needs. Bringing one back is likelier to be right than changing the Task."""
    labels = {finding.values["label"] for finding in found if finding.code == "no_node"}
    known = nodes.every(call.db) if labels and call.deployment.clustered else []
    return [
        Finding.of("node_down", node=node.name, since=node.lease_until_ms)
        for node in known
        if labels.intersection(node.answers_to)
    ]


def _mended(call: Call, finding: Finding, own: list[CurrentTrigger]) -> bool:
    """Whether the advice for a past due time has been overtaken. Following it could run the job once too often."""
    if finding.code in ("missed", "missed_down"):
        key = call.key(str(finding.values["task"]))
        return any(
            run.created_at_ms > (finding.due_at_ms or 0)
            for run in runs.latest(call.db, [key], 1)[key]
        )
    return finding.code in ("stale", "paused", "disabled") and any(
        (each.head.trigger_id, each.head.state) == (finding.values["trigger"], "active")
        for each in own
    )


def _present(call: Call, task_id: str, own: list[CurrentTrigger]) -> list[Finding]:
    task = definitions.task(call.db, *call.key(task_id))
    found = [finding for each in own if (finding := explain(call, each.head, call.now_ms))]
    for run in runs.latest(call.db, [call.key(task_id)], 1)[call.key(task_id)]:
        if all(finding.values.get("run") != run.run_id for finding in found):
            found.append(of_run(call, run))
    found.sort(key=lambda finding: finding.due_at_ms or call.now_ms)
    intact = task.stored.intact() is not None
    if not task.head.enabled:
        return [*found, Finding.of("now_paused", task=task_id)]
    upcoming = []
    for each in own:
        head, names = each.head, {"task": task_id, "trigger": each.head.trigger_id}
        if not (intact and schedule_of(each.stored, call.schemas)):
            found.append(Finding.of("now_damaged", **names))
        elif head.state != "active":
            found.append(Finding.of(f"now_{head.state}", **names))
        elif head.next_at_ms is None:
            found.append(
                Finding.of(
                    f"awaiting_{(head.event or BOOT_EVENT).partition(':')[0]}",
                    other=awaited_task(head.event),
                    **names,
                )
            )
        elif head.next_at_ms > call.now_ms:
            upcoming.append(head.next_at_ms)
    if upcoming:
        found.append(Finding.of("upcoming", task=task_id, next=min(upcoming)))
        found += [] if nodes.serving(call.db, call.deployment) else [Finding.of("daemon_down")]
    return found if own else [*found, Finding.of("unscheduled", task=task_id)]


def explain(call: Call, head: TriggerHead, at_ms: int) -> Finding | None:
    """The fate of a Trigger's last due time up to `at_ms`, if it had one."""
    key = call.key(head.trigger_id)
    last_ms, trigger = last_due(call, head, at_ms)
    due_ms = last_ms if trigger else None
    run, skip = (
        runs.of_trigger(call.db, key, at_ms),
        next(iter(skips.of_trigger(call.db, key, at_ms)), None),
    )
    if due_ms is None:  # An event has no calendar, so its due times are those on record.
        known = [
            run.scheduled_for_ms if run else None,
            min(skip.last_ms, at_ms) if skip else None,
            head.next_at_ms,
        ]
        due_ms = max((ms for ms in known if ms is not None and ms <= at_ms), default=None)
    if due_ms is None:
        return None
    if run and (run.scheduled_for_ms or 0) >= due_ms:
        return of_run(call, run)
    if skip and skip.last_ms >= due_ms:
        return findings.of_skip(skip, due_ms)
    code = _unadmitted(call, head, trigger, due_ms)
    return Finding.of(
        code,
        due_ms,
        task=head.task_id,
        trigger=head.trigger_id,
        project=head.project_id,
        next=due_ms,
    )


def last_due(call: Call, head: TriggerHead, at_ms: int) -> tuple[int, Trigger | None]:
    """A due time belongs to the newest revision that took effect before it.

    Without a revision, the time is only how far back no calendar has one.
    """
    key = call.key(head.trigger_id)
    (newest,) = definitions.revisions(call.db, Trigger, key)
    if clock_stepped_back(
        newest.effective_at_ms, call.now_ms
    ):  # It is in force, but nothing tells since when.
        return at_ms, None
    spec, due_ms = None, None
    for revision in _revisions(call, key, at_ms):
        if not (trigger := revision.stored.intact()):
            break
        if trigger.spec != spec or (due_ms or 0) > at_ms:  # A repin leaves the answer as it was.
            schedule = schedule_of(revision.stored, call.schemas)
            if not schedule or schedule.event:
                break
            spec, due_ms = trigger.spec, schedule.calendar.before(at_ms + 1)
        removed = head.state == "removed" and trigger.revision == head.revision
        if due_ms is not None and due_ms > revision.effective_at_ms and not removed:
            return due_ms, trigger
        at_ms = min(at_ms, revision.effective_at_ms)
    return at_ms, None


def _revisions(
    call: Call, key: Key, before_ms: int
) -> Iterator[definitions.HistoricRevision[Trigger]]:
    """Newest first. The first one is nearly always enough."""
    for first in definitions.revisions(call.db, Trigger, key, effective_before_ms=before_ms):
        yield first
        older = first.stored.identity[2] - 1
        yield from definitions.revisions(
            call.db, Trigger, key, at_most=older, effective_before_ms=before_ms, limit=PAGE - 1
        )


def _unadmitted(call: Call, head: TriggerHead, trigger: Trigger | None, due_ms: int) -> str:
    if head.next_at_ms is not None and due_ms >= head.next_at_ms:
        if head.state == "damaged":
            return "damaged"
        if call.rights.project and call.rights.project.archived:
            return "archived"
        if due_ms > call.now_ms:
            return "upcoming"
        return "due" if nodes.serving(call.db, call.deployment) else "no_daemon"
    for revision in definitions.revisions(
        call.db, Task, call.key(head.task_id), effective_before_ms=due_ms
    ):
        task = revision.stored.intact()
        if task and not task.enabled:
            return "paused"
        if trigger and not trigger.enabled:
            return "disabled"
        if trigger and trigger.task_revision != revision.stored.identity[2]:
            return "stale"
    return "expired" if due_ms < schema.fact(call.db, "history_from_ms") else "unrecorded"


def diagnosed(call: Call, finding: Finding) -> Finding:
    """A failure, with the module that it lacked if the end of its log names one."""
    if finding.code != "failed":
        return finding
    run = runs.get(call.db, call.project_id, int(finding.values["run"]))
    (_, tail), _ = logs.read(
        call.db, call.deployment, (run.run_id, run.attempt), -_LOG_TAIL, _LOG_TAIL
    )
    if not (lacked := packages.missing(tail.decode(errors="replace"))):
        return finding
    task = definitions.task(call.db, *call.key(run.task_id)).stored.intact()
    code = "missing_package" if task and task.spec.config.get("qinglong") else "missing_module"
    values = {"manager": lacked.manager, "module": lacked.module, "package": lacked.requirement}
    return Finding(code, finding.values | values, finding.due_at_ms)


def of_run(call: Call, run: Run) -> Finding:
    if run.finished_at_ms is not None:
        return findings.of_finished(run)

    def say(code: str, **values: str | int | None) -> Finding:
        return Finding.of(code, run.scheduled_for_ms, task=run.task_id, run=run.run_id, **values)

    if run.state == "running":
        return say(
            "running" if nodes.serving(call.db, call.deployment) else "unobserved",
            since=run.started_at_ms,
        )
    if run.not_before_ms > call.now_ms:
        return say(
            "retry_wait" if run.state == "retry_wait" else "delayed", until=run.not_before_ms
        )
    if not (serving := nodes.serving(call.db, call.deployment)):
        return say("unserved")
    if not (fitting := [node for node in serving if run.node_label in (None, *node.answers_to)]):
        return say("no_node", label=run.node_label)
    if not (fitting := [node for node in fitting if not node.draining]):
        return say("draining")
    key = call.key(run.task_id)
    ahead = [
        other.run_id for other in runs.unfinished(call.db, [key])[key] if other.state == "running"
    ]
    if run.exclusive and ahead:
        return say("behind_run", other=ahead[0])
    slots = sum(node.concurrency for node in fitting)
    full = health.running_count(call.db, None) >= slots
    return say("behind_slots", slots=slots) if full else say("starting")
