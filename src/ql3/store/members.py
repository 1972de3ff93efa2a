"""The members of subscriptions. A Task's head guards its row."""

from collections.abc import Iterable

from ql3.model.tasks.members import Member
from ql3.store.database import Database, Key, columns

_MEMBER = columns(Member, "m")


def of_tasks(db: Database, task_keys: Iterable[Key]) -> dict[str, Member]:
    """Return the members among one Project's Tasks, by Task id."""
    found = db.records(
        Member,
        f"""
        SELECT {_MEMBER}
        FROM {{keys:tasks}}
        {{lookup: subscription_members m ON m.project_id = k.project_id AND m.task_id = k.id}}
        """,
        tasks=list(task_keys),
    )
    return {member.task_id: member for member in found}


def of_folder(db: Database, project_id: str, folder: str) -> list[Member]:
    """Return a folder's members in id order, including those that are withdrawn or archived."""
    return db.records(
        Member,
        f"""
        SELECT {_MEMBER}
        FROM subscription_members m {{index:members_of_folder}}
        WHERE m.project_id = $project_id AND m.folder = $folder
        ORDER BY m.task_id
        """,
        project_id=project_id,
        folder=folder,
    )


def count(db: Database, project_id: str, folder: str) -> int:
    """Return how many of a folder's members are neither withdrawn nor archived."""
    found: int = db.value(
        """
        SELECT count(*)
        FROM subscription_members m {index:members_of_folder}
        {lookup: tasks t ON t.project_id = m.project_id AND t.task_id = m.task_id}
        WHERE m.project_id = $project_id AND m.folder = $folder
            AND m.withdrawn_from IS NULL AND NOT t.archived
        """,
        project_id=project_id,
        folder=folder,
    )
    return found


def save(db: Database, members: list[Member]) -> None:
    """Add these members, or replace those of the same Tasks."""
    db.upsert("subscription_members", "project_id, task_id", members)


def release(db: Database, project_id: str, task_ids: list[str]) -> None:
    """End the membership of those of these Tasks that are members."""
    db.execute(
        """
        DELETE FROM subscription_members
        WHERE project_id = $project_id AND task_id {in_list:task_ids}
        """,
        project_id=project_id,
        task_ids=task_ids,
    )
