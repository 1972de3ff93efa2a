"""The Tasks that QingLong 2.x's API lists as crons: the ordinary ones, newest first.

The order of a list is that of the index tasks_as_listed, and must be spelled as it is there.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ql3.store.database import Database
from ql3.store.search_texts import TextPlace, fold, holds_text

_IS_CRON = "t.project_id = $project_id AND t.archived = FALSE AND t.purpose = 'ordinary'"
_ORDER = "favorite DESC, enabled DESC, created_at_ms DESC, length(task_id) DESC, task_id DESC"


class Crons(NamedTuple):
    """A Project's crons: all, or those that hold a text in one of some places."""

    project_id: str
    text: str = ""
    places: Sequence[TextPlace] = ()


def page(db: Database, crons: Crons, offset: int, limit: int) -> list[str]:
    """Return a page of ids: favorites first, then enabled Tasks."""
    return db.values(
        f"""
        SELECT task_id
        FROM tasks t {{index:tasks_as_listed}}
        WHERE {_IS_CRON} AND {holds_text(crons.places) if crons.text else "TRUE"}
        ORDER BY {_ORDER}
        LIMIT $limit OFFSET $offset
        """,
        project_id=crons.project_id,
        text=fold(crons.text),
        limit=limit,
        offset=offset,
    )


def count(db: Database, crons: Crons) -> int:
    """Return how many Tasks the pages hold together."""
    total: int = db.value(
        f"""
        SELECT count(*)
        FROM tasks t
        WHERE {_IS_CRON} AND {holds_text(crons.places) if crons.text else "TRUE"}
        """,
        project_id=crons.project_id,
        text=fold(crons.text),
    )
    return total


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
