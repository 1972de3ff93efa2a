"""`ql3 serve` and `ql3 login`."""

import os
import sys
from contextlib import closing

import click

from ql3.cli import sharing
from ql3.cli.deployment import report_upgrade, report_upgraded_tasks
from ql3.cli.session import Command, ServerCommand, Session
from ql3.deployment import daemon_lock
from ql3.deployment.folder import MOVED, Deployment
from ql3.model.errors import Conflict, Invalid
from ql3.model.units import DAY, HOUR
from ql3.operations.deployment import bootstrap, upgrades
from ql3.qinglong.v2 import runtime
from ql3.runner import children
from ql3.store import schema
from ql3.store.connect import connect


@click.command(cls=ServerCommand)
def serve(session: Session) -> None:
    """Run the daemon, creating or upgrading the deployment if need be.

    Jobs outlive it: after a restart it finds them again. Each option is also a QL3_* variable and
    a key of ql3.toml.
    """
    from ql3.deployment import listening

    deployment = session.deployment
    settings = session.settings
    settings.timezone = session.zone_name
    _prepare(deployment)
    held = [daemon_lock.acquire(deployment)]
    runtime.install(deployment)
    listener = listening.bind(settings)
    if listener:
        held.append(listener.detach())
        # A cluster's link comes from `cluster init`, and a node that starts must not replace it.
        if not deployment.clustered:
            _offer_first_link(deployment)
    for descriptor in held:
        os.set_inheritable(descriptor, True)
    environment = settings.for_daemon() | {"QL3_HELD": " ".join(map(str, held))}
    os.execve(sys.executable, children.arguments("ql3.daemon"), environment)


def _prepare(deployment: Deployment) -> None:
    """Make the database ready to be served."""
    from ql3.daemon import disk_space

    if deployment.clustered:
        from ql3.operations.deployment import clusters

        report_upgraded_tasks(clusters.prepare_node(deployment))
        sharing.report_unreviewed(upgrades.unreviewed_variables(deployment))
        return
    if deployment.settings.database_url:
        raise Invalid(
            "database_url is set, but the profile is {profile}; add --profile cluster",
            profile=deployment.settings.profile,
        )
    if os.path.exists(deployment.path(MOVED)):
        raise Conflict(
            "this deployment has moved to a cluster, and both would fire; "
            "to go back, delete {path}",
            path=deployment.path(MOVED),
        )
    disk_space.make_room_to_start(deployment)
    report_upgrade(deployment, bootstrap.prepare(deployment))


def _offer_first_link(deployment: Deployment) -> None:
    """Print a link that signs the owner in, unless somebody has used one before."""
    from ql3.deployment import listening

    with closing(connect(deployment)) as db, db.transaction():
        if schema.fact(db, "link_used"):
            return
        token = bootstrap.owner_link(db, deployment)
    link = listening.link(deployment.settings.public_url, token.text())
    click.echo(f"Sign in within the hour: {link}", err=True)


@click.command(cls=Command)
@click.argument("user_id", metavar="[USER]", required=False)
def login(session: Session, user_id: str | None) -> None:
    """Print a one-time link that signs you in to the panel.

    With USER it is an invitation for that user, and lasts three days rather than an hour.
    """
    from ql3.operations.access import accounts

    request = accounts.IssueLink(user_id=user_id, lifetime_ms=3 * DAY if user_id else HOUR)
    issued = session.call(accounts.issue_link, request)
    session.show(issued, str(issued.url))
