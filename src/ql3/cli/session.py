"""What every command shares: its settings, its client, and the choice between text and JSON."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import tzinfo
from functools import cached_property
from typing import Any, TypeVar

import click

from ql3.client.base import Client
from ql3.client.local import LocalClient
from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import HELP, Settings
from ql3.model import units, zones
from ql3.model.errors import Invalid, error_context
from ql3.model.json_text import to_json
from ql3.operations.operation import Operation, R, Result, WriteRequest

F = TypeVar("F", bound=Callable[..., Any])

_EVERYWHERE = (
    "root",
    "project",
    "server",
    "token",
    "credential_file",
    "tls_ca",
    "tls_cert",
    "tls_key",
)


class Session:
    def __init__(self) -> None:
        self.flags: dict[str, str] = {}
        self.json = False
        self.wrote = False
        self.now_ms = time.time_ns() // 1_000_000

    @cached_property
    def settings(self) -> Settings:
        return Settings.load(self.flags, os.environ)

    @cached_property
    def deployment(self) -> Deployment:
        if self.settings.server:
            raise Invalid(
                "this works only on the deployment's own machine; leave out --server and QL3_SERVER"
            )
        return Deployment(self.settings)

    @cached_property
    def client(self) -> Client:
        if self.settings.server:
            from ql3.client.remote import RemoteClient

            return RemoteClient(self.settings)
        return LocalClient(self.deployment)

    @cached_property
    def zone_name(self) -> str:
        """The setting `timezone`, else the host's."""
        if self.settings.timezone:
            with error_context("the setting timezone"):
                return zones.canonical(self.settings.timezone)
        # tzlocal trusts this link most too, but takes 15 ms to load and follow it.
        if not os.environ.get("TZ") and os.path.exists(
            target := os.path.realpath("/etc/localtime")
        ):
            with suppress(Invalid):
                return zones.canonical(target.partition("/zoneinfo/")[2])
        from tzlocal import get_localzone_name

        try:
            return zones.canonical(get_localzone_name() or "UTC")
        except (LookupError, ValueError, Invalid):
            raise Invalid(
                "the host's time zone has no name; set QL3_TIMEZONE, such as Europe/Berlin"
            ) from None

    @property
    def zone(self) -> tzinfo:
        return zones.rules(self.zone_name)

    def time(self, ms: int | None) -> str:
        return "" if ms is None else units.format_time(ms, self.zone)

    def call(self, operation: Operation[R, Result], request: R) -> Result:
        result = self.client.call(operation, request)
        self.wrote |= (
            isinstance(request, WriteRequest) and getattr(result, "status", "") != "unchanged"
        )
        return result

    def show(self, value: object, text: Callable[[], Iterable[str]] | str) -> None:
        """Print one JSON value, or the lines of `text`."""
        if self.json:
            sys.stdout.buffer.write(to_json(value) + b"\n")
        elif lines := [text] if isinstance(text, str) else list(text()):
            click.echo("\n".join(lines))

    @contextmanager
    def progress(self, total: int, label: str) -> Iterator[Callable[[int], None]]:
        """A bar that the local service advances. It is drawn only for long work, and only on a terminal."""
        hidden = total < 2000 or not sys.stderr.isatty()
        with click.progressbar(length=total, label=label, file=sys.stderr, hidden=hidden) as bar:
            if isinstance(self.client, LocalClient):
                self.client.service.progress = bar.update
            yield bar.update

    @property
    def unserved(self) -> bool:
        return isinstance(self.client, LocalClient) and not wake.is_served(self.deployment.wake)

    def close(self) -> None:
        if "client" in vars(self):
            if self.wrote and self.unserved:
                note(
                    f"No daemon serves {self.settings.root}; nothing fires until `ql3 serve` runs."
                )
            self.client.close()


def note(message: str) -> None:
    click.secho(message, fg="yellow", err=True)


def _setting(name: str, *, hidden: bool = False) -> click.Option:
    def remember(context: click.Context, _: click.Parameter, value: str | None) -> None:
        if value is not None:
            context.ensure_object(Session).flags[name] = value

    flag = f"--{name.replace('_', '-')}"
    return click.Option(
        [flag],
        expose_value=False,
        callback=remember,
        metavar="VALUE",
        help=HELP[name],
        hidden=hidden,
    )


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.ensure_object(Session).json |= value


def common_options(*, hidden: bool = True) -> list[click.Parameter]:
    as_json = click.Option(
        ["--json"], is_flag=True, expose_value=False, callback=_remember_json, help="Print JSON."
    )
    return [as_json, *(_setting(name, hidden=hidden) for name in _EVERYWHERE)]


class Command(click.Command):
    """Takes the common options after its own, and gets the Session as its first argument."""

    def __init__(self, name: str, callback: Callable[..., Any], **options: Any) -> None:
        super().__init__(name, callback=click.pass_obj(callback), **options)
        self.params += self.settings()

    def settings(self) -> list[click.Parameter]:
        return common_options()


class ServerCommand(Command):
    """Takes every setting as a flag."""

    def settings(self) -> list[click.Parameter]:
        return [
            *common_options()[:1],
            *(_setting(name, hidden=name in ("server", "token")) for name in HELP),
        ]


class Group(click.Group):
    command_class = Command


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Several click options as one decorator."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate
