"""Makes Triggers due when their event happens: a boot, or the end of another Task's Run."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.runs.run import Run, Skip
from ql3.model.schedules.kinds.after import Ending
from ql3.model.schedules.kinds.boot import BOOT_EVENT
from ql3.model.schedules.schedule import ALL_EVENT
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, TriggerHead
from ql3.store import cursors, definitions, runs, skips
from ql3.store.database import Database, Key, from_row


def followers_of(db: Database, task_keys: Iterable[Key]) -> set[Key]:
    """Return the Tasks with a Trigger that waits for any of these Tasks to end."""
    return {(head.project_id, head.task_id) for head in _following(db, task_keys)}


def fire_followers(
    db: Database, ended: list[Run], *, locked_tasks: Collection[Key], now_ms: int
) -> None:
    """Make the Triggers due that wait for these Runs' Tasks to succeed or to fail."""
    runs_by_task: defaultdict[Key, list[Run]] = defaultdict(list)
    for run in ended:
        runs_by_task[run.task_key].append(run)
    firings: list[tuple[TriggerHead, Run]] = []
    fan_in_heads = []
    for head in _following(db, runs_by_task):
        if (head.project_id, head.task_id) not in locked_tasks:
            continue  # It was created after these Runs ended.
        if head.event == ALL_EVENT:
            fan_in_heads.append(head)
        elif head.upstream_task_id:
            upstream_runs = runs_by_task[head.project_id, head.upstream_task_id]
            firings += [(head, run) for run in upstream_runs if _ending(run) == head.event]
    fire(db, firings, now_ms)
    if fan_in_heads:
        from ql3.store import fan_ins  # Only fan-ins need it.

        fire(db, fan_ins.completed(db, fan_in_heads, ended), now_ms)


def fire(db: Database, firings: list[tuple[TriggerHead, Run]], now_ms: int) -> None:
    """Queue an event for each follower, whose Task is locked, with the Run that it follows."""
    if firings:
        from ql3.store import event_writes  # Only chains need it.

        event_writes.queue(db, firings, now_ms)


def crowded_follower(db: Database, task_key: Key) -> str | None:
    """Return a Task, anywhere down the chain from this one, for which many events wait."""
    from ql3.store import waiting_events  # Only chains and Backfills need it.

    project_id, _ = task_key
    crowded = waiting_events.crowded_tasks(db, project_id)
    visited = {task_key}
    level = {task_key}
    while crowded and level:
        level = followers_of(db, level) - visited
        visited |= level
        if level & crowded:
            _, task_id = min(level & crowded)
            return task_id
    return None


def fire_boot(db: Database, node_labels: Collection[str], now_ms: int) -> None:
    """Make the boot Triggers due, except those of Tasks that are bound to other nodes."""
    task_keys = {(head.project_id, head.task_id) for head in _awaiting_boot(db)}
    locked = definitions.lock_tasks(db, task_keys)
    ours = {
        key
        for key, task in definitions.tasks(db, locked).items()
        if _node_label(task) in (None, *node_labels)
    }
    heads = [head for head in _awaiting_boot(db) if (head.project_id, head.task_id) in ours]
    _set_cursors(db, heads, now_ms)


def awaiting(db: Database, project_id: str, limit: int) -> list[CurrentTrigger]:
    """Return the active ones among a Project's first Triggers that wait for an event."""
    trigger_ids = db.values(
        """
        SELECT trigger_id FROM triggers {index:triggers_awaiting}
        WHERE project_id = $project_id AND event IS NOT NULL
        ORDER BY upstream_task_id
        LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    found = definitions.triggers(db, [(project_id, trigger_id) for trigger_id in trigger_ids])
    return [trigger for trigger in found.values() if trigger.head.state == "active"]


def _ending(run: Run) -> Ending:
    return "success" if run.state == "succeeded" else "failure"


def _node_label(current: CurrentTask) -> str | None:
    task = current.stored.intact()
    return task.spec.config.get("node") if task else None


def triggers_below(db: Database, task_keys: Iterable[Key]) -> list[TriggerHead]:
    """Return the Triggers that follow any of these Tasks, unless switched off. Each comes once."""
    rows = db.rows(
        """
        SELECT t.*
        FROM {keys:tasks}
        {lookup: triggers t {index:triggers_awaiting}
            ON t.project_id = k.project_id AND t.upstream_task_id = k.id AND t.event IS NOT NULL}
        WHERE t.event <> 'all'
        UNION ALL
        SELECT t.*
        FROM {keys:tasks}
        {lookup: fan_in_upstreams u {index:fan_ins_of_upstream}
            ON u.project_id = k.project_id AND u.upstream_task_id = k.id}
        {lookup: triggers t ON t.project_id = u.project_id AND t.trigger_id = u.trigger_id}
        WHERE t.event = 'all'
        """,
        tasks=list(set(task_keys)),
    )
    heads = (from_row(TriggerHead, row) for row in rows)
    return list({head.key: head for head in heads}.values())


def _following(db: Database, task_keys: Iterable[Key]) -> list[TriggerHead]:
    """Return the Triggers that wait for any of these Tasks to end."""
    return [head for head in triggers_below(db, task_keys) if head.is_listening]


def _awaiting_boot(db: Database) -> list[TriggerHead]:
    """Return the active boot Triggers of all Projects."""
    rows = db.rows(
        """
        SELECT t.*
        FROM triggers t {index:triggers_awaiting}
        WHERE t.event = $event AND t.state = 'active'
        """,
        event=BOOT_EVENT,
    )
    return [from_row(TriggerHead, row) for row in rows]


def _set_cursors(db: Database, heads: list[TriggerHead], now_ms: int) -> None:
    """Make boot Triggers due. A boot that finds the one before still waiting becomes a Skip."""
    backlog: list[Skip] = []
    for head in heads:
        if head.settled_ms > now_ms + CLOCK_TOLERANCE_MS:
            _return_to_present(db, head, now_ms)
        fired_at_ms = head.time_for_event(now_ms)
        if head.next_at_ms is None:
            head.next_at_ms = fired_at_ms
            continue
        if (head.skip_first_ms or 0) < head.next_at_ms:
            head.end_skip()  # The boot that waits lies between that Skip and this one.
        backlog.append(head.skip("backlog", fired_at_ms, fired_at_ms))
    cursors.save(db, heads)
    skips.save(db, backlog)


def _return_to_present(db: Database, head: TriggerHead, now_ms: int) -> None:
    """Take back a cursor from the future. A boot job may be the very thing that sets the clock."""
    now_ms = runs.free_firing_ms(db, head.key, now_ms)
    head.end_skip()
    if head.next_at_ms is None:
        head.settled_ms = now_ms - 1
    else:
        head.settled_ms = now_ms
        head.next_at_ms = now_ms
