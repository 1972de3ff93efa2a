"""The versions of Blackouts, and which of them cover a Task.

Whoever writes one holds its Project's named lock. The daemon reads them while it shares that lock,
in the transaction that admits or starts Runs, and that is the fence.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec

from ql3.model.blackouts.blackout import Blackout, Terms
from ql3.model.blackouts.cover import Cover
from ql3.model.errors import Ql3Error
from ql3.model.messages import Message
from ql3.model.schedules.kinds import cron
from ql3.model.tasks.heads import TaskHead
from ql3.model.units import DAY
from ql3.store import definitions
from ql3.store.database import Database, Key, NamedRow, encode, from_row
from ql3.store.head_labels import labels_in

_DAMAGED_TERMS = Terms(cron="0 0 * * *", lasting_ms=DAY, reason="damaged")


def _from_row(row: NamedRow) -> Blackout:
    row["terms"] = _decode_terms(row["terms"])
    return from_row(Blackout, row)


@lru_cache(maxsize=64)
def _decode_terms(text: str) -> Terms:
    """Read stored terms. Damaged ones cover every Task, until someone ends the Blackout."""
    try:
        terms = msgspec.json.decode(text, type=Terms)
        if terms.cron is not None:
            cron.calendar(terms.cron, terms.timezone)  # This machine may not know the zone.
    except (msgspec.MsgspecError, Ql3Error):
        return _DAMAGED_TERMS
    return terms


def between(db: Database, project_id: str, first_ms: int, last_ms: int) -> list[Blackout]:
    """Return a Project's versions whose lives touch a range of time, oldest first."""
    rows = db.rows(
        """
        SELECT * FROM blackouts {index:blackouts_by_end}
        WHERE over_at_ms > $first_ms AND project_id = $project_id AND made_at_ms <= $last_ms
        ORDER BY made_at_ms, name, version
        """,
        project_id=project_id,
        first_ms=first_ms,
        last_ms=last_ms,
    )
    return [_from_row(row) for row in rows]


def current(db: Database, project_id: str, now_ms: int) -> list[Blackout]:
    """Return a Project's Blackouts that are active or still to come, by name."""
    rows = db.rows(
        """
        SELECT * FROM blackouts {index:blackouts_by_end}
        WHERE over_at_ms > $now_ms AND project_id = $project_id AND ended_by IS NULL
        ORDER BY name
        """,
        project_id=project_id,
        now_ms=now_ms,
    )
    return [_from_row(row) for row in rows]


def covering(db: Database, task_key: Key, first_ms: int, last_ms: int) -> Cover:
    """Return the versions that select a Task, by its present labels, and touch a range of time."""
    project_id, task_id = task_key
    found = between(db, project_id, first_ms, last_ms)
    if not found:
        return Cover([], task_id, {})
    return cover_of(found, definitions.task(db, project_id, task_id).head)


def cover_of(blackouts: Iterable[Blackout], head: TaskHead) -> Cover:
    """Return those of a Project's Blackouts that select a Task."""
    return Cover(blackouts, head.task_id, labels_in(head.labels))


def any_task_has(db: Database, project_id: str, labels: dict[str, str]) -> bool:
    """Tell whether one of a Project's Tasks has all of these labels."""
    columns = db.values(
        "SELECT DISTINCT labels FROM tasks WHERE project_id = $project_id AND NOT archived",
        project_id=project_id,
    )
    return any(labels.items() <= labels_in(column).items() for column in columns)


def newest(db: Database, project_id: str, *, after: str, limit: int) -> list[Blackout]:
    """Return a page of the newest version of each name."""
    rows = db.rows(
        """
        SELECT * FROM blackouts b
        WHERE b.project_id = $project_id AND b.name > $after AND b.version = (
            SELECT max(version) FROM blackouts WHERE project_id = b.project_id AND name = b.name
        )
        ORDER BY b.name LIMIT $limit
        """,
        project_id=project_id,
        after=after,
        limit=limit,
    )
    return [_from_row(row) for row in rows]


def versions(db: Database, key: Key, limit: int) -> list[Blackout]:
    """Return the versions of one name, newest first."""
    project_id, name = key
    rows = db.rows(
        """
        SELECT * FROM blackouts
        WHERE project_id = $project_id AND name = $name
        ORDER BY version DESC LIMIT $limit
        """,
        project_id=project_id,
        name=name,
        limit=limit,
    )
    return [_from_row(row) for row in rows]


def problems(db: Database) -> Iterator[str]:
    """Name the Blackouts that cannot be read, and that nobody has ended."""
    for row in db.rows("SELECT project_id, name, terms FROM blackouts WHERE ended_by IS NULL"):
        if _decode_terms(row["terms"]) is _DAMAGED_TERMS:
            yield Message(
                "the Blackout {name} of the Project {project} is damaged, and covers all Tasks "
                "until it is over or ended",
                name=row["name"],
                project=row["project_id"],
            )


def lock(db: Database, project_id: str) -> None:
    """Wait for the transactions that admit or start a Project's Runs, and keep further ones out."""
    db.lock(f"blackouts {project_id}")  # `blackout_fence.lock_free_tasks` spells the same name.


def lock_all_tasks(db: Database, project_id: str) -> None:
    """Lock a Project's Task heads, for a writer that cannot tell yet which it will need."""
    if db.ROW_LOCKS:
        db.values(
            """
            SELECT t.task_id FROM tasks t
            WHERE t.project_id = $project_id
            ORDER BY t.task_id {for_update}
            """,
            project_id=project_id,
        )


def append(db: Database, blackout: Blackout) -> None:
    """Store a new version."""
    row = msgspec.structs.asdict(blackout) | {"terms": encode(blackout.terms)}
    db.insert_values("blackouts", list(row), [tuple(row.values())])


def end(db: Database, key: Key, user_id: str, now_ms: int) -> bool:
    """End the version of a name that is active or still to come. Tell whether there was one."""
    project_id, name = key
    changed = db.execute(
        """
        UPDATE blackouts SET over_at_ms = $now_ms, ended_by = $user_id
        WHERE project_id = $project_id AND name = $name
            AND over_at_ms > $now_ms AND ended_by IS NULL
        """,
        project_id=project_id,
        name=name,
        user_id=user_id,
        now_ms=now_ms,
    )
    return changed > 0
