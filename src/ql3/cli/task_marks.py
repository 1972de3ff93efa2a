"""`ql3 task pin`, `unpin` and `dismiss`."""

import click

from ql3.cli.completion import task_argument, task_ids
from ql3.cli.session import Command, Session
from ql3.operations.tasks import favorites, tasks


@click.command(cls=Command)
@task_argument
def pin(session: Session, task_id: str) -> None:
    """Mark a Task as pinned in lists. Its Runs and Triggers go on as they are."""
    result = session.call(favorites.favorite, tasks.TaskWrite(task_id=task_id))
    session.show(result, f"{task_id} is pinned.")


@click.command(cls=Command)
@task_argument
def unpin(session: Session, task_id: str) -> None:
    """Take that mark away."""
    result = session.call(favorites.unfavorite, tasks.TaskWrite(task_id=task_id))
    session.show(result, f"{task_id} is not pinned.")


@click.command(cls=Command)
@click.argument("task_id", metavar="[ID]", required=False, shell_complete=task_ids)
@click.option("--all", "every_task", is_flag=True, help="Those of every Task in the Project.")
def dismiss(session: Session, task_id: str | None, every_task: bool) -> None:
    """Take a Task's last failure and missed time out of `status`. History keeps both."""
    from ql3.operations.health import dismissals

    if every_task == (task_id is not None):
        raise click.UsageError("name one Task, or give --all")
    if task_id is None:
        result = session.call(dismissals.dismiss_all, dismissals.DismissAll())
    else:
        result = session.call(dismissals.dismiss, dismissals.Dismissal(task_id=task_id))
    if result.status == "unchanged":
        session.show(result, "There is no failure or missed time to dismiss.")
    else:
        session.show(result, "Dismissed. A new failure shows in `status` again.")
