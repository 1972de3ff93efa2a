"""An index from the folders among the scripts to the Tasks that use them.

It is written with a Task, so it still tells what that uses if its revision is damaged later.
"""

from ql3.model.tasks.commands import Power
from ql3.model.tasks.folder_uses import FolderUse
from ql3.store.database import Database


def lock(db: Database, project_id: str) -> None:
    """Make the writes that depend on a Project's index take turns."""
    db.lock(f"folder uses {project_id}")


def add(db: Database, uses: list[FolderUse]) -> None:
    """Index Tasks that are not in the index."""
    if uses:
        db.insert("folder_uses", uses)


def remove(db: Database, project_id: str, task_ids: list[str]) -> None:
    """Take Tasks out of the index."""
    if task_ids:
        db.execute(
            """
            DELETE FROM folder_uses
            WHERE project_id = $project_id AND task_id {in_list:task_ids}
            """,
            project_id=project_id,
            task_ids=task_ids,
        )


def authors(db: Database, project_id: str, task_ids: list[str]) -> dict[str, Power]:
    """Return the power of the author of each of these Tasks that is in the index."""
    if not task_ids:
        return {}
    rows = db.rows(
        """
        SELECT task_id, author_power
        FROM folder_uses
        WHERE project_id = $project_id AND task_id {in_list:task_ids}
        """,
        project_id=project_id,
        task_ids=task_ids,
    )
    return {row["task_id"]: Power(row["author_power"]) for row in rows}


def clear(db: Database) -> None:
    """Empty the index."""
    db.execute("DELETE FROM folder_uses")


def stronger(db: Database, project_id: str, folder: str, *, than: Power, limit: int) -> list[str]:
    """Return Tasks that use a folder, and have more than this power."""
    return db.values(
        """
        SELECT task_id
        FROM folder_uses {index:folder_uses_by_power}
        WHERE project_id = $project_id AND folder = $folder AND power > $power
        ORDER BY power, author_power, task_id
        LIMIT $limit
        """,
        project_id=project_id,
        folder=folder,
        power=int(than),
        limit=limit,
    )


def weaker(
    db: Database, project_id: str, folder: str, *, than: Power, limit: int
) -> list[FolderUse]:
    """Return a folder's uses with less than this power, those of the weakest authors first."""
    return db.records(
        FolderUse,
        """
        SELECT project_id, folder, power, author_power, task_id
        FROM folder_uses {index:folder_uses_by_power}
        WHERE project_id = $project_id AND folder = $folder AND power < $power
        ORDER BY author_power, task_id
        LIMIT $limit
        """,
        project_id=project_id,
        folder=folder,
        power=int(than),
        limit=limit,
    )
