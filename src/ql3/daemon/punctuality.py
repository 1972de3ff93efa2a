"""Does the bookkeeping for a due time just before it, so that only the spawn is left when it comes.

From the commit until the due time, the daemon holds the write lock. So any change to a Task commits either before
the fence is checked or after the due time, just as if all of it had been done at that instant. A cluster has no
such lock, and does not do this.
"""

import time

from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.scheduler import Scheduler
from ql3.store.dialects.sqlite import Sqlite

LEAD_MS = 20


def start_on_time(db: Sqlite, scheduler: Scheduler, dispatcher: Dispatcher, due_ms: int) -> bool:
    """False if it left the due time to the usual steps."""
    with db.as_of(due_ms), db.transaction():
        if not scheduler.admit_if_idle():
            return False
        orders, seen = dispatcher.claim(), db.foreign_commits()
    with db.transaction():
        # If a writer got in between the two, the Attempts are withdrawn as after a crash, and judged afresh.
        if db.foreign_commits() == seen:
            dispatcher.supervisor.send([order | {"not_before_ms": due_ms} for order in orders])
        time.sleep(min(2 * LEAD_MS, max(0, due_ms - db.now_ms())) / 1000)
    return True
