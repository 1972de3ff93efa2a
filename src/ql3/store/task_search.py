"""Pages of the Tasks that fit a search, in one of several orders.

Following an order's index is quick while most Tasks fit, and slower than reading the table when few
do. So a page is first sought in a shortlist from the index, and only then among all Tasks.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from ql3.model.errors import Invalid
from ql3.model.fields import MAX_INTEGER
from ql3.model.tasks.heads import TaskFilter, TaskOrder
from ql3.store.database import Database, encode
from ql3.store.failures import MISS_STANDS
from ql3.store.head_labels import label_line
from ql3.store.text_matching import TextPlace, fold, holds_text

STOPPED = ("damaged", "stale", "unsupported")
"""The states of Triggers that are meant to fire, and do not."""


class Search(msgspec.Struct, kw_only=True):
    """Which of a Project's Tasks to find, and in what order."""

    project_id: str
    only: TaskFilter = "all"
    text: str = ""
    text_places: Sequence[TextPlace] = ("name", "id")
    labels: Sequence[str] = ()
    """A Task must have all of them, each a key or `key=value`."""
    among: list[str] | None = None
    """The ids of the only Tasks that may be found."""
    stranded: Collection[str] = ()
    """The Tasks that count as stopped, though no stored state says so."""
    order: TaskOrder = "id"
    reverse: bool = False
    pinned_first: bool = False

    @property
    def is_in_id_order(self) -> bool:
        """Whether an id alone says where a Task stands in the list."""
        return self.order == "id" and not self.pinned_first


class Place(NamedTuple):
    """Where a Task stands in a list."""

    is_on_top: bool
    """Whether it is pinned, in a list that has those first."""
    sort_key: str | int
    task_id: str


class _Source(NamedTuple):
    """Where the Tasks of a filter are read from. Each calls the Task's head `t`."""

    tables: str
    condition: str
    task_id: str = "t.task_id"
    """The column that holds the ids in order."""


_FAILING = _Source(
    "failing f {lookup: tasks t ON t.project_id = f.project_id AND t.task_id = f.task_id}",
    "f.project_id = $project_id AND NOT t.archived",
    "f.task_id",
)
_MISSED = _Source(
    "missed m {lookup: tasks t ON t.project_id = m.project_id AND t.task_id = m.task_id}",
    f"m.project_id = $project_id AND NOT t.archived AND {MISS_STANDS}",
    "m.task_id",
)
_STRANDED = _Source(
    "{keys:stranded} {lookup: tasks t ON t.project_id = k.project_id AND t.task_id = k.id}",
    "k.project_id = $project_id",
)
# The index holds the Triggers of each state in order, so each state is paged by itself. The
# condition repeats that of the partial index, as SQLite requires.
_WITH_STOPPED_TRIGGERS = [
    _Source(
        "triggers s {index:triggers_stopped} "
        "{lookup: tasks t ON t.project_id = s.project_id AND t.task_id = s.task_id}",
        f"s.project_id = $project_id AND s.state = '{state}' "
        "AND (s.state = 'stale' OR s.state = 'damaged' OR s.state = 'unsupported')",
        "s.task_id",
    )
    for state in STOPPED
]
_SOURCES: dict[TaskFilter, list[_Source]] = {
    "failing": [_FAILING],
    "missed": [_MISSED],
    "failing_or_missed": [_FAILING, _MISSED],
    "stopped": [_STRANDED, *_WITH_STOPPED_TRIGGERS],
}
_HEAD_CONDITIONS: dict[TaskFilter, str] = {
    "all": "TRUE",
    "current": "NOT t.archived",
    "enabled": "t.archived = FALSE AND t.enabled = TRUE",
    "disabled": "t.archived = FALSE AND t.enabled = FALSE",
    "archived": "t.archived = TRUE AND t.enabled = FALSE",
    "favorite": "t.favorite AND NOT t.archived",
    "from_qinglong": "t.from_qinglong AND NOT t.archived",
}
"""The other filters, which a Task's head answers alone."""

_SORT_KEYS: dict[TaskOrder, str] = {
    "name": "t.folded_name || ''",  # As an expression, it keeps planners off the index.
    "next_due": """coalesce((
        SELECT min(next_at_ms) FROM triggers {index:triggers_of_task}
        WHERE project_id = t.project_id AND task_id = t.task_id
            AND state = 'active' AND upstream_task_id IS NULL
    ), $last_time)""",
    "last_run": """-coalesce((
        SELECT max(run_id) FROM runs {index:runs_of_task}
        WHERE project_id = t.project_id AND task_id = t.task_id
    ), 0)""",
}
"""What comes before the id in each order. A Task that is never due comes last either way."""

_SHORTLIST_PAGES = 4
"""How many pages' worth of an order's index are tried before all Tasks are read."""

# Each gives entries in the order of a list, from a place on. A Task's own place is among its
# entries, and it may have others.
_SHORTLISTS: dict[TaskOrder, str] = {
    "name": """
        SELECT folded_name AS sort_key, task_id
        FROM tasks {index:tasks_by_name}
        WHERE project_id = $project_id AND (folded_name, task_id) > ($after_key, $after_id)
        ORDER BY folded_name, task_id
        LIMIT $limit
    """,
    "next_due": """
        SELECT next_at_ms AS sort_key, task_id
        FROM triggers {index:triggers_due}
        WHERE state = 'active' AND upstream_task_id IS NULL AND project_id = $project_id
            AND next_at_ms >= $after_key AND (next_at_ms > $after_key OR task_id > $after_id)
        ORDER BY next_at_ms, task_id
        LIMIT $limit
    """,
    "last_run": """
        SELECT -max(run_id) AS sort_key, task_id
        FROM (
            SELECT run_id, project_id, task_id FROM runs
            WHERE run_id < 0 - $after_key
            ORDER BY run_id DESC
            LIMIT 5000
        ) AS newest
        WHERE project_id = $project_id
        GROUP BY task_id
        ORDER BY sort_key
        LIMIT $limit
    """,
}
# No index leads to the Tasks that have gone longest without a Run.
_REVERSE_SHORTLISTS: dict[TaskOrder, str] = {
    "name": """
        SELECT folded_name AS sort_key, task_id
        FROM tasks {index:tasks_by_name}
        WHERE project_id = $project_id AND (folded_name, task_id) < ($after_key, $after_id)
        ORDER BY folded_name DESC, task_id DESC
        LIMIT $limit
    """,
    "next_due": """
        SELECT next_at_ms AS sort_key, task_id
        FROM triggers {index:triggers_due}
        WHERE state = 'active' AND upstream_task_id IS NULL AND project_id = $project_id
            AND next_at_ms <= $after_key AND (next_at_ms < $after_key OR task_id < $after_id)
        ORDER BY next_at_ms DESC, task_id DESC
        LIMIT $limit
    """,
}
_AFTER_ALL_NAMES = "\U0010ffff" * 256


def find(db: Database, search: Search, after: str, limit: int) -> list[Place]:
    """Return the places of the Tasks that follow the cursor `after`, in order."""
    start = _place_of(search, after) if after else None
    if not search.pinned_first:
        return _find_in_group(db, search, None, start, limit)
    if start and not start.is_on_top:
        return _find_in_group(db, search, False, start, limit)
    pinned = _find_in_group(db, search, True, start, limit)
    if len(pinned) == limit:
        return pinned
    return pinned + _find_in_group(db, search, False, None, limit - len(pinned))


def cursor_of(search: Search, place: Place) -> str:
    """Return the `after` that leads on from a place."""
    return place.task_id if search.is_in_id_order else encode(tuple(place))


def _place_of(search: Search, cursor: str) -> Place:
    if search.is_in_id_order:
        return Place(is_on_top=False, sort_key=cursor, task_id=cursor)
    refusal = Invalid("that page belongs to another list; start again from the first page")
    try:
        place = msgspec.json.decode(cursor, type=Place)
    except msgspec.DecodeError:
        raise refusal from None
    if isinstance(place.sort_key, int):
        fits = search.order in ("next_due", "last_run") and abs(place.sort_key) <= MAX_INTEGER
    else:
        fits = search.order in ("id", "name") and "\0" not in place.sort_key
    if not fits or "\0" in place.task_id:
        raise refusal
    return place


def _find_in_group(
    db: Database, search: Search, pinned: bool | None, start: Place | None, limit: int
) -> list[Place]:
    """Find among the pinned Tasks, among the others, or, if `pinned` is None, among all."""
    if pinned and search.only == "stopped" and search.among is None:
        # Most Triggers may be stale, and few Tasks are pinned.
        search = msgspec.structs.replace(search, among=_pinned_ids(db, search.project_id))
    if not pinned and (entries := _shortlist(db, search, start, _SHORTLIST_PAGES * limit)):
        among = list({entry.task_id for entry in entries})
        found = _read(db, msgspec.structs.replace(search, among=among), pinned, start, limit)
        # Beyond the last entry, a Task that is not on the shortlist might come first.
        if len(found) == limit and found[-1] in entries:
            return found
    return _read(db, search, pinned, start, limit)


def _pinned_ids(db: Database, project_id: str) -> list[str]:
    return db.values(
        """
        SELECT task_id FROM tasks {index:tasks_pinned}
        WHERE project_id = $project_id AND favorite
        """,
        project_id=project_id,
    )


def _shortlist(db: Database, search: Search, start: Place | None, limit: int) -> set[Place]:
    """Return the next entries of an order's index, unless something narrower is at hand."""
    statement = (_REVERSE_SHORTLISTS if search.reverse else _SHORTLISTS).get(search.order)
    is_narrow = search.only in _SOURCES and search.only != "stopped"
    if not statement or is_narrow or search.among is not None:
        return set()
    if search.order == "name":
        first_key: str | int = _AFTER_ALL_NAMES if search.reverse else ""
    else:
        first_key = MAX_INTEGER if search.reverse else -MAX_INTEGER
    rows = db.rows(
        statement,
        project_id=search.project_id,
        after_key=start.sort_key if start else first_key,
        after_id=start.task_id if start else "",
        limit=limit,
    )
    return {Place(False, row["sort_key"], row["task_id"]) for row in rows}


def _read(
    db: Database, search: Search, pinned: bool | None, start: Place | None, limit: int
) -> list[Place]:
    """Find a group's page by reading all that the search's sources hold."""
    conditions, parameters = _conditions(search)
    if pinned is not None:
        conditions.append("t.favorite" if pinned else "NOT t.favorite")
    if start:
        parameters |= {"after_key": start.sort_key, "after_id": start.task_id}
    places = set()
    for source in _SOURCES.get(search.only) or [_heads(search, pinned=bool(pinned))]:
        statement = _statement(search, source, conditions, has_start=start is not None)
        for row in db.rows(statement, limit=limit, **parameters):
            places.add(Place(bool(pinned), row["sort_key"], row["task_id"]))
    # Python compares texts by code points, which gives the databases' order of UTF-8 bytes.
    return sorted(places, reverse=search.reverse)[:limit]


def _conditions(search: Search) -> tuple[list[str], dict[str, object]]:
    """Return the conditions that a search puts on the head `t`, and their parameters."""
    conditions = []
    parameters: dict[str, object] = {"project_id": search.project_id}
    if search.text:
        conditions.append(holds_text(search.text_places))
        parameters["text"] = fold(search.text)
    for number, label in enumerate(search.labels):
        conditions.append(f"{{position}}(t.labels, $label_{number}) > 0")
        parameters[f"label_{number}"] = label_line(label)
    if search.among is not None:
        parameters["among"] = search.among
    if search.order == "next_due":
        parameters["last_time"] = -MAX_INTEGER if search.reverse else MAX_INTEGER
    if search.only == "stopped":
        parameters["stranded"] = [(search.project_id, task_id) for task_id in search.stranded]
    return conditions, parameters


def _heads(search: Search, *, pinned: bool) -> _Source:
    """Return the heads as a source, through the index that spares the most reading."""
    if search.among is not None:
        index = ""
    elif pinned or search.only == "favorite":
        index = "{index:tasks_pinned}"
    elif search.only == "from_qinglong":
        index = "{index:tasks_from_qinglong}"
    elif search.only in ("enabled", "disabled", "archived"):
        index = "{index:tasks_by_state}"
    else:
        index = ""
    condition = f"t.project_id = $project_id AND {_HEAD_CONDITIONS[search.only]}"
    return _Source(f"tasks t {index}", condition)


def _statement(search: Search, source: _Source, conditions: list[str], *, has_start: bool) -> str:
    """Return the statement for one page of a source."""
    direction, beyond = ("DESC", "<") if search.reverse else ("ASC", ">")
    if search.order == "id":
        sort_key = source.task_id
        order = f"task_id {direction}"
        is_after = f"{source.task_id} {beyond} $after_id"
    else:
        sort_key = _SORT_KEYS[search.order]
        order = f"sort_key {direction}, task_id {direction}"
        is_after = f"({sort_key}, {source.task_id}) {beyond} ($after_key, $after_id)"
    if search.among is not None:
        conditions = [*conditions, f"{source.task_id} {{in_list:among}}"]
    # A Task may have several stopped Triggers.
    distinct = "DISTINCT" if source in _WITH_STOPPED_TRIGGERS else ""
    return f"""
        SELECT {distinct} {sort_key} AS sort_key, {source.task_id} AS task_id
        FROM {source.tables}
        WHERE {" AND ".join([source.condition, *conditions, is_after if has_start else "TRUE"])}
        ORDER BY {order}
        LIMIT $limit
    """
