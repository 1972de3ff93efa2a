"""Does the bookkeeping for a due time just before it, so that only the spawn is left when it comes.

From the commit until the due time, the daemon holds the write lock. So any change to a Task commits
either before the fence is checked or after the due time, just as if all of it had been done at that
instant. A cluster has no such lock, and does not do this.
"""

import time

from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.duties.turn import Turn
from ql3.daemon.scheduler import Scheduler
from ql3.store import cursors
from ql3.store.dialects.sqlite import Sqlite

LEAD_MS = 20
_LONGEST_LEAD_MS = LEAD_MS + 2
"""The daemon may wake a little early."""
_LONGEST_HOLD_MS = 2 * LEAD_MS


class StartOnTime:
    """The duty that tries `start_on_time` once for each due time."""

    def __init__(self, db: Sqlite, scheduler: Scheduler, dispatcher: Dispatcher) -> None:
        self._db = db
        self._scheduler = scheduler
        self._dispatcher = dispatcher
        self._tried_ms: int | None = None

    def step(self, turn: Turn) -> None:
        """Start the jobs of a due time that is moments away."""
        if turn.hurried or not 0 < turn.gap() * 1000 < _LONGEST_LEAD_MS:
            return
        # The gap may also end with a waiting Run, which needs no admission.
        due_ms = cursors.next_due_ms(self._db)
        if due_ms is None or due_ms == self._tried_ms:
            return
        if due_ms - self._db.now_ms() > _LONGEST_LEAD_MS:
            return
        self._tried_ms = due_ms
        if start_on_time(self._db, self._scheduler, self._dispatcher, due_ms):
            turn.worked = True
            turn.hurried = True


def start_on_time(db: Sqlite, scheduler: Scheduler, dispatcher: Dispatcher, due_ms: int) -> bool:
    """Admit, claim and hand over what is due at an instant, and wait for that instant.

    Return False if it left the due time to the usual steps.
    """
    with db.as_of(due_ms), db.transaction():
        if not scheduler.admit_if_idle():
            return False
        claims = dispatcher.claim(db.now_ms())
        foreign_commits = db.foreign_commits()
    with db.transaction():
        # If a writer got in between the two, the Attempts are withdrawn as after a crash, and
        # their Runs are judged afresh.
        undisturbed = db.foreign_commits() == foreign_commits
        if undisturbed:
            dispatcher.hand_over(claims, not_before_ms=due_ms)
        wait_ms = min(_LONGEST_HOLD_MS, max(0, due_ms - db.now_ms()))
        time.sleep(wait_ms / 1000)
    if undisturbed:
        dispatcher.announce(claims)
    return True
