"""`ql3 subscription`."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import click
from msgspec.structs import replace

from ql3.cli import display, flags, queued_runs, sharing
from ql3.cli.change_display import report
from ql3.cli.display import State
from ql3.cli.session import Group, Session, note, options, print_warnings
from ql3.importers import text
from ql3.model import hints
from ql3.model.errors import Invalid, error_context
from ql3.model.schedules.timing import Timing, phrase
from ql3.operations.operation import Request
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks
from ql3.scripts.subscriptions import operations
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand, Secrets
from ql3.scripts.subscriptions.operations import SubscriptionView

_MAX_PASSWORD_LENGTH = 8192
_MAX_KEY_LENGTH = 32_768
_RECENT_PULLS = 5
_TIMING_OPTIONS = ("cron", "every", "boot", "timezone")

_folder_argument = click.argument("folder", metavar="ID")
_setting_options = options(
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


class _Settings(NamedTuple):
    """What the options of `add` and `edit` ask for."""

    subscription: Subscription
    secrets: Secrets
    timing: Timing


@click.group(cls=Group)
def subscription() -> None:
    """Scripts from a git repository or a URL, with a Task for each."""


@subscription.command()
@click.argument("source", metavar="URL_OR_LINE")
@_setting_options
@click.option(
    "--pull/--no-pull", default=True, help="Pull it now, and show the log. By default, yes."
)
def add(session: Session, source: str, pull: bool, **option_values: Any) -> None:
    """Subscribe to a repository or a file, by its URL or by its author's `ql repo` line.

    \b
    ql3 subscription add https://example.org/owner/scripts.git --whitelist 'sign_' --var 'SIGN_*'
    ql3 subscription add 'ql repo https://example.org/owner/scripts.git "sign_" "old" "utils"'
    """
    session.settings.timezone = session.zone_name
    settings = _read_settings(Subscription(line=PullCommand.parse(source)), option_values)
    request = operations.AddSubscription(
        subscription=settings.subscription, secrets=settings.secrets, timing=settings.timing
    )
    added = session.call(operations.add, request)
    folder = added.folder
    sharing.offer(session, added.shareable)
    if pull:
        note(f"Added {folder}.")
        _pull(session, folder, wait=True)
    else:
        session.show(
            added,
            hints.sentence(
                "Added {folder}. `ql3 subscription pull {folder}` pulls it now.", folder=folder
            ),
        )


@subscription.command()
@_folder_argument
@click.option("--url")
@_setting_options
def edit(session: Session, folder: str, **option_values: Any) -> None:
    """Change the options that you give. An empty value clears one."""
    view = _view(session, folder)
    if view.subscription is None:
        raise Invalid(
            "its Task no longer pulls; `ql3 task rollback {task}` brings that back",
            task=view.task.task_id,
        )
    session.settings.timezone = session.zone_name
    settings = _read_settings(view.subscription, option_values)
    request = operations.EditSubscription(
        folder=folder,
        expected_revision=view.task.revision,
        subscription=settings.subscription,
        secrets=settings.secrets,
        timing=settings.timing,
    )
    saved = session.call(operations.edit, request)
    session.show(
        saved,
        hints.sentence("Saved. `ql3 subscription pull {folder}` pulls it now.", folder=folder),
    )
    sharing.offer(session, saved.shareable)


@subscription.command()
@_folder_argument
@click.option(
    "--wait/--no-wait",
    default=True,
    help="Show the log, and exit with the pull's code. By default, yes.",
)
def pull(session: Session, folder: str, wait: bool) -> None:
    """Pull now. `ql3 run logs subscription:ID` shows the last pull."""
    _pull(session, folder, wait=wait)


@subscription.command()
@_folder_argument
def enable(session: Session, folder: str) -> None:
    """Pull it on its schedule again."""
    request = tasks.EnableTask(task_id=_view(session, folder).task.task_id)
    report(session, session.call(tasks.enable, request))


@subscription.command()
@_folder_argument
def disable(session: Session, folder: str) -> None:
    """Stop pulling it. Its Tasks go on."""
    request = tasks.TaskWrite(task_id=_view(session, folder).task.task_id)
    report(session, session.call(tasks.disable, request))


@subscription.command()
@_folder_argument
@click.option("--with-tasks", is_flag=True, help="Archive its Tasks too.")
def remove(session: Session, folder: str, with_tasks: bool) -> None:
    """Remove a subscription and its stored credentials. Its files stay."""
    request = operations.RemoveSubscription(folder=folder, with_tasks=with_tasks)
    removed = session.call(operations.remove, request)
    if with_tasks:
        session.show(removed, f"Removed {folder}, and archived the Tasks of its scripts.")
        print_warnings(removed.warnings, listed=None)
    else:
        session.show(removed, f"Removed {folder}. Its Tasks go on.")


@subscription.command("list")
def list_subscriptions(session: Session) -> None:
    """List subscriptions."""
    views = session.call(operations.list_subscriptions, Request())
    headings = ("ID", "STATE", "TASKS", "LAST PULL", "NEXT", "URL")
    rows = (_table_row(view, session.now_ms) for view in views)
    if_empty = hints.sentence("None. `ql3 subscription add --help` shows how to add one.")
    session.show(views, lambda: display.table(headings, rows, if_empty))


@subscription.command()
@_folder_argument
def show(session: Session, folder: str) -> None:
    """Show a subscription. Its credentials are never shown."""
    view = _view(session, folder)
    session.show(view, lambda: _facts(view))


def _view(session: Session, folder: str) -> SubscriptionView:
    return session.call(operations.show, operations.SubscriptionRef(folder=folder))


def _pull(session: Session, folder: str, *, wait: bool) -> None:
    """Start a pull, and with `wait` show its log until it ends."""
    request = runs.StartRun(task_id=_view(session, folder).task.task_id)
    result = session.call(runs.start, request)
    queued_runs.report(session, result.run, wait, result.warnings)


def _read_settings(old: Subscription, option_values: dict[str, Any]) -> _Settings:
    """Apply the options that were given to a subscription, and ask for its secrets."""
    username = option_values.pop("username")
    key_path = option_values.pop("ssh_key")
    secrets = Secrets(
        username=username, password=_read_password(username), ssh_key=_read_key(key_path)
    )
    given = flags.given_values(option_values)
    line = {name: given.pop(name) for name in PullCommand.__struct_fields__ if name in given}
    timing = {name: given.pop(name) for name in _TIMING_OPTIONS if name in given}
    return _Settings(
        subscription=replace(old, line=replace(old.line, **line), **given),
        secrets=secrets,
        timing=Timing(**timing),
    )


def _read_password(username: str | None) -> str | None:
    """Read the password for --username. Without a name, it is kept or forgotten as the name is."""
    if not username:
        return username
    if sys.stdin.isatty():
        return str(click.prompt("Password or token", hide_input=True, err=True))
    return sys.stdin.readline(_MAX_PASSWORD_LENGTH).rstrip("\r\n")


def _read_key(path: str | None) -> str | None:
    """Read the file of --ssh-key. None keeps the stored key, and an empty path forgets it."""
    if not path:
        return path
    with error_context("--ssh-key"):
        return text.read(path, _MAX_KEY_LENGTH)


def _table_row(view: SubscriptionView, now_ms: int) -> tuple[object, ...]:
    recent_runs = view.task.recent_runs
    return (
        view.folder,
        State(view.task.state),
        view.tasks,
        State(recent_runs[0].state if recent_runs else ""),
        display.relative(view.task.next_at_ms, now_ms),
        view.subscription.line.url if view.subscription else None,
    )


def _facts(view: SubscriptionView) -> Iterator[str]:
    settings = view.subscription
    schedules = [phrase(trigger.spec) for trigger in view.task.triggers if trigger.spec]
    variables = " ".join(settings.variables) if settings else "*"
    pulls = [f"{run.run_id} {run.state}" for run in view.task.recent_runs[:_RECENT_PULLS]]
    return display.facts(
        ("Subscription", f"{view.folder}, {view.task.state}"),
        ("Name", view.task.name),
        ("Line", settings.line.command() if settings else None),
        ("Before", settings.before if settings else None),
        ("After", settings.after if settings else None),
        ("Credentials", ", ".join(view.secrets)),
        ("Schedule", "; ".join(schedules)),
        ("Tasks", f"{view.tasks}, which get the Variables {variables or '(none)'}"),
        ("Scripts' zone", view.timezone),
        ("Recent pulls", ", ".join(pulls)),
    )
