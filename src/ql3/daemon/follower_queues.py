"""Gives the events that wait for a follower their Runs, each in its turn."""

from msgspec.structs import replace

from ql3.model.runs.admission import RunRequest, following, run_ahead
from ql3.model.runs.run import Skip
from ql3.model.tasks.heads import TriggerHead
from ql3.store import cursors, runs, waiting_events
from ql3.store.admission import Admission
from ql3.store.database import Database
from ql3.store.waiting_events import WaitingEvent


class FollowerQueues:
    """The followers of one admitting transaction."""

    def __init__(self, db: Database, admission: Admission) -> None:
        self._db = db
        self._admission = admission
        self._still_waiting: list[tuple[TriggerHead, RunRequest]] = []
        """The Triggers that have events left, each with the request that it will make next."""

    def take(self, head: TriggerHead, request: RunRequest) -> Skip | None:
        """Admit a follower's first event unless a Run is in its way, and move the cursor.

        `request` is the Trigger's as if it fired by a calendar. The event supplies the rest.
        A damaged event gets no Run, and its Skip is returned.
        """
        events = waiting_events.front(self._db, head)
        skip = None
        if events and events[0].is_damaged:
            skip = events[0].skip(head, "damaged")
            waiting_events.remove(self._db, events.pop(0))
        elif events and self._admission.admit(self._for_event(request, events[0])) is None:
            waiting_events.remove(self._db, events.pop(0))
        if events:
            head.next_at_ms = waiting_events.oldest_ms(self._db, head)
            self._still_waiting.append((head, self._for_event(request, events[0])))
        else:
            head.next_at_ms = None
            cursors.hold(self._db, head, ahead=None)
        return skip

    def write(self) -> None:
        """Keep the scan from finding a Trigger again until the Run in its way has moved on.

        Call it after the admitted Runs are written, since one of them may be that Run.
        """
        if not self._still_waiting:
            return
        task_keys = {(head.project_id, head.task_id) for head, _ in self._still_waiting}
        unfinished = runs.unfinished(self._db, task_keys)
        for head, request in self._still_waiting:
            ahead = run_ahead(request, unfinished[head.project_id, head.task_id])
            cursors.hold(self._db, head, ahead)

    def _for_event(self, request: RunRequest, event: WaitingEvent) -> RunRequest:
        assert request.firing is not None
        parent = event.parent()
        trigger_key = event.project_id, event.trigger_id
        # After the clock was set back, an earlier Run may have the event's very time.
        at_ms = runs.free_firing_ms(self._db, trigger_key, event.fired_at_ms)
        fired = replace(
            request,
            cause="after",
            firing=replace(request.firing, at_ms=at_ms),
            due_at_ms=event.due_at_ms,
            backfill_id=event.backfill_id,
        )
        return following(fired, parent) if parent else fired
