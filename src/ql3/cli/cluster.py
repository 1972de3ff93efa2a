"""`ql3 cluster`."""

import os
import time
from collections.abc import Iterator
from contextlib import closing

import click
from msgspec.structs import replace

from ql3.cli import display, serving
from ql3.cli.display import State
from ql3.cli.session import Group, ServerCommand, Session
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.loop import this_node
from ql3.deployment.folder import Deployment
from ql3.model.tasks.definitions import Schemas
from ql3.operations.deployment import clusters
from ql3.operations.deployment.clusters import OwnerAccess
from ql3.operations.health import nodes
from ql3.operations.operation import Request
from ql3.store.connect import connect


@click.group(cls=Group)
def cluster() -> None:
    """Many nodes on one PostgreSQL.

    \b
    export QL3_DATABASE_URL=postgresql://ql3@db/ql3 QL3_CLUSTER_KEY_FILE=/etc/ql3/cluster.key
    ql3 cluster init
    ql3 serve --profile cluster
    QL3_SERVER=http://127.0.0.1:5700 QL3_TOKEN=… ql3 cluster nodes
    """


def _cluster(session: Session) -> Deployment:
    return Deployment(replace(session.settings, profile="cluster"))


def _entry_lines(entry: OwnerAccess) -> Iterator[str]:
    yield from display.facts(("Token", entry.token), ("Sign in", entry.link))
    yield f"\nBoth are for {entry.user_id}, and shown only now. The link works once, within the hour."


@cluster.command(cls=ServerCommand)
def init(session: Session) -> None:
    """Create the schema, the keys and the first owner. A key file that does not exist is made."""
    entry = clusters.create(_cluster(session))
    hint = f"Give each node a copy of {session.settings.cluster_key_file}, and run `ql3 serve --profile cluster`."
    session.show(entry, lambda: (*_entry_lines(entry), hint))


@cluster.command(cls=ServerCommand)
def recover(session: Session) -> None:
    """Print a new token and sign-in link for the oldest owner. It needs the database and the key."""
    entry = clusters.recover(_cluster(session))
    session.show(entry, lambda: _entry_lines(entry))


@cluster.command(cls=ServerCommand)
@click.argument("folder", type=click.Path(file_okay=False), required=False)
def adopt(session: Session, folder: str | None) -> None:
    """Move a stopped deployment into an empty cluster, with its history. By default it is the one in --root.

    Its credentials, tokens and passwords stay behind. Its scripts stay where they are: share that folder.
    """
    from ql3.deployment.settings import Settings

    settings = Settings.load({"root": folder or session.settings.root}, os.environ)
    source = Deployment(replace(settings, profile="standalone"))
    source.require()
    serving.claim(source)
    with closing(
        connect(source)
    ) as db:  # Collect the jobs that have ended since the daemon stopped.
        Dispatcher(db, source, Schemas(), this_node(source, session.now_ms), only=0).step()
    moved = clusters.adopt(source, _cluster(session))
    counts = (
        f"{count:,} {noun}{'s' * (count != 1)}"
        for count, noun in ((moved.revisions, "revision"), (moved.runs, "Run"))
    )
    said = f"Moved {' and '.join(counts)}. Every node needs {source.scripts} at that path."
    session.show(moved, lambda: (said, *(_entry_lines(moved.entry) if moved.entry else ())))


@cluster.command("nodes")
def list_nodes(session: Session) -> None:
    """List the nodes."""
    found = session.call(nodes.list_nodes, Request())
    rows = (
        (
            each.name,
            State("down" if not each.serving else "draining" if each.draining else "active"),
            *(
                f"{each.running}/{each.concurrency}",
                ",".join(each.labels),
                session.time(each.started_at_ms),
                each.url,
            ),
        )
        for each in found
    )
    session.show(
        found,
        lambda: display.table(
            ("NODE", "STATE", "JOBS", "LABELS", "STARTED", "URL"), rows, "No nodes."
        ),
    )


@cluster.command()
@click.argument("name", metavar="NODE")
@click.option("--wait", is_flag=True, help="Return when its last job has ended.")
@click.option("--undo", is_flag=True, help="Let it start jobs again.")
def drain(session: Session, name: str, wait: bool, undo: bool) -> None:
    """Have a node start no more jobs, so that it can be stopped. That lasts through its restarts, until --undo."""
    result = session.call(nodes.drain, nodes.Drain(name=name, draining=not undo))
    while (
        wait
        and not undo
        and any(
            each.name == name and each.running for each in session.call(nodes.list_nodes, Request())
        )
    ):
        time.sleep(0.5)
    session.show(result, f"{name} starts jobs again." if undo else f"{name} starts no more jobs.")


@cluster.command()
@click.argument("name", metavar="NODE")
def forget(session: Session, name: str) -> None:
    """Take a node that is gone for good off the list."""
    session.show(session.call(nodes.forget, nodes.NodeWrite(name=name)), f"Forgot {name}.")
