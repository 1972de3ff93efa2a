"""`ql3 notify`."""

import sys

import click

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.session import Group, Session, note
from ql3.operations.health import channels
from ql3.operations.operation import Request

_MAX_LINE_LENGTH = 2 * channels.MAX_URL_SIZE
"""Enough for the service to see that a URL is too long."""


@click.group(cls=Group)
def notify() -> None:
    """Choose where failures and missed times are reported."""


@notify.command()
@click.argument("url")
@click.option(
    "--name", help="By default, the URL's scheme. Giving an existing name replaces its URL."
)
def add(session: Session, url: str, name: str | None) -> None:
    """Add a channel by its Apprise URL.

    With - it is read from standard input, and stays out of your shell's history.

    \b
    ql3 notify add ntfys://ntfy.example.org/my-topic
    ql3 notify add tgram://BOT_TOKEN/CHAT_ID --name phone
    """
    if url == "-":
        url = sys.stdin.readline(_MAX_LINE_LENGTH).strip()
    added = session.call(channels.add, channels.AddChannel(url=url, name=name))
    session.show(
        added, f"Saved the channel {added.name} ({added.service}). `ql3 notify test` tries it."
    )


@notify.command("list")
def list_channels(session: Session) -> None:
    """List channels. Their URLs are secrets, and are never shown."""
    listed = session.call(channels.list_channels, Request())
    headings = ("CHANNEL", "SERVICE", "STATE")
    rows = (
        (
            channel.name,
            channel.service,
            f"{channel.failures} failed tries" if channel.failures else "ok",
        )
        for channel in listed
    )
    session.show(listed, lambda: display.table(headings, rows, empty="No channels."))


@notify.command()
@click.argument("name", required=False)
def test(session: Session, name: str | None) -> None:
    """Send a test message to one channel, or to all."""
    deliveries = session.call(channels.test, channels.TestChannels(name=name))
    rows = (
        (delivery.name, State("succeeded" if delivery.delivered else "failed"))
        for delivery in deliveries
    )
    session.show(deliveries, lambda: display.table((), rows))
    if not all(delivery.delivered for delivery in deliveries):
        note(
            "The service did not accept it. Check the URL and the network; "
            "`ql3 notify add --name` replaces a URL."
        )
        sys.exit(1)


@notify.command()
@click.argument("name")
def remove(session: Session, name: str) -> None:
    """Remove a channel."""
    request = channels.RemoveChannel(name=name)
    result = session.call(channels.remove, request)
    session.show(result, f"Removed {name}.")
