"""Makes Triggers due when their event happens: a boot, or the end of another Task's Run."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.runs.run import Run, Skip
from ql3.model.schedules.schedule_kinds import BOOT_EVENT, ENDINGS, ending_event
from ql3.model.tasks.heads import CurrentTask, TriggerHead
from ql3.store import cursors, definitions, runs, skips
from ql3.store.database import Database, Key, from_row


def followers_of(db: Database, task_keys: Iterable[Key]) -> set[Key]:
    """Return the Tasks with an active Trigger that waits for any of these Tasks to end."""
    awaited = [
        (project_id, ending_event(task_id, ending))
        for project_id, task_id in task_keys
        for ending in ENDINGS
    ]
    return {(head.project_id, head.task_id) for head in _awaiting(db, awaited)}


def fire_followers(
    db: Database, ended: list[Run], *, locked_tasks: Collection[Key], now_ms: int
) -> None:
    """Make the Triggers due that wait for these Runs' Tasks to succeed or to fail."""
    runs_by_event: defaultdict[Key, list[Run]] = defaultdict(list)
    for run in ended:
        event = ending_event(run.task_id, "success" if run.state == "succeeded" else "failure")
        runs_by_event[run.project_id, event].append(run)
    firings: list[tuple[TriggerHead, Run | None]] = []
    for head in _awaiting(db, runs_by_event):
        # A follower that is not locked was created after these Runs ended.
        if (head.project_id, head.task_id) in locked_tasks:
            firings += [(head, run) for run in runs_by_event[head.project_id, head.event or ""]]
    _fire(db, firings, now_ms)


def fire_boot(db: Database, node_labels: Collection[str], now_ms: int) -> None:
    """Make the boot Triggers due, except those of Tasks that are bound to other nodes."""
    project_ids = db.values("SELECT project_id FROM projects")
    awaited = [(project_id, BOOT_EVENT) for project_id in project_ids]
    task_keys = {(head.project_id, head.task_id) for head in _awaiting(db, awaited)}
    locked = definitions.lock_tasks(db, task_keys)
    ours = {
        key
        for key, task in definitions.tasks(db, locked).items()
        if _node_label(task) in (None, *node_labels)
    }
    heads = [head for head in _awaiting(db, awaited) if (head.project_id, head.task_id) in ours]
    _fire(db, [(head, None) for head in heads], now_ms)


def _node_label(current: CurrentTask) -> str | None:
    task = current.stored.intact()
    return task.spec.config.get("node") if task else None


def _awaiting(db: Database, events: Iterable[Key]) -> list[TriggerHead]:
    """Return the active Triggers that wait for any of these (Project, event) pairs."""
    rows = db.rows(
        """
        SELECT t.*
        FROM {keys:events}
        {lookup: triggers t {index:triggers_awaiting}
            ON t.project_id = k.project_id AND t.event = k.id}
        WHERE t.state = 'active'
        """,
        events=list(set(events)),
    )
    return [from_row(TriggerHead, row) for row in rows]


def _fire(db: Database, firings: list[tuple[TriggerHead, Run | None]], now_ms: int) -> None:
    """Set each Trigger's cursor. An event that finds another still waiting becomes a Skip."""
    backlog: list[Skip] = []
    for head, parent in firings:
        if head.settled_ms > now_ms + CLOCK_TOLERANCE_MS:
            _return_to_present(db, head, now_ms)
        # The time is part of a Run's unique key, so two events never share one.
        fired_at_ms = max(now_ms, head.settled_ms + 1)
        head.settled_ms = fired_at_ms
        if head.next_at_ms is None:
            head.next_at_ms = fired_at_ms
            _remember_parent(db, head, parent)
            continue
        if (head.skip_first_ms or 0) < head.next_at_ms:
            head.end_skip()  # The event that waits lies between that Skip and this one.
        backlog.append(head.skip("backlog", fired_at_ms, fired_at_ms))
    cursors.save(db, {id(head): head for head, _ in firings}.values())
    skips.save(db, backlog)


def _remember_parent(db: Database, head: TriggerHead, parent: Run | None) -> None:
    """Keep, beside the cursor, the Run that the one to be admitted will follow."""
    db.execute(
        """
        UPDATE triggers SET parent_run_id = $parent_run_id
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        """,
        parent_run_id=parent.run_id if parent else None,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )


def _return_to_present(db: Database, head: TriggerHead, now_ms: int) -> None:
    """Take back a cursor from the future. A boot job may be the very thing that sets the clock."""
    while runs.exists_for_firing(db, (head.project_id, head.trigger_id), now_ms):
        now_ms += 1
    head.end_skip()
    if head.next_at_ms is None:
        head.settled_ms = now_ms - 1
    else:
        head.settled_ms = now_ms
        head.next_at_ms = now_ms
