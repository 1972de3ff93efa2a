"""`ql3 init`, and what it and other commands say of an upgrade."""

import os
from contextlib import closing

import click

from ql3.cli import display, sharing
from ql3.cli.session import ServerCommand, Session, note
from ql3.deployment import settings
from ql3.deployment.folder import Deployment
from ql3.model import hints
from ql3.model.errors import Invalid
from ql3.operations.deployment import bootstrap
from ql3.operations.deployment.upgrades import unreviewed_variables
from ql3.store.connect import connect

_UNSAVED_FLAGS = ("root", "project", "credential_file")
"""These choose what one command works on, so `init` keeps them out of the settings file."""


@click.command(cls=ServerCommand)
@click.option(
    "--recover", is_flag=True, help="Write a new console credential for the oldest owner."
)
def init(session: Session, recover: bool) -> None:
    """Create a deployment, with its keys and its owner.

    The settings that you give go into its ql3.toml. On an existing one it only upgrades the
    database, after saving a copy. With --json it prints the `options` of a command file.
    """
    deployment = session.deployment
    if deployment.clustered:
        raise Invalid("a cluster is created with `ql3 cluster init`")
    given = {name: value for name, value in session.flags.items() if name not in _UNSAVED_FLAGS}
    settings_file = deployment.path(settings.FILE)
    had_settings = os.path.exists(settings_file)
    preparation = bootstrap.prepare(deployment, given)
    report_upgrade(deployment, preparation)
    if given and had_settings:
        note(f"{settings_file} exists and was left as it is; put {', '.join(given)} there.")
    if recover:
        _recover_console(session)
        summary = f"Wrote a new console credential for the deployment in {deployment.root}."
    elif preparation.created:
        summary = f"Created a deployment in {deployment.root}."
    else:
        summary = f"There is already a deployment in {deployment.root}."
    options = {
        "deploymentRoot": deployment.root,
        "databasePath": deployment.database,
        "profile": session.settings.profile,
        "ownerPepperKeyringDirectory": deployment.keyrings["pepper"],
        "credentialFilePath": deployment.credential_file,
    }
    session.show(options, hints.sentence("{summary} `ql3 serve` runs it.", summary=summary))


def _recover_console(session: Session) -> None:
    if "credential_file" in session.flags:
        raise Invalid(
            "--recover writes an owner's credential; for another user, see `ql3 credential issue`"
        )
    with closing(connect(session.deployment)) as db, db.transaction():
        bootstrap.issue_console_credential(db, session.deployment)


def report_upgraded_tasks(notes: list[str]) -> None:
    """Say what an upgrade did to the stored Tasks, and which of them need a look."""
    for sentence in notes:
        note(display.printable(sentence))


def report_upgrade(deployment: Deployment, preparation: bootstrap.Preparation) -> None:
    """Say what an upgrade did, and point to its copy for as long as that is kept."""
    upgrade = preparation.upgrade
    if upgrade:
        note(f"Upgraded the database from schema {upgrade.from_schema} to {upgrade.to_schema}.")
    report_upgraded_tasks(preparation.notes)
    if os.path.exists(deployment.upgrade_copy):
        note(
            f"A copy from before the upgrade is in {deployment.upgrade_copy}. It holds the "
            "secrets of that time, encrypted under the keys of that time. Delete it when all is "
            "well, and whenever you rotate a key."
        )
    sharing.report_unreviewed(unreviewed_variables(deployment))
