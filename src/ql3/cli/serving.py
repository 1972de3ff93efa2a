"""`ql3 serve` and `ql3 login`."""

import fcntl
import os
import sys
from contextlib import closing

import click

from ql3.cli.session import Command, ServerCommand, Session
from ql3.deployment.folder import MOVED, Deployment
from ql3.model.errors import Conflict, Invalid
from ql3.model.units import DAY, HOUR
from ql3.operations.deployment import bootstrap, clusters
from ql3.qinglong.v2 import runtime
from ql3.runner import children
from ql3.store import schema
from ql3.store.connect import connect


@click.command(cls=ServerCommand)
def serve(session: Session) -> None:
    """Run the daemon, creating the deployment if need be.

    Jobs outlive it: after a restart it finds them again. Each option is also a QL3_* variable and a key of ql3.toml.
    """
    from ql3.deployment import listening

    deployment, settings = session.deployment, session.settings
    settings.timezone = session.zone_name
    if deployment.clustered:
        clusters.prepare_node(deployment)
    elif settings.database_url:
        raise Invalid(
            f"database_url is set, but the profile is {settings.profile}; add --profile cluster"
        )
    elif os.path.exists(moved := deployment.path(MOVED)):
        raise Conflict(
            f"this deployment has moved to a cluster, and both would fire; to go back, delete {moved}"
        )
    else:
        bootstrap.prepare(deployment)
    held = [claim(deployment)]
    runtime.install(deployment)
    if listener := listening.bind(settings):
        held.append(listener.detach())
        with closing(connect(deployment)) as db, db.transaction():
            # A cluster's link comes from `cluster init`, and a node that starts must not replace it.
            link = (
                None
                if deployment.clustered or schema.fact(db, "link_used")
                else bootstrap.owner_link(db, deployment)
            )
        if link:
            click.echo(
                f"Sign in within the hour: {listening.link(settings.public_url, link.text())}",
                err=True,
            )
    for descriptor in held:
        os.set_inheritable(descriptor, True)
    environment = settings.for_child() | {"QL3_HELD": " ".join(map(str, held))}
    os.execve(sys.executable, children.arguments("ql3.daemon"), environment)


def claim(deployment: Deployment) -> int:
    """The daemon lock, which holds for as long as the descriptor is open."""
    lock = os.open(deployment.daemon_lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Conflict(f"another daemon serves {deployment.spool} already; stop it first") from None
    return lock


@click.command(cls=Command)
@click.argument("user_id", metavar="[USER]", required=False)
def login(session: Session, user_id: str | None) -> None:
    """Print a one-time link that signs you in to the panel.

    With USER it is an invitation for that user, and lasts three days rather than an hour.
    """
    from ql3.operations.access import accounts

    issued = session.call(
        accounts.issue_link,
        accounts.IssueLink(user_id=user_id, lifetime_ms=3 * DAY if user_id else HOUR),
    )
    session.show(issued, str(issued.url))
