"""The Tasks that are subscriptions, package lists or trials, found by what they are for."""

from itertools import count

from ql3.model.errors import Conflict
from ql3.model.fields import clipped
from ql3.model.tasks.heads import CurrentTask, Purpose, TaskHead
from ql3.store import definitions
from ql3.store.database import Database, columns

_MAX_ID_BYTES = 128
_MAX_STEM_BYTES = 120
"""It leaves room for the number that makes an id unique."""


def find(db: Database, project_id: str, purpose: Purpose, subject: str) -> CurrentTask | None:
    """Return the Task with a purpose and a subject, even an archived one, or None."""
    task_id = _holder(db, project_id, purpose, subject)
    return None if task_id is None else definitions.task(db, project_id, task_id)


def task_id_for(db: Database, project_id: str, purpose: Purpose, subject: str) -> str:
    """Return the id of the Task with a purpose and a subject, or else a free one for it.

    That is `PURPOSE:SUBJECT`, followed by a number if some other Task has that id.
    """
    task_id = _holder(db, project_id, purpose, subject)
    if task_id is not None:
        return task_id
    return free_id(db, project_id, usual_id(purpose, subject))


def free_id(db: Database, project_id: str, task_id: str) -> str:
    """Return an id, followed by a number if a Task has it, even an archived one."""
    stem = clipped(task_id, _MAX_STEM_BYTES)
    numbers = count(2)
    while definitions.tasks(db, [(project_id, task_id)]):
        task_id = f"{stem}-{next(numbers)}"
    return task_id


def usual_id(purpose: Purpose, subject: str) -> str:
    """Return the id that a Task with a purpose gets if it is free. It means nothing afterwards."""
    return clipped(f"{purpose}:{subject}", _MAX_ID_BYTES)


def subscriptions(db: Database, project_id: str) -> dict[str, TaskHead]:
    """Return the subscriptions that have not been removed, by folder and in that order."""
    heads = db.records(
        TaskHead,
        f"""
        SELECT {columns(TaskHead, "t")}
        FROM tasks t {{index:tasks_by_subject}}
        WHERE t.project_id = $project_id AND t.purpose = 'subscription' AND t.subject IS NOT NULL
            AND NOT t.archived
        ORDER BY t.subject
        """,
        project_id=project_id,
    )
    return {head.subject: head for head in heads if head.subject}


def subscribed_folders(db: Database, project_id: str) -> list[str]:
    """Return the folders of all subscriptions. A removed one may have left its files."""
    return db.values(
        """
        SELECT subject
        FROM tasks {index:tasks_by_subject}
        WHERE project_id = $project_id AND purpose = 'subscription' AND subject IS NOT NULL
        """,
        project_id=project_id,
    )


def check_unique(db: Database, heads: list[TaskHead]) -> None:
    """Refuse heads, about to be written in one Project, if one claims another Task's subject."""
    claimed: dict[tuple[Purpose, str], str] = {}
    for head in heads:
        if head.subject is None:
            continue
        holder = _holder(db, head.project_id, head.purpose, head.subject) or head.task_id
        holder = claimed.setdefault((head.purpose, head.subject), holder)
        if holder != head.task_id:
            raise Conflict(
                "{task} cannot look after {subject}, since the Task {other} does",
                task=head.task_id,
                subject=head.subject,
                other=holder,
            )


def _holder(db: Database, project_id: str, purpose: Purpose, subject: str) -> str | None:
    """Return the id of the Task with a purpose and a subject, or None."""
    task_id: str | None = db.value(
        """
        SELECT task_id
        FROM tasks {index:tasks_by_subject}
        WHERE project_id = $project_id AND purpose = $purpose AND subject = $subject
        """,
        project_id=project_id,
        purpose=purpose,
        subject=subject,
    )
    return task_id
