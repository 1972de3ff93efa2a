"""`why`: what became of a Task's due times, and what comes next."""

from msgspec import UNSET
from msgspec.structs import replace

from ql3.model.errors import NotFound
from ql3.model.fields import Record, TimestampMs
from ql3.model.findings import Finding
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, state_of
from ql3.model.units import YEAR
from ql3.operations.blackouts import findings as blackout_findings
from ql3.operations.health import breaches, troubles
from ql3.operations.operation import Call, operation
from ql3.operations.runs import (
    backfill_findings,
    diagnoses,
    due_times,
    repairs,
    run_findings,
    upstreams,
)
from ql3.operations.tasks import followers
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import awaited_events, definitions, nodes, runs, task_lists

_FURTHEST_AHEAD_MS = 100 * YEAR
_MOST_SUGGESTIONS = 3


class WhyRequest(ZonedRequest, kw_only=True):
    """Asks about a Task, now or at one time."""

    task_id: str
    """A Trigger's id works too."""
    at_ms: TimestampMs | None = None


class Explanation(Record):
    """What ql3 has to say about a Task."""

    task_id: str
    findings: list[Finding]


@operation("why", "run.read")
def why(call: Call, request: WhyRequest) -> Explanation:
    """What became of a Task's last due time up to `atMs`, for each Trigger.

    Without `atMs`, also what comes next.
    """
    task_id, triggers = _subject(call, request.task_id)
    if request.at_ms is None:
        current = [trigger for trigger in triggers if trigger.head.state != "removed"]
        found = _with_trouble(call, _explain_present(call, task_id, current))
        found += backfill_findings.of_task(call, task_id)
        # Their causes have just been told.
        found += [replace(each, causes=UNSET) for each in breaches.standing(call, task_id).problems]
    else:
        at_ms = min(request.at_ms, call.now_ms + _FURTHEST_AHEAD_MS)
        found = _explain_past(call, triggers, at_ms)
        found = [repairs.first_half(call, finding) for finding in found]
        found = found or repairs.before_schedule(call, task_id, at_ms)
    found += _silent_nodes(call, found)

    zone = request.zone()
    worded = []
    for finding in found or [Finding.of("not_due", task=task_id)]:
        finding = diagnoses.diagnosed(call, finding).worded(zone)
        # The remedy of an overdue success is to ask `why`.
        if _is_mended(call, finding) or finding.code == "success_overdue":
            finding = replace(finding, remedy=None)
        worded += repairs.with_sequel(call, finding, zone)
    return Explanation(task_id=task_id, findings=_without_repeats(worded))


def _without_repeats(found: list[Finding]) -> list[Finding]:
    """Tell once of a Run that made up for a time, though it is also the Task's latest."""
    told = {finding.values["run"] for finding in found if finding.code == "made_up"}
    kept: list[Finding] = []
    for finding in found:
        is_told = finding.code == "succeeded" and finding.values["run"] in told
        if not is_told and not (finding.code in repairs.SEQUEL_CODES and finding in kept):
            kept.append(finding)
    return kept


def _with_trouble(call: Call, found: list[Finding]) -> list[Finding]:
    """Say what holds the daemon up, in place of any promise that a Run is about to start."""
    for trouble in troubles.blocking(call):
        found = [
            replace(trouble, due_at_ms=finding.due_at_ms) if finding.code == "starting" else finding
            for finding in found
        ]
        if all(finding.code != trouble.code for finding in found):
            found.append(trouble)
    return found


def _subject(call: Call, name: str) -> tuple[str, list[CurrentTrigger]]:
    """Return the Task that an id names with all its Triggers, or one Trigger with its Task."""
    key = call.key(name)
    if definitions.tasks(call.db, [key]):
        return name, definitions.triggers_of(call.db, [key])[key]
    if trigger := definitions.triggers(call.db, [key]).get(key):
        return trigger.head.task_id, [trigger]

    # An adopted Task's id ends in a digest, which nobody remembers.
    similar = task_lists.task_page(
        call.db, call.project_id, after="", limit=_MOST_SUGGESTIONS + 1, only="current", text=name
    )
    if 0 < len(similar) <= _MOST_SUGGESTIONS:
        raise NotFound(
            "there is no Task or Trigger {task}; did you mean {similar}?",
            task=name,
            similar=" or ".join(task.head.task_id for task in similar),
        )
    raise NotFound("there is no Task or Trigger {task}; see `ql3 task list`", task=name)


def _explain_each(call: Call, triggers: list[CurrentTrigger], at_ms: int) -> list[Finding]:
    explained = (due_times.explain(call, trigger.head, at_ms) for trigger in triggers)
    return [finding for finding in explained if finding]


def _explain_past(call: Call, triggers: list[CurrentTrigger], at_ms: int) -> list[Finding]:
    """Say what last happened up to a time, newest first. A follower's upstream tells that best."""
    found = []
    by_due_time = []
    for trigger in triggers:
        recorded = due_times.explain(call, trigger.head, at_ms)
        account = upstreams.explain(call, trigger.head, at_ms)
        if recorded and (not account or _is_more_exact(recorded, account, at_ms)):
            by_due_time.append(recorded)
        else:
            found += _with_lineage(call, account[:1]) + account[1:]
    by_due_time.sort(key=lambda finding: finding.due_at_ms or 0, reverse=True)
    return found + _with_lineage(call, by_due_time)


def _is_more_exact(recorded: Finding, account: list[Finding], at_ms: int) -> bool:
    """Tell whether a follower has its own record of this very time, for an end without a Run."""
    is_unfollowed = account[0].code in ("upstream_unfollowed", "upstream_unrecorded")
    return is_unfollowed and recorded.due_at_ms == at_ms


def _with_lineage(call: Call, found: list[Finding]) -> list[Finding]:
    """Add, after each finding about a Run that followed another, which one that was."""
    extended = []
    for finding in found:
        extended += [finding, *upstreams.lineage(call, finding)]
    return extended


def _explain_present(call: Call, task_id: str, triggers: list[CurrentTrigger]) -> list[Finding]:
    """Say what last happened, oldest first, and then what comes next."""
    key = call.key(task_id)
    found = _explain_each(call, triggers, call.now_ms)
    explained_runs = {finding.values.get("run") for finding in found}
    for run in runs.latest(call.db, [key], count=1)[key]:
        if run.run_id not in explained_runs:
            found.append(run_findings.of_run(call, run))
    found.sort(key=lambda finding: finding.due_at_ms or call.now_ms)
    found = _with_lineage(call, found)
    for trigger in triggers:
        account = upstreams.explain(call, trigger.head, at_ms=None)
        # The account may repeat what was said of the Trigger, and its order reads better.
        if account and account[0] not in found:
            repeated = [(finding.code, finding.values) for finding in account]
            found = [old for old in found if (old.code, old.values) not in repeated] + account
    return found + _outlook(call, definitions.task(call.db, call.project_id, task_id), triggers)


def _outlook(call: Call, task: CurrentTask, triggers: list[CurrentTrigger]) -> list[Finding]:
    """Say when a Task will run next, or what keeps it from firing."""
    task_id = task.head.task_id
    if not task.head.enabled:
        return [Finding.of("now_paused", task=task_id)]
    if not triggers:
        return [Finding.of("unscheduled", task=task_id)]

    found = []
    upcoming_ms = []
    starts_ms = []
    next_starts = blackout_findings.NextStarts(call)
    cover = blackout_findings.current_cover(call, task.head)
    for trigger in triggers:
        head = trigger.head
        state = state_of(task, trigger, call.schemas)
        if state != "active":
            found.append(Finding.of(f"now_{state}", task=task_id, trigger=head.trigger_id))
        elif head.next_at_ms is None:
            found += awaited_events.explain(call.db, followers.chains(call), head)
        elif head.next_at_ms > call.now_ms:
            upcoming_ms.append(head.next_at_ms)
            if start_ms := next_starts.of(cover, trigger):
                starts_ms.append(start_ms)
    found += blackout_findings.outlook(call, cover, task_id, min(upcoming_ms, default=None))
    if starts_ms:
        found.append(Finding.of("upcoming", task=task_id, next=min(starts_ms)))
        if not (nodes.serving(call.db, call.deployment) or troubles.blocking(call)):
            found.append(Finding.of("daemon_down"))
    return found


def _silent_nodes(call: Call, found: list[Finding]) -> list[Finding]:
    """Name the silent nodes that a waiting Run needs.

    Bringing one back is likelier to be right than changing the Task.
    """
    labels = {finding.values["label"] for finding in found if finding.code == "no_node"}
    if not (labels and call.deployment.clustered):
        return []
    return [
        Finding.of("node_down", node=node.name, since=node.lease_until_ms)
        for node in nodes.every(call.db)
        if labels.intersection(node.answers_to)
    ]


def _is_mended(call: Call, finding: Finding) -> bool:
    """Tell whether the Trigger that could not fire at a past due time fires again."""
    if finding.code in ("stale", "paused", "disabled"):
        key = call.key(str(finding.values["trigger"]))
        return definitions.triggers(call.db, [key])[key].head.state == "active"
    return False
