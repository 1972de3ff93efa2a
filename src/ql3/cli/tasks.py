"""`ql3 task`."""

import os
import shlex
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click
from msgspec.structs import replace

from ql3.cli import display, flags
from ql3.cli.completion import task_argument
from ql3.cli.display import State
from ql3.cli.session import Group, Session, note
from ql3.model.errors import RepinUndecided
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.options import TaskOptions, command_line
from ql3.operations.operation import Operation
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, tasks
from ql3.operations.tasks.catalog import TaskRevision, TaskView
from ql3.operations.tasks.changes import ChangeResult


@click.group(cls=Group)
def task() -> None:
    """Add, change and start Tasks: what to run."""


def report(
    session: Session, result: ChangeResult, task_id: str | None = None, *, listed: int | None = None
) -> None:
    """Show what changed, the Task as it now is, and whatever stopped."""

    def lines() -> Iterator[str]:
        yield from display.changes(result, listed)
        if task_id is not None and result.changes:
            yield ""
            yield from _details(
                session, session.call(catalog.show_task, catalog.TaskRef(task_id=task_id))
            )

    session.show(result, lines)
    for warning in result.warnings[:listed]:
        note(f"Warning: {display.printable(warning)}")
    if result.stale:
        which = "--all" if task_id is None else shlex.quote(task_id)
        note(
            f"Stale, and not firing: {', '.join(result.stale[:10])}. `ql3 trigger repin {which}` mends that."
        )


def _details(session: Session, view: TaskView) -> Iterator[str]:
    options, triggers = view.options, []
    for each in view.triggers:
        when = f"next {session.time(each.next_at_ms)}" if each.next_at_ms else State(each.state)
        triggers.append(
            (
                "Trigger",
                "  ".join(
                    filter(None, (each.trigger_id, phrase(each.spec) if each.spec else "", when))
                ),
            )
        )
    stated = {name: getattr(options, name) for name in options.__struct_fields__} if options else {}
    command = command_line(stated.pop("command", "") or "")
    return display.facts(
        ("Task", f"{view.task_id}, revision {view.revision}"),
        ("State", State(view.state)),
        ("Command", command),
        *(
            (name.replace("_", " ").capitalize(), _option(value))
            for name, value in stated.items()
            if value
        ),
        *triggers,
        ("From", view.source),
        ("Recent Runs", ", ".join(f"{run.run_id} {run.state}" for run in view.recent_runs[:5])),
    )


def _option(value: object) -> object:
    if isinstance(value, dict):
        return " ".join(f"{key}={each}" for key, each in value.items())
    return " ".join(value) if isinstance(value, list) else value


def _stated(session: Session, given: dict[str, Any]) -> dict[str, Any]:
    if session.settings.server and given["cwd"] and not os.path.isabs(given["cwd"]):
        raise click.BadParameter(
            "with --server, give the folder's full path on the server", param_hint="--cwd"
        )
    return flags.stated(given)


@task.command()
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
    if "" in given["cron"] + given["every"]:  # As from an unset shell variable.
        raise click.UsageError(
            "A schedule is empty. For a Task that only starts by hand, leave the option out."
        )
    stated = _stated(session, given)
    stated["enabled"] = not disabled
    if not (session.settings.server or flags.for_qinglong(stated)):
        stated.setdefault("cwd", os.getcwd())
    flags.resolve_program(session, stated)
    flags.settle_zone(session, stated)
    if stated.get("cwd") and not (session.settings.server or os.path.isdir(stated["cwd"])):
        note(f"{stated['cwd']} is not a folder yet.")
    request = tasks.AddTask(task_id=task_id, options=TaskOptions(**stated), replace=overwrite)
    report(session, session.call(tasks.add, request), task_id)


@task.command()
@task_argument
@flags.task
@click.option(
    "--unset-env", multiple=True, metavar="K", help="Remove a name that --env or --secret set."
)
@click.option("--unset-label", multiple=True, metavar="K")
@flags.repin
def edit(
    session: Session,
    task_id: str,
    repin: bool | None,
    unset_env: tuple[str],
    unset_label: tuple[str],
    **given: Any,
) -> None:
    """Change the options that you give. An empty value clears a text, a duration or a list.

    A new revision stops the Task's Triggers until they are repinned, so say which you want.

    \b
    ql3 task edit backup --timeout 3h --repin
    ql3 task edit backup --cron '0 4 * * *'
    ql3 task edit backup --repin -- restic backup /srv /home
    """
    stated = _stated(session, given)
    if "command" in stated:
        flags.resolve_program(session, stated)
    for name, keys in (("env", unset_env), ("secrets", unset_env), ("labels", unset_label)):
        if keys:
            stated[name] = dict.fromkeys(keys) | stated.get(name, {})
    zone = session.zone_name if "cron" in stated and "timezone" not in stated else None
    request = tasks.EditTask(
        task_id=task_id, options=TaskOptions(**stated), repin=repin, default_timezone=zone
    )
    _revise(session, tasks.edit, request)


def _revise(
    session: Session, operation: Operation[Any, ChangeResult], request: tasks.Revise
) -> None:
    try:
        result = session.call(operation, request)
    except RepinUndecided:
        if not sys.stdin.isatty():
            raise
        repin = click.confirm(
            f"This change stops the Triggers of {request.task_id} unless they are repinned. Repin them?",
            default=True,
            err=True,
        )
        result = session.call(operation, replace(request, repin=repin))
    report(session, result, request.task_id)


@task.command()
@task_argument
@click.argument("revision", type=click.IntRange(min=1), required=False)
@flags.repin
def rollback(session: Session, task_id: str, revision: int | None, repin: bool | None) -> None:
    """Bring back an earlier revision's content, by default the one before."""
    _revise(
        session, tasks.roll_back, tasks.RollBack(task_id=task_id, revision=revision, repin=repin)
    )


@task.command()
@task_argument
@click.option(
    "--repin/--no-repin",
    default=True,
    help="Repin the Triggers that disabling paused. By default, yes.",
)
def enable(session: Session, task_id: str, repin: bool) -> None:
    """Switch a Task on again, or bring it back from the archive."""
    report(session, session.call(tasks.enable, tasks.EnableTask(task_id=task_id, repin=repin)))


@task.command()
@task_argument
def disable(session: Session, task_id: str) -> None:
    """Switch a Task off. Its waiting Runs are cancelled; running ones go on."""
    report(session, session.call(tasks.disable, tasks.TaskWrite(task_id=task_id)))


@task.command()
@task_argument
def archive(session: Session, task_id: str) -> None:
    """Switch a Task off and hide it. Its history stays."""
    report(session, session.call(tasks.archive, tasks.TaskWrite(task_id=task_id)))


@task.command("list")
@click.argument("text", default="")
@click.option("--label", default="", metavar="K[=V]")
@click.option("--archived", is_flag=True, help="List the archived ones instead.")
@click.option("--limit", "-n", type=click.IntRange(1, 10**12), metavar="N", help="By default, all.")
def list_tasks(session: Session, text: str, label: str, archived: bool, limit: int | None) -> None:
    """List Tasks, or those whose id or name holds TEXT."""
    request = catalog.SearchTasks(
        text=text, label=label, only="archived" if archived else "current"
    )
    found = list(islice(session.client.every(catalog.search_tasks, request), limit))
    rows = (
        (
            view.task_id,
            State(view.state),
            "; ".join(
                phrase(each.spec)
                for each in view.triggers
                if each.spec and each.state != "disabled"
            ),
            display.relative(view.next_at_ms, session.now_ms),
            State(view.recent_runs[0].state if view.recent_runs else ""),
            view.name if view.name != view.task_id else "",
        )
        for view in found
    )
    headings = "TASK", "STATE", "SCHEDULE", "NEXT", "LAST RUN", "NAME"
    session.show(
        found,
        lambda: display.table(
            headings, rows, "No Tasks. `ql3 task add --help` shows how to add one."
        ),
    )
    warn_of_stale(session, sum(view.state == "stale" for view in found))


def warn_of_stale(session: Session, count: int) -> None:
    if count and not session.json:
        note(f"{count} stale, and not firing. `ql3 trigger repin ID` mends one; `--all` mends all.")


@task.command()
@task_argument
def show(session: Session, task_id: str) -> None:
    """Show a Task with its Triggers."""
    view = session.call(catalog.show_task, catalog.TaskRef(task_id=task_id))
    session.show(view, lambda: _details(session, view))
    warn_of_stale(session, sum(each.stale for each in view.triggers))


@task.command()
@task_argument
def history(session: Session, task_id: str) -> None:
    """List a Task's revisions, newest first."""
    found = session.call(catalog.task_history, catalog.TaskHistory(task_id=task_id))
    while found[-1].revision > 1:
        found += session.call(
            catalog.task_history,
            catalog.TaskHistory(task_id=task_id, at_most=found[-1].revision - 1),
        )
    rows = (
        (
            each.revision,
            session.time(each.at_ms),
            each.user_id,
            each.content_digest[:12],
            _change(each, before),
        )
        for each, before in zip(found, [*found[1:], None], strict=True)
    )
    session.show(found, lambda: display.table(("REVISION", "TIME", "BY", "DIGEST", "CHANGE"), rows))


def _change(revision: TaskRevision, before: TaskRevision | None) -> str:
    if revision.enabled is None:
        return State("damaged")
    if before is None:
        return "created"
    switched = ["enabled" if revision.enabled else "disabled"] * (
        revision.enabled != before.enabled
    )
    return ", ".join(
        switched
        + (
            revision.options.differences(before.options)
            if revision.options and before.options
            else []
        )
    )


@task.command()
@task_argument
@click.argument("old", type=click.IntRange(min=1), required=False)
@click.argument("new", type=click.IntRange(min=1), required=False)
def diff(session: Session, task_id: str, old: int | None, new: int | None) -> None:
    """Compare two revisions, by default the current one with the content before it."""
    from ql3.importers import manifest

    pair = session.call(catalog.compare, catalog.Compare(task_id=task_id, old=old, new=new))
    colours = {"-": "red", "+": "green"}
    session.show(
        pair, lambda: (click.style(line, fg=colours.get(line[:1])) for line in manifest.diff(*pair))
    )


@task.command()
@task_argument
@click.option("--wait", is_flag=True, help="Stream the log, and exit with the job's code.")
def run(session: Session, task_id: str, wait: bool) -> None:
    """Start a Task now. With --wait and no daemon, this command runs it."""
    from ql3.cli import following

    following.started(session, session.call(runs.start, runs.StartRun(task_id=task_id)).run, wait)
