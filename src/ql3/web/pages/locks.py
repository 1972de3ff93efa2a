"""The locks."""

from starlette.responses import Response

from ql3.model.tasks.locks import MAX_SLOTS
from ql3.operations.runs import locks
from ql3.web.visit import Visit, route

_LOCKS_ON_A_PAGE = 8
"""So few that the names of all their Tasks can be looked up at once."""


@route("/locks")
def lock_list(visit: Visit) -> Response:
    """List the locks, with the Runs that hold them and those that wait."""
    page = visit.call(locks.list_locks, after=visit.after, limit=_LOCKS_ON_A_PAGE)
    task_ids = []
    for lock in page.items:
        task_ids += lock.tasks
        task_ids += [run.task_id for run in lock.holders + lock.waiters]
    visit.learn_names(task_ids)
    return visit.page("locks.html", page=page, max_slots=MAX_SLOTS)
