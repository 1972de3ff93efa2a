"""The duty to fire the fan-ins that were held back by work which then ended without a success."""

from typing import TYPE_CHECKING

from ql3.daemon.duties.turn import Turn
from ql3.store import definitions, fan_in_upstreams, trigger_events
from ql3.store.database import Database

if TYPE_CHECKING:
    from ql3.store.fan_ins import Hold

_LOOK_EVERY = 2.0
_HOLDS_PER_LOOK = 64


class ReleaseHolds:
    """Goes round the holds, a page at a time.

    Work can end in many ways, such as a cancel, an edit or a failure further up. Looking again
    covers them all, and spares each of those writers a lock on every fan-in below it.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._look_at = 0.0
        self._after: Hold | None = None

    def step(self, turn: Turn) -> None:
        """Look at the next page, if it is time to."""
        if turn.started_at < self._look_at:
            return
        if self.release():
            turn.hurried = True
        else:
            self._look_at = turn.started_at + _LOOK_EVERY

    def release(self) -> bool:
        """Release the free ones among the next page of holds, and tell whether there were any."""
        db = self._db
        if not fan_in_upstreams.has_holds(db):
            return False
        from ql3.store import fan_ins  # A daemon without fan-ins saves the memory.

        with db.transaction(write=False):
            page = fan_ins.holds_after(db, self._after, _HOLDS_PER_LOOK)
            heads = fan_ins.heads_of(db, page)
            free = [hold for hold in page if fan_ins.is_free(db, hold, heads[hold.trigger_key])]
        self._after = page[-1] if len(page) == _HOLDS_PER_LOOK else None
        if not free:
            return False
        with db.transaction():
            definitions.lock_tasks(db, {(hold.project_id, hold.task_id) for hold in free})
            firings = fan_ins.release(db, free, fan_ins.heads_of(db, free))
            trigger_events.fire(db, firings, db.now_ms())
        return True
