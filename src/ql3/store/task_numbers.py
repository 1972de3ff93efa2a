"""The numbers that stand for Tasks in QingLong 2.x's Open API.

An adopted Task keeps the number that it had, so a cron and a subscription may share one. Any other
comes from a counter that starts above 1,000,000 and stays above every number in use.
"""

from ql3.model.tasks.heads import Purpose, TaskHead
from ql3.store.database import Database


def find(db: Database, project_id: str, purpose: Purpose, number: int) -> str | None:
    """Return the id of the Task with a purpose and a number, or None."""
    task_id: str | None = db.value(
        """
        SELECT task_id
        FROM tasks {index:tasks_by_number}
        WHERE project_id = $project_id AND number = $number AND purpose = $purpose
        ORDER BY from_qinglong
        LIMIT 1
        """,
        project_id=project_id,
        purpose=purpose,
        number=number,
    )
    return task_id


def assign(db: Database, heads: list[TaskHead]) -> None:
    """Number heads that are about to be written. An adopted one keeps its number if it is free."""
    if not heads:
        return
    highest_kept = 0
    unnumbered = []
    for head in heads:
        if head.from_qinglong and not find(db, head.project_id, head.purpose, head.number):
            highest_kept = max(highest_kept, head.number)
        else:
            unnumbered.append(head)
    last = db.value(
        """
        UPDATE facts
        SET value = CASE WHEN value < $floor THEN $floor ELSE value END + $count
        WHERE name = 'task_number'
        RETURNING value
        """,
        floor=highest_kept,
        count=len(unnumbered),
    )
    for number, head in enumerate(unnumbered, start=last - len(unnumbered) + 1):
        head.number = number
