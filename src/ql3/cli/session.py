"""What every command shares: its settings, its client, and the choice between text and JSON."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import tzinfo
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ql3.cli import display, repeats
from ql3.client import readers
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import HELP, Settings
from ql3.model import hints, units, zones
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.fields import PAGE
from ql3.model.json_text import to_json
from ql3.store.database import system_clock

if TYPE_CHECKING:
    from ql3.client.base import Client
    from ql3.operations.operation import Operation, R, Result

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_UNLISTED_SETTINGS = ("server", "token", "heartbeat_url")
"""The help of `serve` leaves these out. The last has a flag only so that it can be refused."""
_COMMON_SETTINGS = (
    "root",
    "project",
    "server",
    "token",
    "credential_file",
    "tls_ca",
    "tls_cert",
    "tls_key",
)
"""The settings that every command takes as flags."""
_LINES_AT_ONCE = 2048
_LONG_WORK = 2000
"""The fewest items for which a progress bar is drawn."""


class Session:
    """One run of a command. Settings are read, and connections made, on first use."""

    def __init__(self) -> None:
        self.flags: dict[str, str] = {}
        self.json = False
        self.wrote = False
        self.failure_code = 1
        """The exit code for a refusal or a failure."""
        self.now_ms = system_clock()

    @cached_property
    def settings(self) -> Settings:
        """Return the settings, from the flags, the environment and the deployment."""
        return Settings.load(self.flags, os.environ)

    @cached_property
    def deployment(self) -> Deployment:
        """Return the deployment on this machine, which `--server` rules out."""
        if self.settings.server:
            raise Invalid(
                "this works only on the deployment's own machine; leave out --server and QL3_SERVER"
            )
        return Deployment(self.settings)

    @cached_property
    def client(self) -> "Client":
        """Return the client for the server if one is named, and otherwise the local console."""
        if self.settings.server:
            from ql3.client.remote import RemoteClient

            return RemoteClient(self.settings)
        from ql3.client.local import LocalClient

        return LocalClient(self.deployment)

    @cached_property
    def zone_name(self) -> str:
        """Return the zone of the setting `timezone`, or else the host's."""
        return readers.zone_name(self.settings)

    @property
    def zone(self) -> tzinfo:
        """Return the zone in which times are shown and read."""
        return zones.rules(self.zone_name)

    @cached_property
    def target(self) -> hints.Target:
        """Return what this command acts on, for the hints that it prints."""
        project_id = self.flags.get("project") or os.environ.get("QL3_PROJECT") or DEFAULT_PROJECT
        with suppress(Ql3Error):  # A command that needs the settings reports that itself.
            project_id = Settings.load(self.flags, os.environ).project
        return readers.hint_target(self.flags, project_id)

    def time(self, ms: int | None) -> str:
        """Return a time as text, and None as the empty text."""
        return "" if ms is None else units.format_time(ms, self.zone)

    def call(self, operation: "Operation[R, Result]", request: "R") -> "Result":
        """Run an operation, and remember whether it changed anything."""
        result = self.client.call(operation, request)
        if operation.is_write and getattr(result, "status", "") != "unchanged":
            self.wrote = True
        return result

    def show(self, value: object, text: Callable[[], Iterable[str]] | str) -> None:
        """Print `value` as JSON if that was asked for, and otherwise the lines of `text`."""
        if self.json:
            sys.stdout.buffer.write(to_json(value) + b"\n")
            return
        lines = iter([text] if isinstance(text, str) else text())
        while page := list(islice(lines, _LINES_AT_ONCE)):
            click.echo("\n".join(page))

    def show_each(self, items: Iterable[T], text: Callable[[Iterable[T]], Iterable[str]]) -> None:
        """Print items as they come: as a JSON list, or as the lines that `text` makes of them."""
        if not self.json:
            self.show(None, lambda: text(items))
            return
        remaining = iter(items)
        opening = b"["
        while page := list(islice(remaining, PAGE)):
            sys.stdout.buffer.write(opening + to_json(page)[1:-1])
            opening = b","
        sys.stdout.buffer.write(b"[]\n" if opening == b"[" else b"]\n")

    @contextmanager
    def progress(self, total: int, label: str) -> Iterator[Callable[[int], None]]:
        """Draw a bar that the local service advances, but only for long work on a terminal."""
        hidden = total < _LONG_WORK or not sys.stderr.isatty()
        with click.progressbar(length=total, label=label, file=sys.stderr, hidden=hidden) as bar:
            self.client.report_progress(bar.update)
            yield bar.update

    @property
    def unserved(self) -> bool:
        """Return whether the deployment is local and no daemon serves it."""
        return self.client.unserved

    def close(self) -> None:
        """Close any client, and warn if a change was made that no daemon will act on."""
        if "client" not in vars(self):  # That is where cached_property keeps it.
            return
        if self.wrote and self.unserved:
            with hints.aimed_at(self.target):
                note(
                    hints.sentence(
                        "No daemon serves {root}; nothing fires until `ql3 serve` runs.",
                        root=self.settings.root,
                    )
                )
        self.client.close()


def note(message: str) -> None:
    """Print a remark on standard error, where it stays out of a script's way."""
    click.secho(message, fg="yellow", err=True)


def _setting_option(name: str, *, hidden: bool) -> click.Option:
    """Return the flag for a setting. Its value goes to the Session, not to the command."""

    def remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
        if value is None:
            return
        # It may have been given before the command's name too.
        if context.ensure_object(Session).flags.setdefault(name, value) != value:
            raise repeats.conflict([option])

    return click.Option(
        [f"--{name.replace('_', '-')}"],
        expose_value=False,
        callback=remember,
        metavar="VALUE",
        help=HELP[name],
        hidden=hidden,
    )


def _json_option() -> click.Option:
    """Return the flag `--json`. Its value goes to the Session, not to the command."""

    def remember(context: click.Context, _: click.Parameter, value: bool) -> None:
        if value:
            context.ensure_object(Session).json = True

    return click.Option(
        ["--json"], is_flag=True, expose_value=False, callback=remember, help="Print JSON."
    )


def common_options(*, hidden: bool = True) -> list[click.Parameter]:
    """Return the options that work on every command."""
    settings = [_setting_option(name, hidden=hidden) for name in _COMMON_SETTINGS]
    return [_json_option(), *settings]


class Command(repeats.RefusesRepeats):
    """A command that takes the common options, and gets the Session as its first argument."""

    def __init__(self, name: str, callback: Callable[..., Any], **options: Any) -> None:
        super().__init__(name, callback=click.pass_obj(callback), **options)
        self.params += self.settings()

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, with its hints aimed at what it acts on."""
        with hints.aimed_at(ctx.ensure_object(Session).target):
            return super().invoke(ctx)

    def settings(self) -> list[click.Parameter]:
        """Return the options that follow those that the command declares."""
        return common_options()


class ServerCommand(Command):
    """A command that takes every setting as a flag."""

    def settings(self) -> list[click.Parameter]:
        """Return `--json` and a flag for each setting."""
        settings = [_setting_option(name, hidden=name in _UNLISTED_SETTINGS) for name in HELP]
        return [_json_option(), *settings]


class Group(click.Group):
    """A group whose commands are each a `Command`."""

    command_class = Command


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Combine several click options into one decorator."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def print_warnings(warnings: Sequence[str], listed: int | None) -> None:
    """Print the first `listed` warnings, or all, and count the rest."""
    for warning in warnings[:listed]:
        note(f"Warning: {display.printable(warning)}")
    if listed and len(warnings) > listed:
        note(f"And {len(warnings) - listed:,} more warnings.")
