"""Shell completion."""

from contextlib import suppress

import click

from ql3.cli.session import Command, Session
from ql3.model.errors import Ql3Error
from ql3.operations.operation import PageRequest
from ql3.qinglong.v3 import definition_operations


@click.command(cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(session: Session, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    eval "$(ql3 completion bash)"
    ql3 completion fish | source
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    script = kind(
        click.get_current_context().find_root().command, {}, "ql3", "_QL3_COMPLETE"
    ).source()
    session.show(script, script)


def task_ids(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    with suppress(Ql3Error, OSError):
        # Ids are in byte order, so those with this prefix follow the last id that sorts before it.
        just_before = typed and typed[:-1] + chr(ord(typed[-1]) - 1) + "\U0010ffff"
        page = context.ensure_object(Session).call(
            definition_operations.list_tasks, PageRequest(after=just_before)
        )
        return [task.task_id for task in page.items if task.task_id.startswith(typed)]
    return []


task_argument = click.argument("task_id", metavar="ID", shell_complete=task_ids)
