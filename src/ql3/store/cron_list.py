"""The Tasks that QingLong 2.x's API lists as crons: the ordinary ones, newest first.

The order of a list is that of the index tasks_as_listed, and must be spelled as it is there.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ql3.store.database import Database
from ql3.store.text_matching import TextPlace, fold, holds_text

_IS_CRON = "t.project_id = $project_id AND t.archived = FALSE AND t.purpose = 'ordinary'"
_ORDER = "favorite DESC, enabled DESC, created_at_ms DESC, length(task_id) DESC, task_id DESC"
_FEW = 1000
"""Up to this many matches are sorted, which is quicker than meeting them along the index."""


class Crons(NamedTuple):
    """A Project's crons: all, or those that hold a text in one of some places."""

    project_id: str
    text: str = ""
    places: Sequence[TextPlace] = ()

    @property
    def condition(self) -> str:
        """The condition on the head `t`."""
        return f"{_IS_CRON} AND {holds_text(self.places)}" if self.text else _IS_CRON

    @property
    def parameters(self) -> dict[str, str]:
        """The parameters of that condition."""
        return {"project_id": self.project_id, "text": fold(self.text)}


def counted_page(db: Database, crons: Crons, offset: int, limit: int) -> tuple[list[str], int]:
    """Return what `page` does, and how many crons all pages hold together."""
    matches = db.values(
        f"SELECT task_id FROM tasks t WHERE {crons.condition} LIMIT $limit",
        **crons.parameters,
        limit=_FEW + 1,
    )
    if len(matches) <= _FEW:
        return _in_order(db, crons.project_id, matches)[offset : offset + limit], len(matches)
    total = db.value(f"SELECT count(*) FROM tasks t WHERE {crons.condition}", **crons.parameters)
    # An offset is a product of two ids, which can overflow the database's integers.
    return page(db, crons, offset, limit) if offset < total else [], total


def page(db: Database, crons: Crons, offset: int, limit: int) -> list[str]:
    """Return a page of ids: favorites first, then enabled Tasks."""
    return db.values(
        f"""
        SELECT task_id
        FROM tasks t {{index:tasks_as_listed}}
        WHERE {crons.condition}
        ORDER BY {_ORDER}
        LIMIT $limit OFFSET $offset
        """,
        **crons.parameters,
        limit=limit,
        offset=offset,
    )


def _in_order(db: Database, project_id: str, task_ids: list[str]) -> list[str]:
    return db.values(
        f"""
        SELECT task_id
        FROM {{keys:tasks}}
        {{lookup: tasks t ON t.project_id = k.project_id AND t.task_id = k.id}}
        ORDER BY {_ORDER}
        """,
        tasks=[(project_id, task_id) for task_id in task_ids],
    )


def named(db: Database, project_id: str, name: str) -> list[str]:
    """Return the ids of the Tasks with exactly this name."""
    return db.values(
        f"""
        SELECT task_id
        FROM tasks t {{index:tasks_as_listed}}
        WHERE {_IS_CRON} AND name = $name
        """,
        project_id=project_id,
        name=name,
    )
