"""Creating a deployment, and getting back into one.

Owning its folder is the only credential that these need.
"""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from ql3.deployment import private, scratch, settings
from ql3.deployment.folder import LOST_AND_FOUND, Deployment, credential_document, remove_database
from ql3.model.access.credentials import Assurance
from ql3.model.access.roles import DEFAULT_PROJECT, Project, User
from ql3.model.access.tokens import Token
from ql3.model.fields import MAX_INTEGER, Record
from ql3.model.messages import Message
from ql3.model.units import HOUR
from ql3.operations.deployment import moves, upgrades
from ql3.store import access, audit, credential_records, logins, schema
from ql3.store.connect import connect_file
from ql3.store.database import Database, encode
from ql3.store.dialects.sqlite import DEFAULT_PAGE_SIZE, Sqlite
from ql3.store.keys import Keyring

OWNER = "owner"
_EDGE_PAGE_SIZE = 512
"""A commit writes whole pages, so small ones spare a router's flash."""


class Preparation(Record, kw_only=True):
    """What it took to make a deployment ready."""

    created: bool
    upgrade: upgrades.Upgrade | None
    notes: list[str]
    """What people should know of the Tasks that an upgrade found."""


def prepare(deployment: Deployment, saved: Mapping[str, str] | None = None) -> Preparation:
    """Create the deployment with the settings `saved` in its file, or upgrade the one there."""
    scratch.sweep(deployment.root)
    _make_root(deployment.root)
    with _locked(deployment.root):
        created = not deployment.exists()
        if created:
            deployment.check_unused()
            _create(deployment, {**(saved or {}), "profile": deployment.settings.profile})
        _check_database_and_keys(deployment)
        deployment.make_folders()
        upgrade = upgrades.upgrade(deployment)
        notes = moves.settle(deployment)
        return Preparation(created=created, upgrade=upgrade, notes=notes)


def _check_database_and_keys(deployment: Deployment) -> None:
    """Refuse a deployment that has lost its database or an active key, before any change to it."""
    with closing(connect_file(deployment)) as db:
        private.check_file(deployment.database, Message("the database"))
        schema.pending(db)  # A schema that is too new may keep its keys in another way.
        keyring = Keyring(db, deployment)
        keyring.material(keyring.active("pepper"))
        keyring.material(keyring.active("data"))


def _make_root(root: str) -> None:
    os.makedirs(root, 0o700, exist_ok=True)
    # A fresh mount point or `mkdir` is ours to make private. A folder with other things is not.
    if set(os.listdir(root)) <= {LOST_AND_FOUND, settings.FILE}:
        os.chmod(root, 0o700)
    private.check_folder(root, root)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Wait for any other process that prepares this folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _create(deployment: Deployment, saved: Mapping[str, str]) -> None:
    """Create a deployment. The database gets its name last, so it exists whole or not at all."""
    deployment.make_folders()
    draft = deployment.database_draft
    remove_database(draft)
    private.write(draft, b"")
    page_size = _EDGE_PAGE_SIZE if deployment.settings.profile == "edge" else DEFAULT_PAGE_SIZE
    with closing(Sqlite(draft, deployment.wake, page_size=page_size)) as db, db.transaction():
        initialize(db, deployment)
        issue_console_credential(db, deployment)
    settings_file = deployment.path(settings.FILE)
    if not os.path.exists(settings_file):
        lines = [f"{name} = {encode(value)}\n" for name, value in saved.items()]
        private.write(settings_file, "".join(lines).encode())
    os.rename(draft, deployment.database)
    private.sync_folder(deployment.root)


def initialize(db: Database, deployment: Deployment) -> None:
    """Give an empty database the schema and its first rows."""
    schema.create(db)
    populate(db, deployment)


def populate(db: Database, deployment: Deployment) -> None:
    """Add the keys, the default Project and its owner to a database that has only the schema."""
    now_ms = db.now_ms()
    keyring = Keyring(db, deployment)
    keyring.rotate("pepper", now_ms)
    keyring.rotate("data", now_ms)
    project = Project(project_id=DEFAULT_PROJECT, name="Default", archived=False, version=1)
    access.save_project(db, project)
    access.save_user(db, User(user_id=OWNER, enabled=True, created_at_ms=now_ms))
    access.bind_role(db, project_id=DEFAULT_PROJECT, user_id=OWNER, role="owner")
    audit.record(db, "deployment.create", OWNER)


def oldest_owner(db: Database) -> str:
    """Return the user on whose behalf whoever holds the folder or the cluster's key acts."""
    return access.owners(db, DEFAULT_PROJECT)[0]


def issue_console_credential(db: Database, deployment: Deployment) -> None:
    """Write a new credential file for the oldest owner."""
    owner = oldest_owner(db)
    _, token = credential_records.issue(
        db,
        Keyring(db, deployment),
        kind="console",
        name="console",
        user_id=owner,
        assurance=int(Assurance.STRONG),
        created_at_ms=db.now_ms(),
        expires_at_ms=MAX_INTEGER,
    )
    audit.record(db, "credential.issue", owner)
    private.write(deployment.credential_file, credential_document(token.text()))


def owner_link(db: Database, deployment: Deployment) -> Token:
    """Issue a one-time sign-in for the oldest owner, in place of any earlier one."""
    owner = oldest_owner(db)
    audit.record(db, "link.issue", owner)
    return logins.issue_link(db, Keyring(db, deployment), owner, db.now_ms(), HOUR)
