"""`ql3 subscription`."""

import sys
from collections.abc import Iterator
from typing import Any

import click
from msgspec.structs import replace

from ql3.cli import display, flags, following
from ql3.cli.display import State
from ql3.cli.session import Group, Session, note, options
from ql3.cli.tasks import report
from ql3.importers import text
from ql3.model.errors import Invalid, error_context
from ql3.model.schedules.timing import Timing, phrase
from ql3.operations.operation import Request
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks
from ql3.scripts.subscriptions import operations
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand, Secrets

folder_argument = click.argument("folder", metavar="ID")
_settings = options(
    click.option("--name", help="A name for people."),
    click.option("--branch"),
    click.option("--whitelist", metavar="REGEX", help="Only the scripts whose paths hold this."),
    click.option("--blacklist", metavar="REGEX", help="Except those whose paths hold this."),
    click.option("--dependencies", metavar="REGEX", help="Other files that the scripts need."),
    click.option("--extensions", metavar="'js py'", help="By default, js mjs py pyc."),
    click.option("--proxy", metavar="URL"),
    click.option("--add/--no-add", default=None, help="Give new scripts a Task. By default, yes."),
    click.option(
        "--remove/--no-remove",
        default=None,
        help="Archive the Tasks of removed scripts. By default, yes.",
    ),
    click.option("--before", metavar="COMMAND", help="A shell line to run before each pull."),
    click.option("--after", metavar="COMMAND", help="One to run after it."),
    click.option(
        "--var",
        "variables",
        multiple=True,
        metavar="NAME",
        help="Give its Tasks only these, or X_*. '' is none.",
    ),
    click.option("--cron", multiple=True, metavar="EXPR", help="When to pull. By default, daily."),
    click.option("--every", multiple=True, metavar="6h"),
    click.option(
        "--tz", "timezone", metavar="ZONE", help="Of --cron, and of the scripts' schedules."
    ),
    click.option(
        "--username",
        help="The password or token comes from a prompt or standard input. '' forgets both.",
    ),
    click.option(
        "--ssh-key", metavar="FILE", help="A private key without a passphrase. '' forgets it."
    ),
)


@click.group(cls=Group)
def subscription() -> None:
    """Scripts from a git repository or a URL, with a Task for each."""


def _stated(old: Subscription, given: dict[str, Any]) -> dict[str, Any]:
    secrets = Secrets(username=given.pop("username"), ssh_key=given.pop("ssh_key"))
    if secrets.username and sys.stdin.isatty():
        secrets.password = click.prompt("Password or token", hide_input=True, err=True)
    elif secrets.username is not None:
        secrets.password = secrets.username and sys.stdin.readline(8192).rstrip("\r\n")
    if secrets.ssh_key:
        with error_context("--ssh-key"):
            secrets.ssh_key = text.read(secrets.ssh_key, 32_768)
    stated = flags.stated(given)
    line = {name: stated.pop(name) for name in PullCommand.__struct_fields__ if name in stated}
    timing = {
        name: stated.pop(name) for name in ("cron", "every", "boot", "timezone") if name in stated
    }
    return {
        "subscription": replace(old, line=replace(old.line, **line), **stated),
        "secrets": secrets,
        "timing": Timing(**timing),
    }


@subscription.command()
@click.argument("source", metavar="URL_OR_LINE")
@_settings
@click.option(
    "--pull/--no-pull", default=True, help="Pull it now, and show the log. By default, yes."
)
def add(session: Session, source: str, pull: bool, **given: Any) -> None:
    """Subscribe to a repository or a file, by its URL or by the `ql repo` line that its author gives.

    \b
    ql3 subscription add https://example.org/owner/scripts.git --whitelist 'sign_' --var 'SIGN_*'
    ql3 subscription add 'ql repo https://example.org/owner/scripts.git "sign_" "old" "utils"'
    """
    session.settings.timezone = session.zone_name
    stated = _stated(Subscription(line=PullCommand.parse(source)), given)
    added = session.call(operations.add, operations.AddSubscription(**stated))
    if not pull:
        session.show(
            added, f"Added {added.folder}. `ql3 subscription pull {added.folder}` pulls it now."
        )
        return
    note(f"Added {added.folder}.")
    _pull(session, added.folder, wait=True)


@subscription.command()
@folder_argument
@click.option("--url")
@_settings
def edit(session: Session, folder: str, **given: Any) -> None:
    """Change the options that you give. An empty value clears one."""
    view = session.call(operations.show, operations.SubscriptionRef(folder=folder))
    if not view.subscription:
        raise Invalid(
            f"its Task no longer pulls; `ql3 task rollback {view.task.task_id}` brings that back"
        )
    session.settings.timezone = session.zone_name
    stated = _stated(view.subscription, given)
    request = operations.EditSubscription(
        folder=folder, expected_revision=view.task.revision, **stated
    )
    session.show(
        session.call(operations.edit, request),
        f"Saved. `ql3 subscription pull {folder}` pulls it now.",
    )


def _pull(session: Session, folder: str, wait: bool) -> None:
    following.started(
        session,
        session.call(runs.start, runs.StartRun(task_id=_task_id(session, folder))).run,
        wait,
    )


def _task_id(session: Session, folder: str) -> str:
    return session.call(operations.show, operations.SubscriptionRef(folder=folder)).task.task_id


@subscription.command()
@folder_argument
@click.option(
    "--wait/--no-wait",
    default=True,
    help="Show the log, and exit with the pull's code. By default, yes.",
)
def pull(session: Session, folder: str, wait: bool) -> None:
    """Pull now. `ql3 run logs subscription:ID` shows the last pull."""
    _pull(session, folder, wait)


@subscription.command()
@folder_argument
def enable(session: Session, folder: str) -> None:
    """Pull it on its schedule again."""
    report(session, session.call(tasks.enable, tasks.EnableTask(task_id=_task_id(session, folder))))


@subscription.command()
@folder_argument
def disable(session: Session, folder: str) -> None:
    """Stop pulling it. Its Tasks go on."""
    report(session, session.call(tasks.disable, tasks.TaskWrite(task_id=_task_id(session, folder))))


@subscription.command()
@folder_argument
@click.option("--with-tasks", is_flag=True, help="Archive its Tasks too.")
def remove(session: Session, folder: str, with_tasks: bool) -> None:
    """Remove a subscription and its stored credentials. Its files stay."""
    removed = session.call(
        operations.remove, operations.RemoveSubscription(folder=folder, with_tasks=with_tasks)
    )
    session.show(
        removed,
        f"Removed {folder}" + (", and archived its Tasks." if with_tasks else ". Its Tasks go on."),
    )


@subscription.command("list")
def list_subscriptions(session: Session) -> None:
    """List subscriptions."""
    found = session.call(operations.list_subscriptions, Request())
    rows = (
        (
            *(each.folder, State(each.task.state), each.tasks),
            State(each.task.recent_runs[0].state if each.task.recent_runs else ""),
            display.relative(each.task.next_at_ms, session.now_ms),
            each.subscription and each.subscription.line.url,
        )
        for each in found
    )
    headings = "ID", "STATE", "TASKS", "LAST PULL", "NEXT", "URL"
    session.show(
        found,
        lambda: display.table(
            headings, rows, "None. `ql3 subscription add --help` shows how to add one."
        ),
    )


@subscription.command()
@folder_argument
def show(session: Session, folder: str) -> None:
    """Show a subscription. Its credentials are never shown."""
    view = session.call(operations.show, operations.SubscriptionRef(folder=folder))

    def lines() -> Iterator[str]:
        stated = view.subscription
        return display.facts(
            ("Subscription", f"{view.folder}, {view.task.state}"),
            ("Name", view.task.name),
            ("Line", stated and stated.line.command()),
            ("Before", stated and stated.before),
            ("After", stated and stated.after),
            ("Credentials", ", ".join(view.secrets)),
            ("Schedule", "; ".join(phrase(each.spec) for each in view.task.triggers if each.spec)),
            (
                "Tasks",
                f"{view.tasks}, which get the Variables {' '.join(stated.variables if stated else '*') or '(none)'}",
            ),
            (
                "Recent pulls",
                ", ".join(f"{run.run_id} {run.state}" for run in view.task.recent_runs[:5]),
            ),
        )

    session.show(view, lines)
