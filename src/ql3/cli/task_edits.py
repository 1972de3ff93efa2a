"""`ql3 task add`, `edit` and `rollback`."""

import os
import sys
from typing import Any, get_args

import click
from msgspec.structs import replace

from ql3.cli import (
    flags,
    program_lookup,
)
from ql3.cli.change_display import report
from ql3.cli.completion import task_argument
from ql3.cli.flags import Values
from ql3.cli.session import Command, Session
from ql3.model.errors import RepinUndecided
from ql3.model.schedules.timing import KIND_OF_OPTION
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.working_directory import scripts_folder_of
from ql3.operations.operation import Operation
from ql3.operations.tasks import tasks
from ql3.operations.tasks.changes import ChangeResult


def _option_values(session: Session, given: Values) -> Values:
    """Return the flags as the values of options."""
    cwd = given["cwd"]
    if session.settings.server and cwd and not (os.path.isabs(cwd) or scripts_folder_of(cwd)):
        raise click.BadParameter(
            "with --server, give the folder's full path on the server", param_hint="--cwd"
        )
    for name in flags.PATH_OPTIONS:
        if session.settings.server and not all(os.path.isabs(path) for path in given[name] if path):
            raise click.BadParameter(
                "with --server, give the full path on the server", param_hint=f"--{name}"
            )
    return flags.timed_values(session, given)


@click.command(cls=Command)
@click.argument("task_id", metavar="ID")
@flags.task
@click.option("--disabled", is_flag=True, help="Create it switched off.")
@click.option(
    "--replace", "overwrite", is_flag=True, help="If the Task exists, replace its whole definition."
)
def add(session: Session, task_id: str, disabled: bool, overwrite: bool, **given: Any) -> None:
    """Add a Task. One word after -- is a shell line; several are a program and its arguments.

    \b
    ql3 task add backup --cron '0 3 * * *' --timeout 2h -- restic backup /srv
    ql3 task add report --cron @daily --tz Asia/Shanghai -- 'df -h | mail root'
    ql3 task add prune --after backup -- restic forget --keep-daily 7
    """
    if not given["command"]:
        raise click.UsageError(
            "Give the command after --, as in: ql3 task add tick --cron '* * * * *' -- date"
        )
    _refuse_empty_schedule(given)
    values = _option_values(session, given)
    if program_lookup.runs_like_caller(session, values):
        values.setdefault("cwd", os.getcwd())
    program_lookup.resolve_program(session, values)
    flags.fill_in_timezone(session, values)
    options = TaskOptions(**values, enabled=not disabled)
    request = tasks.AddTask(task_id=task_id, options=options, replace=overwrite)
    report(session, session.call(tasks.add, request), task_id)


def _refuse_empty_schedule(given: Values) -> None:
    """Refuse `--cron ''` and the like, which an unset shell variable gives."""
    for name, kind in KIND_OF_OPTION.items():
        # Only a kind that fires by the clock has a misfire policy.
        if kind.has_misfire and isinstance(given[name], tuple) and "" in given[name]:
            raise click.UsageError(
                "A schedule is empty. For a Task that only starts by hand, leave the option out."
            )


@click.command(cls=Command)
@task_argument
@flags.task
@click.option(
    "--unset-env", multiple=True, metavar="K", help="Remove a name that --env or --secret set."
)
@click.option("--unset-label", multiple=True, metavar="K")
@click.option("--unset-param", multiple=True, metavar="NAME", help="Remove a parameter.")
@flags.repin
def edit(
    session: Session,
    task_id: str,
    repin: bool | None,
    unset_env: tuple[str, ...],
    unset_label: tuple[str, ...],
    unset_param: tuple[str, ...],
    **given: Any,
) -> None:
    """Change the options that you give. An empty value clears a text, a duration or a list.

    --folder, --read and --write add to their lists, unless an empty value clears the list first.
    A new revision stops the Task's Triggers until they are repinned, so say which you want.

    \b
    ql3 task edit backup --timeout 3h --repin
    ql3 task edit backup --cron '0 4 * * *'
    ql3 task edit backup --repin -- restic backup /srv /home
    """
    values = _option_values(session, given)
    if "command" in values:
        program_lookup.resolve_program(session, values)
    removals = {
        "env": unset_env,
        "secrets": unset_env,
        "labels": unset_label,
        "params": unset_param,
    }
    for name, keys in removals.items():
        if keys:
            values[name] = dict.fromkeys(keys) | values.get(name, {})
    request = tasks.EditTask(
        task_id=task_id,
        options=TaskOptions(**values),
        add_to=[name for name in get_args(tasks.GrowingList) if _only_adds(given[name])],
        repin=repin,
        default_timezone=flags.default_timezone(session, values),
    )
    _revise(session, tasks.edit, request)


def _only_adds(words: tuple[str, ...]) -> bool:
    """Return whether a repeated flag was given, and never with an empty value."""
    return bool(words) and all(words)


def _revise(
    session: Session, operation: Operation[Any, ChangeResult], request: tasks.Revise
) -> None:
    """Write a new revision. On a terminal, ask about repinning if the flags left that open."""
    try:
        result = session.call(operation, request)
    except RepinUndecided:
        if not sys.stdin.isatty():
            raise
        repin = click.confirm(
            f"This change stops the Triggers of {request.task_id} unless they are repinned. "
            "Repin them?",
            default=True,
            err=True,
        )
        result = session.call(operation, replace(request, repin=repin))
    report(session, result, request.task_id)


@click.command(cls=Command)
@task_argument
@click.argument("revision", type=click.IntRange(min=1), required=False)
@flags.repin
def rollback(session: Session, task_id: str, revision: int | None, repin: bool | None) -> None:
    """Bring back an earlier revision's content, by default the one before. Schedules stay."""
    request = tasks.RollBack(task_id=task_id, revision=revision, repin=repin)
    _revise(session, tasks.roll_back, request)
