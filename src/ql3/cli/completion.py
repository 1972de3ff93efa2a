"""Shell completion.

Most commands name these callbacks, and only a shell calls them. So each imports its own operation.
"""

import sys

import click

from ql3.cli.session import Command, Session
from ql3.model.errors import Ql3Error
from ql3.operations.operation import PageRequest


@click.command(cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(session: Session, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    eval "$(ql3 completion bash)"
    ql3 completion fish | source
    """
    from click.shell_completion import get_completion_class

    completion_class = get_completion_class(shell)
    assert completion_class
    completer = completion_class(
        cli=click.get_current_context().find_root().command,
        ctx_args={},
        prog_name="ql3",
        complete_var="_QL3_COMPLETE",
    )
    script = completer.source()
    session.show(script, script)


def task_ids(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Return the Task ids that start with what was typed, or none if they cannot be read."""
    from ql3.qinglong.v3 import definition_reads

    session = context.ensure_object(Session)
    try:
        request = PageRequest(after=_just_before(typed))
        page = session.call(definition_reads.list_tasks, request)
    except (Ql3Error, OSError):
        return []
    return [task.task_id for task in page.items if task.task_id.startswith(typed)]


def parameter_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Return `NAME=default` for the parameters of the Task that the command line names."""
    from ql3.operations.tasks import catalog

    session = context.ensure_object(Session)
    named = context.params.get("task_ids") or context.args
    task_id = context.params.get("task_id") or next(iter(named), "")
    try:
        view = session.call(catalog.show_task, catalog.TaskRef(task_id=task_id))
    except (Ql3Error, OSError):
        return []
    words = [f"{name}={default}" for name, default in view.parameters.items()]
    return [word for word in words if word.startswith(typed) and word.isprintable()]


def _just_before(prefix: str) -> str:
    """Return a text after which, in byte order, the ids with this prefix come first."""
    if not prefix:
        return ""
    previous_character = chr(ord(prefix[-1]) - 1)
    return prefix[:-1] + previous_character + chr(sys.maxunicode)


task_argument = click.argument("task_id", metavar="ID", shell_complete=task_ids)
