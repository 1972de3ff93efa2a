"""`ql3 cluster`."""

import os
import time
from collections.abc import Iterator
from contextlib import closing

import click
from msgspec.structs import replace

from ql3.cli import display
from ql3.cli.deployment import report_upgrade
from ql3.cli.display import State, counted
from ql3.cli.session import Group, ServerCommand, Session
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.node import this_node
from ql3.deployment import daemon_lock
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model import hints
from ql3.model.tasks.definitions import Schemas
from ql3.operations.deployment import clusters
from ql3.operations.deployment.clusters import OwnerAccess
from ql3.operations.health import nodes
from ql3.operations.operation import Request
from ql3.store.connect import connect

_DRAIN_POLL_SECONDS = 0.5


@click.group(cls=Group)
def cluster() -> None:
    """Many nodes on one PostgreSQL.

    \b
    export QL3_DATABASE_URL=postgresql://ql3@db/ql3 QL3_CLUSTER_KEY_FILE=/etc/ql3/cluster.key
    ql3 cluster init
    ql3 serve --profile cluster
    QL3_SERVER=http://127.0.0.1:5700 QL3_TOKEN=… ql3 cluster nodes
    """


def _as_cluster(session: Session) -> Deployment:
    return Deployment(replace(session.settings, profile="cluster"))


def _access_lines(access: OwnerAccess) -> Iterator[str]:
    yield from display.facts(("Token", access.token), ("Sign in", access.link))
    yield (
        f"\nBoth are for {access.user_id}, and shown only now. "
        "The link works once, within the hour."
    )


@cluster.command(cls=ServerCommand)
def init(session: Session) -> None:
    """Create the schema, the keys and the first owner. A key file that does not exist is made."""
    access = clusters.create(_as_cluster(session))
    key_file = session.settings.cluster_key_file
    hint = hints.sentence(
        "Give each node a copy of {path}, and run `ql3 serve --profile cluster`.", path=key_file
    )
    session.show(access, lambda: [*_access_lines(access), hint])


@cluster.command(cls=ServerCommand)
def recover(session: Session) -> None:
    """Print a new token and sign-in link for the oldest owner.

    It needs the database and the key.
    """
    access = clusters.recover(_as_cluster(session))
    session.show(access, lambda: _access_lines(access))


@cluster.command(cls=ServerCommand)
@click.argument("folder", type=click.Path(file_okay=False), required=False)
@click.option(
    "--node",
    metavar="LABEL",
    help="The name or label of the node that its Tasks belong on, or any.",
)
def adopt(session: Session, folder: str | None, node: str | None) -> None:
    """Move a stopped deployment into an empty cluster, with its history.

    By default it is the one in --root. One from an older release is upgraded first. Its
    credentials, tokens and passwords stay behind. Its scripts stay where they are: share that
    folder.
    """
    settings = Settings.load({"root": folder or session.settings.root}, os.environ)
    source = Deployment(replace(settings, profile="standalone"))
    report_upgrade(source, clusters.prepare_source(source))
    daemon_lock.acquire(source)
    _collect_ended_jobs(source, session.now_ms)
    moved = clusters.adopt(source, _as_cluster(session), node=node)
    lines = [
        f"Moved {counted(moved.revisions, 'revision')} and {counted(moved.runs, 'Run')}. "
        f"Share {source.scripts} with every node, and name it in their setting `scripts`."
    ]
    if moved.bound:
        lines.append(
            f"Bound {counted(moved.bound, 'Task')} to the node with the name or label {node}. "
            "Add `node` to any manifest that declares them, or its next apply unbinds them."
        )
    if moved.former_name:
        lines.append(
            f"Its notices called it {moved.former_name}. Give every node that as its setting "
            "`name`, or a webhook's receiver cannot pair a recovery with its problem."
        )
    if moved.entry:
        lines += _access_lines(moved.entry)
    session.show(moved, lambda: lines)


def _collect_ended_jobs(deployment: Deployment, now_ms: int) -> None:
    """Record the results of the jobs that have ended since the daemon stopped, and start none."""
    with closing(connect(deployment)) as db:
        Dispatcher(db, deployment, Schemas(), this_node(deployment, now_ms), only=0).step()


@cluster.command("nodes")
def list_nodes(session: Session) -> None:
    """List the nodes."""
    listed = session.call(nodes.list_nodes, Request())
    headings = ("NODE", "STATE", "JOBS", "LABELS", "STARTED", "URL")
    rows = (
        (
            node.name,
            _node_state(serving=node.serving, draining=node.draining),
            f"{node.running}/{node.concurrency}",
            ",".join(node.labels),
            session.time(node.started_at_ms),
            node.url,
        )
        for node in listed
    )
    session.show(listed, lambda: display.table(headings, rows, "No nodes."))


def _node_state(*, serving: bool, draining: bool) -> State:
    if not serving:
        return State("down")
    return State("draining" if draining else "active")


@cluster.command()
@click.argument("name", metavar="NODE")
@click.option("--wait", is_flag=True, help="Return when its last job has ended.")
@click.option("--undo", is_flag=True, help="Let it start jobs again.")
def drain(session: Session, name: str, wait: bool, undo: bool) -> None:
    """Have a node start no more jobs, so that it can be stopped.

    That lasts through its restarts, until --undo.
    """
    result = session.call(nodes.drain, nodes.Drain(name=name, draining=not undo))
    if undo:
        session.show(result, f"{name} starts jobs again.")
        return
    while wait and _has_running_jobs(session, name):
        time.sleep(_DRAIN_POLL_SECONDS)
    session.show(result, f"{name} starts no more jobs.")


def _has_running_jobs(session: Session, name: str) -> bool:
    listed = session.call(nodes.list_nodes, Request())
    return any(node.name == name and node.running for node in listed)


@cluster.command()
@click.argument("name", metavar="NODE")
def forget(session: Session, name: str) -> None:
    """Take a node that is gone for good off the list, and give up its Runs as lost.

    Their Tasks may start again at once, so make sure that its jobs are gone.
    """
    session.show(session.call(nodes.forget, nodes.NodeWrite(name=name)), f"Forgot {name}.")
