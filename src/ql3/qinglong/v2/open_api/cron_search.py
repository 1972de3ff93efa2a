"""Finding the crons that hold a text, as the search box of 2.x does."""

from ql3.model.fields import MAX_INTEGER, pages
from ql3.operations.operation import Call
from ql3.operations.variables import sharing
from ql3.store import cron_list, definitions
from ql3.store.cron_list import Crons
from ql3.store.text_matching import TextPlace

_PLACE_BY_PREFIX: dict[str, TextPlace] = {
    "name": "name",
    "command": "command",
    "schedule": "schedules",
    "label": "tags",
}


def find(call: Call, query: str, offset: int, limit: int) -> tuple[list[str], int]:
    """Return the ids of a page of the crons that match, and how many match in all."""
    crons = _parse(call.project_id, query)
    if crons.text and "command" in crons.places and call.rights.credential.kind == "job":
        matches = _matches_for_job(call, crons)
        return matches[offset : offset + limit], len(matches)
    return cron_list.counted_page(call.db, crons, offset, limit)


def _parse(project_id: str, query: str) -> Crons:
    """Read what to find and where. `name:backup` looks in one column."""
    prefix, colon, rest = query.strip().partition(":")
    if colon and prefix in _PLACE_BY_PREFIX:
        return Crons(project_id, rest.strip(), [_PLACE_BY_PREFIX[prefix]])
    return Crons(project_id, query.strip(), list(_PLACE_BY_PREFIX.values()))


def _matches_for_job(call: Call, crons: Crons) -> list[str]:
    """Return all matches but those in a command that is hidden from the job that asks."""
    candidates = cron_list.page(call.db, crons, 0, MAX_INTEGER)
    elsewhere = crons._replace(places=[place for place in crons.places if place != "command"])
    matches = set(cron_list.page(call.db, elsewhere, 0, MAX_INTEGER))
    for task_ids in pages([task_id for task_id in candidates if task_id not in matches]):
        for current in definitions.tasks_in_order(call.db, call.project_id, task_ids):
            task = current.stored.intact()
            if task and sharing.shows_command(call, task):
                matches.add(task.task_id)
    return [task_id for task_id in candidates if task_id in matches]
