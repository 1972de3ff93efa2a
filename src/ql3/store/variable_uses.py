"""An index from the names and patterns of Variables to the Tasks that ask for them.

It follows from the current revisions, and leaves out archived Tasks and trials. A look-up reads a
few rows for each distinct pattern, however many Tasks share it.
"""

from collections.abc import Iterable
from contextlib import suppress

from ql3.model.errors import Invalid
from ql3.model.fields import PAGE
from ql3.model.tasks.commands import Power
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.variable_uses import Use, uses_of
from ql3.model.variables import is_pattern, is_wildcard
from ql3.store.database import Database, Key, NamedRow
from ql3.store.definitions import stored_from_row

_COLUMNS = ("project_id", "is_pattern", "selector", "power", "selective", "task_id", "alias")


def add(db: Database, tasks: Iterable[Task]) -> None:
    """Index Tasks that are not in the index."""
    rows = [
        (
            task.project_id,
            is_pattern(use.selector),
            use.selector,
            int(use.power),
            use.selective,
            task.task_id,
            use.alias,
        )
        for task in tasks
        for use in uses_of(task)
    ]
    if rows:
        db.insert_values("variable_uses", _COLUMNS, rows)


def remove(db: Database, project_id: str, task_ids: list[str]) -> None:
    """Take Tasks out of the index."""
    if task_ids:
        db.execute(
            """
            DELETE FROM variable_uses {index:variable_uses_of_task}
            WHERE project_id = $project_id AND task_id {in_list:task_ids}
            """,
            project_id=project_id,
            task_ids=task_ids,
        )


def rebuild(db: Database) -> None:
    """Fill the index anew. A damaged revision runs nothing, so it is left out."""
    db.execute("DELETE FROM variable_uses")
    after = "", ""
    while rows := _current_revisions(db, after):
        tasks = [stored_from_row(Task, row).intact() for row in rows]
        add(db, [task for task in tasks if task and _is_readable(task)])
        after = rows[-1]["project_id"], rows[-1]["task_id"]


def _is_readable(task: Task) -> bool:
    with suppress(Invalid):
        uses_of(task)
        return True
    return False


def _current_revisions(db: Database, after: Key) -> list[NamedRow]:
    """Return a page of the revisions that belong in the index."""
    project_id, task_id = after
    return db.rows(
        """
        SELECT r.project_id, r.task_id, r.revision, r.content_digest AS digest,
            {bytes:r.content} AS content, {bytes:r.supplement} AS supplement
        FROM tasks t
        {lookup: task_revisions r ON r.project_id = t.project_id AND r.task_id = t.task_id
            AND r.revision = t.revision}
        WHERE (t.project_id, t.task_id) > ($project_id, $task_id)
            AND NOT t.archived AND t.purpose <> 'trial'
        ORDER BY t.project_id, t.task_id
        LIMIT $limit
        """,
        project_id=project_id,
        task_id=task_id,
        limit=PAGE,
    )


def patterns(db: Database, project_id: str) -> list[str]:
    """Return the distinct patterns of a Project's Tasks, by jumping from each to the next."""
    return db.values(
        """
        WITH RECURSIVE found (selector) AS (
            SELECT min(selector)
            FROM variable_uses
            WHERE project_id = $project_id AND is_pattern = TRUE
            UNION ALL
            SELECT (
                SELECT min(u.selector)
                FROM variable_uses u
                WHERE u.project_id = $project_id AND u.is_pattern = TRUE
                    AND u.selector > found.selector
            )
            FROM found
            WHERE found.selector IS NOT NULL
        )
        SELECT selector FROM found WHERE selector IS NOT NULL
        """,
        project_id=project_id,
    )


def has_wildcard(db: Database, project_id: str) -> bool:
    """Return whether a Project has a Task or a subscription that takes `*`."""
    return any(map(is_wildcard, patterns(db, project_id)))


def selective_tasks(db: Database, project_id: str) -> list[str]:
    """Return the ids of the Tasks that can get private Variables."""
    return db.values(
        """
        SELECT DISTINCT task_id
        FROM variable_uses
        WHERE project_id = $project_id AND selective
        ORDER BY task_id
        """,
        project_id=project_id,
    )


def strongest(db: Database, project_id: str, selector: str, limit: int) -> list[Use]:
    """Return the uses of a name or a pattern, from the Task with the most power down."""
    rows = db.rows(
        """
        SELECT task_id, selector, alias, power, selective
        FROM variable_uses
        WHERE project_id = $project_id AND is_pattern = $is_pattern AND selector = $selector
        ORDER BY power DESC, selective DESC, task_id DESC
        LIMIT $limit
        """,
        project_id=project_id,
        is_pattern=is_pattern(selector),
        selector=selector,
        limit=limit,
    )
    return [_use(row) for row in rows]


def aliases(db: Database, project_id: str, name: str) -> list[Use]:
    """Return one use for each other name under which Tasks of each power get a Variable."""
    rows = db.rows(
        """
        SELECT min(task_id) AS task_id, selector, alias, power, selective
        FROM variable_uses
        WHERE project_id = $project_id AND is_pattern = FALSE AND selector = $name AND alias <> ''
        GROUP BY selector, alias, power, selective
        """,
        project_id=project_id,
        name=name,
    )
    return [_use(row) for row in rows]


def _use(row: NamedRow) -> Use:
    return Use(
        task_id=row["task_id"],
        selector=row["selector"],
        alias=row["alias"],
        power=Power(row["power"]),
        selective=bool(row["selective"]),
    )
