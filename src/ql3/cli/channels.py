"""`ql3 notify`."""

import sys

import click

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.session import Group, Session, note
from ql3.operations.health import channels
from ql3.operations.operation import Request


@click.group(cls=Group)
def notify() -> None:
    """Choose where failures and missed times are reported."""


@notify.command()
@click.argument("url")
@click.option(
    "--name", help="By default, the URL's scheme. Giving an existing name replaces its URL."
)
def add(session: Session, url: str, name: str | None) -> None:
    """Add a channel by its Apprise URL. With - it is read from standard input, and stays out of your shell's history.

    \b
    ql3 notify add ntfys://ntfy.example.org/my-topic
    ql3 notify add tgram://BOT_TOKEN/CHAT_ID --name phone
    """
    typed = sys.stdin.readline(8192).strip() if url == "-" else url
    added = session.call(channels.add, channels.AddChannel(url=typed, name=name))
    session.show(
        added, f"Saved the channel {added.name} ({added.service}). `ql3 notify test` tries it."
    )


@notify.command("list")
def list_channels(session: Session) -> None:
    """List channels. Their URLs are secrets, and are never shown."""
    found = session.call(channels.list_channels, Request())
    rows = (
        (each.name, each.service, f"{each.failures} failed tries" if each.failures else "ok")
        for each in found
    )
    session.show(
        found, lambda: display.table(("CHANNEL", "SERVICE", "STATE"), rows, "No channels.")
    )


@notify.command()
@click.argument("name", required=False)
def test(session: Session, name: str | None) -> None:
    """Send a test message to one channel, or to all."""
    found = session.call(channels.test, channels.TestChannels(name=name))
    rows = ((each.name, State("succeeded" if each.delivered else "failed")) for each in found)
    session.show(found, lambda: display.table((), rows))
    if not all(each.delivered for each in found):
        note(
            "The service did not accept it. Check the URL and the network; `ql3 notify add --name` replaces a URL."
        )
        sys.exit(1)


@notify.command()
@click.argument("name")
def remove(session: Session, name: str) -> None:
    """Remove a channel."""
    session.show(
        session.call(channels.remove, channels.RemoveChannel(name=name)), f"Removed {name}."
    )
