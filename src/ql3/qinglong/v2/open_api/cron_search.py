"""Finding the crons that hold a text, as the search box of 2.x does."""

from ql3.operations.operation import Call
from ql3.qinglong.v2.open_api import rows
from ql3.store import cron_list

_COLUMN_BY_PREFIX = {
    "name": "name",
    "command": "command",
    "schedule": "schedule",
    "label": "labels",
}


def parse(query: str) -> tuple[str, list[str]]:
    """Return the text to find and the columns to look in. `name:backup` looks in one column."""
    prefix, colon, rest = query.strip().partition(":")
    if colon and prefix in _COLUMN_BY_PREFIX:
        return rest.strip(), [_COLUMN_BY_PREFIX[prefix]]
    return query.strip(), list(_COLUMN_BY_PREFIX.values())


def matching_task_ids(call: Call, text: str, columns: list[str]) -> list[str]:
    """Return the crons with a text in one of these columns, in the order of the list.

    A Task's revision is read only if its name does not already match.
    """
    name_matches = []
    if "name" in columns:
        name_matches = cron_list.holding(call.db, call.project_id, text, in_name=True)
    if columns == ["name"]:
        return name_matches
    matches = set(name_matches)
    candidates = cron_list.holding(call.db, call.project_id, text, in_name=False)
    undecided = [task_id for task_id in candidates if task_id not in matches]
    for task_id, row in rows.searchable_rows(call, undecided):
        if any(text.lower() in str(row[column]).lower() for column in columns):
            matches.add(task_id)
    return [task_id for task_id in candidates if task_id in matches]
