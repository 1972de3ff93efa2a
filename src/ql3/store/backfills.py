"""Reads and writes Backfills. A caller that writes one holds its Task's head."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from ql3.model.errors import NotFound
from ql3.model.fields import MAX_INTEGER, PAGE
from ql3.model.messages import Message
from ql3.model.runs.backfills import Backfill, NewBackfill
from ql3.model.runs.run import Run
from ql3.store.database import Database, Key, NamedRow, encode, from_row
from ql3.store.runs import run_from_row

KEPT_FOR_TASK = 50
"""How many of a Task's Backfills history holds, besides those that are unfinished."""

_PROGRESS = (
    "from_ms",
    "to_ms",
    "position_ms",
    "state",
    "finished_at_ms",
    "planned",
    "admitted",
    "passed_succeeded",
    "passed_unfinished",
    "passed_unknown",
)


class UnfinishedRuns(NamedTuple):
    """How many Runs of a Backfill wait or run."""

    of_task: int
    of_followers: int


def backfill_from_row(row: NamedRow) -> Backfill:
    """Build a Backfill from a whole row of `backfills`."""
    try:
        row["parameters"] = msgspec.json.decode(row["parameters"], type=dict[str, str])
        row["damaged"] = False
    except msgspec.MsgspecError:
        row["parameters"] = {}
        row["damaged"] = True
    row["dismissed"] = bool(row["dismissed"])
    return from_row(Backfill, row)


def create(db: Database, new: NewBackfill) -> Backfill:
    """Store a Backfill, and remove its Task's oldest finished ones."""
    row = msgspec.structs.asdict(new) | {"parameters": encode(new.parameters)}
    db.insert_values("backfills", tuple(row), [tuple(row.values())])
    db.execute(
        """
        DELETE FROM backfills
        WHERE project_id = $project_id AND task_id = $task_id AND finished_at_ms IS NOT NULL
            AND backfill_id <= (
                SELECT backfill_id FROM backfills
                WHERE project_id = $project_id AND task_id = $task_id
                ORDER BY backfill_id DESC LIMIT 1 OFFSET $kept)
        """,
        project_id=new.project_id,
        task_id=new.task_id,
        kept=KEPT_FOR_TASK,
    )
    (created,) = page(db, new.project_id, new.task_id, limit=1)  # Under the lock, it is ours.
    return created


def save(db: Database, backfill: Backfill) -> None:
    """Store a Backfill's range, position and state."""
    db.update("backfills", [backfill], columns=_PROGRESS, key=("backfill_id",))


def find(db: Database, project_id: str, backfill_id: int) -> Backfill | None:
    """Return a Backfill of this Project, or None."""
    rows = db.rows(
        "SELECT * FROM backfills WHERE backfill_id = $backfill_id AND project_id = $project_id",
        backfill_id=backfill_id,
        project_id=project_id,
    )
    return backfill_from_row(rows[0]) if rows else None


def get(db: Database, project_id: str, backfill_id: int) -> Backfill:
    """Return a Backfill of this Project, or raise `NotFound`."""
    backfill = find(db, project_id, backfill_id)
    if backfill is None:
        raise NotFound(
            "there is no Backfill {backfill}; see `ql3 backfill list`", backfill=backfill_id
        )
    return backfill


def page(
    db: Database, project_id: str, task_id: str | None, *, before: int = MAX_INTEGER, limit: int
) -> list[Backfill]:
    """Return the Backfills of a Project or of one Task, newest first."""
    if task_id is None:
        sql = """
            SELECT * FROM backfills {index:backfills_of_project}
            WHERE project_id = $project_id AND backfill_id < $before
            ORDER BY backfill_id DESC LIMIT $limit
        """
    else:
        sql = """
            SELECT * FROM backfills {index:backfills_of_task}
            WHERE project_id = $project_id AND task_id = $task_id AND backfill_id < $before
            ORDER BY backfill_id DESC LIMIT $limit
        """
    rows = db.rows(sql, project_id=project_id, task_id=task_id, before=before, limit=limit)
    return [backfill_from_row(row) for row in rows]


def unfinished_of(db: Database, task_keys: Iterable[Key]) -> list[Backfill]:
    """Return the unfinished Backfills of these Tasks, oldest first."""
    rows = db.rows(
        """
        SELECT t.*
        FROM {keys:tasks}
        {lookup: backfills t {index:backfills_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id AND t.finished_at_ms IS NULL}
        ORDER BY t.backfill_id
        """,
        tasks=list(task_keys),
    )
    return [backfill_from_row(row) for row in rows]


def with_room(db: Database, after: int) -> list[Backfill]:
    """Return a page of the unfinished Backfills that their own Runs do not plainly hold up."""
    rows = db.rows(
        """
        SELECT b.* FROM backfills b {index:backfills_unfinished}
        WHERE b.finished_at_ms IS NULL AND b.backfill_id > $after
            AND CASE WHEN b.state = 'running' AND b.position_ms < b.to_ms THEN b.parallel ELSE 1 END
                > (SELECT count(*) FROM runs r {index:runs_unfinished_of_backfill}
                    WHERE r.backfill_id = b.backfill_id AND r.task_id = b.task_id
                        AND r.finished_at_ms IS NULL)
        ORDER BY b.backfill_id LIMIT $limit
        """,
        after=after,
        limit=PAGE,
    )
    return [backfill_from_row(row) for row in rows]


def count_unfinished_runs(db: Database, backfill: Backfill) -> UnfinishedRuns:
    """Count a Backfill's Runs that wait or run."""
    (row,) = db.rows(
        """
        SELECT count(*) AS total, count(CASE WHEN task_id = $task_id THEN 1 END) AS of_task
        FROM runs {index:runs_unfinished_of_backfill}
        WHERE backfill_id = $backfill_id AND finished_at_ms IS NULL
        """,
        backfill_id=backfill.backfill_id,
        task_id=backfill.task_id,
    )
    return UnfinishedRuns(of_task=row["of_task"], of_followers=row["total"] - row["of_task"])


def unfinished_runs(db: Database, backfill: Backfill) -> list[Run]:
    """Return the Runs of a Backfill's own Task that wait or run, oldest first."""
    rows = db.rows(
        """
        SELECT * FROM runs {index:runs_unfinished_of_backfill}
        WHERE backfill_id = $backfill_id AND task_id = $task_id AND finished_at_ms IS NULL
        ORDER BY run_id
        """,
        backfill_id=backfill.backfill_id,
        task_id=backfill.task_id,
    )
    return [run_from_row(row) for row in rows]


def run_page(db: Database, backfill_id: int, *, before: int, limit: int) -> list[Run]:
    """Return a Backfill's Runs, its followers' too, newest first."""
    rows = db.rows(
        """
        SELECT * FROM runs {index:runs_of_backfill}
        WHERE backfill_id = $backfill_id AND run_id < $before
        ORDER BY run_id DESC LIMIT $limit
        """,
        backfill_id=backfill_id,
        before=before,
        limit=limit,
    )
    return [run_from_row(row) for row in rows]


def times_under_way(db: Database, task_key: Key) -> set[int]:
    """Return the due times of a Task's unfinished Runs, whatever their cause."""
    project_id, task_id = task_key
    due_times = db.values(
        """
        SELECT due_at_ms FROM runs {index:runs_unfinished}
        WHERE project_id = $project_id AND task_id = $task_id AND finished_at_ms IS NULL
        """,
        project_id=project_id,
        task_id=task_id,
    )
    return set(due_times)


def problems(db: Database) -> Iterator[str]:
    """Name the running Backfills that cannot be read."""
    rows = db.rows("SELECT * FROM backfills WHERE finished_at_ms IS NULL AND state = 'running'")
    for backfill in map(backfill_from_row, rows):
        if backfill.damaged:
            yield Message(
                "the Backfill {backfill} of the Project {project} is damaged; end it with "
                "`ql3 --project {project} backfill cancel {backfill}`",
                backfill=backfill.backfill_id,
                project=backfill.project_id,
            )


def end_all_as_restored(db: Database, now_ms: int) -> None:
    """End every unfinished Backfill, since it may have gone further after the backup."""
    db.execute(
        """
        UPDATE backfills
        SET finished_at_ms = $now_ms,
            state = CASE WHEN state = 'running' THEN 'restored' ELSE state END
        WHERE finished_at_ms IS NULL
        """,
        now_ms=now_ms,
    )
