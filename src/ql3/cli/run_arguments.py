"""The arguments that name a Run or an Attempt."""

import click

from ql3.cli.completion import task_ids
from ql3.cli.session import Session
from ql3.model.errors import NotFound
from ql3.operations.runs import run_lists

_LONGEST_RUN_ID = 15
optional_run = click.argument("name", metavar="[RUN]", required=False, shell_complete=task_ids)
required_run = click.argument("name", metavar="RUN", shell_complete=task_ids)
attempt_flag = click.option(
    "--attempt", type=click.IntRange(min=1), metavar="N", help="By default, the newest."
)


def run_id_of(session: Session, name: str | None) -> int:
    """Return the Run that RUN stands for."""
    if name and name.isascii() and name.isdigit() and len(name) <= _LONGEST_RUN_ID:
        return int(name)
    newest = session.call(run_lists.list_runs, run_lists.ListRuns(task_id=name, limit=1)).items
    if newest:
        return newest[0].run_id
    if name:
        raise NotFound("{task} has no Run yet; see `ql3 why {task}`", task=name)
    raise NotFound("there is no Run yet")
