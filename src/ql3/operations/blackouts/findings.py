"""What `why`, `status` and a manual start say about Blackouts."""

from msgspec.structs import replace

from ql3.model.blackouts.blackout import Blackout
from ql3.model.blackouts.cover import Cover
from ql3.model.fields import PAGE
from ql3.model.findings import Finding
from ql3.model.messages import Message
from ql3.model.runs.run import Skip
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.heads import CurrentTrigger, TaskHead, TriggerHead, schedule_of
from ql3.operations.operation import Call
from ql3.store import blackouts, definitions, health, revisions


def of_skip(call: Call, skip: Skip, due_ms: int) -> Finding:
    """Say which Blackout covered one of a Skip's due times, as it was stated then."""
    blackout = _covering_then(call, skip.task_id, due_ms)
    if blackout is None:
        return Finding.of("blackout", due_ms, task=skip.task_id, trigger=skip.trigger_id)
    code = "blackout_skipped" if due_ms <= call.now_ms else "blackout_will_skip"
    return blackout.finding(code, due_ms, task=skip.task_id, trigger=skip.trigger_id)


def of_whole_skip(call: Call, skip: Skip) -> Finding:
    """Say which Blackout covered a Skip, unless its first and last times had different ones."""
    last_ms = min(skip.last_ms, call.now_ms)
    first = of_skip(call, skip, skip.first_ms)
    if first.values == of_skip(call, skip, last_ms).values or skip.last_ms > call.now_ms:
        return replace(first, due_at_ms=last_ms)
    return Finding.of("blackout", last_ms, task=skip.task_id, trigger=skip.trigger_id)


def of_coming(call: Call, head: TriggerHead, due_ms: int) -> Finding | None:
    """Say which Blackout will cover a due time that is still to come, if one will."""
    covering = blackouts.covering(call.db, call.key(head.task_id), due_ms, due_ms).at(due_ms)
    if not covering:
        return None
    return covering[0].finding("blackout_will_skip", due_ms, task=head.task_id)


def _covering_then(call: Call, task_id: str, due_ms: int) -> Blackout | None:
    """Find the Blackout by the Task's labels of that time, or else by its present ones."""
    key = call.key(task_id)
    found = blackouts.between(call.db, call.project_id, due_ms, due_ms)
    for revision in revisions.history(call.db, Task, key, effective_before_ms=due_ms):
        task = revision.stored.intact()
        if task and (covering := Cover(found, task_id, task.labels).at(due_ms)):
            return covering[0]
    covering = blackouts.covering(call.db, key, due_ms, due_ms).at(due_ms)
    return covering[0] if covering else None


def active(call: Call) -> list[Finding]:
    """Say which of the Project's Blackouts are active."""
    found = []
    for blackout in blackouts.current(call.db, call.project_id, call.now_ms):
        if until_ms := blackout.active_until_ms(call.now_ms):
            is_partial = blackout.terms.task_ids or blackout.terms.labels
            code = "blackout_of_some" if is_partial else "blackout_of_all"
            found.append(blackout.finding(code, until=until_ms))
    return found


def current_cover(call: Call, head: TaskHead) -> Cover:
    """Return the Blackouts of a Task that are active or still to come."""
    return blackouts.cover_of(blackouts.current(call.db, call.project_id, call.now_ms), head)


def next_start_ms(call: Call, cover: Cover, trigger: CurrentTrigger) -> int | None:
    """Return a Trigger's next due time that no Blackout covers."""
    due_ms = trigger.head.next_at_ms
    if not cover.blackouts or due_ms is None or trigger.head.event:
        return due_ms
    schedule = schedule_of(trigger.stored, call.schemas)
    return cover.first_free_ms(schedule.calendar, due_ms) if schedule else due_ms


def next_due_ms(call: Call) -> int | None:
    """Return the Project's next due time that no Blackout covers, among a page of Triggers."""
    db = call.db
    current = blackouts.current(db, call.project_id, call.now_ms)
    heads = health.upcoming(db, call.project_id, limit=PAGE if current else 1)
    if not (heads and current):
        return heads[0].next_at_ms if heads else None
    tasks = definitions.tasks(db, {call.key(head.task_id) for head in heads})
    triggers = definitions.triggers(db, [call.key(head.trigger_id) for head in heads])
    starts_ms = []
    for trigger in triggers.values():
        cover = blackouts.cover_of(current, tasks[call.key(trigger.head.task_id)].head)
        starts_ms.append(next_start_ms(call, cover, trigger))
    return min(filter(None, starts_ms), default=None)


def outlook(call: Call, cover: Cover, task_id: str, due_ms: int | None) -> list[Finding]:
    """Say which Blackouts keep a Task from starting: now, or else at its next due time."""
    found = [
        blackout.finding("blackout_covers", task=task_id, until=until_ms)
        for blackout in cover.blackouts
        if (until_ms := blackout.active_until_ms(call.now_ms))
    ]
    if found or due_ms is None:
        return found
    return [
        blackout.finding("blackout_ahead", task=task_id, next=due_ms)
        for blackout in cover.at(due_ms)
    ]


def start_warnings(call: Call, head: TaskHead) -> list[str]:
    """Say what the active Blackouts mean for a start: a person's goes ahead, and others wait."""
    cover = current_cover(call, head)
    in_force = [blackout for blackout in cover.blackouts if blackout.active_until_ms(call.now_ms)]
    if call.rights.credential.is_unattended:
        return [
            Message(
                "{task} is in the Blackout {name} of {author}. This Run is queued, and waits for "
                "the end",
                task=head.task_id,
                name=blackout.name,
                author=blackout.author,
            )
            for blackout in in_force
        ]
    return [
        Message(
            "{task} is in the Blackout {name} of {author}. This Run goes ahead, but its retries "
            "wait for the end, as do followers that the Blackout covers",
            task=head.task_id,
            name=blackout.name,
            author=blackout.author,
        )
        for blackout in in_force
    ]
