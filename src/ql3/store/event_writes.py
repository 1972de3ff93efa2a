"""Puts the ends of Runs in their followers' queues, or skips those for which there is no room."""

from ql3.model import findings
from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.runs.run import Run, Skip
from ql3.model.tasks.heads import TriggerHead
from ql3.store import cursors, definitions, notices, parents, skips, waiting_events
from ql3.store.database import Database, encode
from ql3.store.waiting_events import WaitingEvent


def queue(db: Database, firings: list[tuple[TriggerHead, Run]], now_ms: int) -> None:
    """Queue an event for each follower, whose Task is locked, with the Run that it follows."""
    heads = {head.key: head for head, _ in firings}
    lengths = waiting_events.counts(db, heads.values())
    for head in heads.values():
        if head.settled_ms > now_ms + CLOCK_TOLERANCE_MS:
            _return_to_present(db, head, now_ms)
        if lengths[head.key]:
            cursors.reconsider(db, head)

    nodes = parents.nodes_of(db, [parent for _, parent in firings])
    events = []
    overflow = []
    for found, parent in firings:
        head = heads[found.key]
        fired_at_ms = head.time_for_event(now_ms)
        if lengths[head.key] >= waiting_events.MAX_EVENTS:
            overflow.append(head.skip("overflow", fired_at_ms, fired_at_ms))
            continue
        lengths[head.key] += 1
        head.end_skip()
        if head.next_at_ms is None:
            head.next_at_ms = fired_at_ms
        event = WaitingEvent(
            project_id=head.project_id,
            trigger_id=head.trigger_id,
            fired_at_ms=fired_at_ms,
            task_id=head.task_id,
            due_at_ms=parent.due_at_ms,
            backfill_id=parent.backfill_id,
            followed=encode(parents.as_followed(parent, nodes)),
        )
        events.append(event)
    waiting_events.add(db, events)
    cursors.save(db, heads.values())
    if overflow:
        skips.save(db, overflow)
        _report(db, overflow, now_ms)


def _return_to_present(db: Database, head: TriggerHead, now_ms: int) -> None:
    """Take back a cursor that a clock which ran ahead has set."""
    head.end_skip()
    head.settled_ms = now_ms - 1
    waiting_events.bring_to_present(db, head, now_ms)


def _report(db: Database, overflow: list[Skip], now_ms: int) -> None:
    """Tell the channels of the followers that have lost an event, unless they are to keep quiet."""
    latest = {(skip.project_id, skip.task_id): skip for skip in overflow}
    alerts = []
    for key, current in definitions.tasks(db, latest).items():
        task = current.stored.intact()
        if task is None or task.spec.config.get("notify") != "never":
            skip = latest[key]
            finding = findings.of_skip(skip, skip.last_ms)
            alerts.append(notices.Alert(skip.project_id, "overlap", finding))
    notices.report(db, alerts, now_ms)
