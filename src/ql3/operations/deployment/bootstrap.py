"""Creating a deployment, and getting back into one. Owning its folder is the only credential for these."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from ql3.deployment import private, settings
from ql3.deployment.folder import Deployment, credential_document
from ql3.model.access.credentials import Assurance
from ql3.model.access.roles import DEFAULT_PROJECT, Project, User
from ql3.model.access.tokens import Token
from ql3.model.fields import MAX_INTEGER
from ql3.model.units import HOUR
from ql3.store import access, logins, schema
from ql3.store.audit import record
from ql3.store.database import Database, encode
from ql3.store.dialects.sqlite import Sqlite
from ql3.store.keys import Keyring

OWNER = "owner"


def prepare(deployment: Deployment, saved: Mapping[str, str] | None = None) -> bool:
    """Create the deployment with these settings in its file, or migrate the one there. Tells whether it is new."""
    with _alone_in(deployment):
        if new := not deployment.exists():
            _create(deployment, {**(saved or {}), "profile": deployment.settings.profile})
        deployment.make_folders()
        private.check_file(deployment.database, "the database")
        with closing(Sqlite(deployment.database, deployment.wake)) as db:
            if schema.pending(db):
                with db.migration_transaction():
                    schema.migrate(db)
    return new


@contextmanager
def _alone_in(deployment: Deployment) -> Iterator[None]:
    os.makedirs(deployment.root, 0o700, exist_ok=True)
    # A fresh mount point or `mkdir` is ours to make private. A folder with other things in it is not.
    if set(os.listdir(deployment.root)) <= {"lost+found", settings.FILE}:
        os.chmod(deployment.root, 0o700)
    private.check_folder(deployment.root, deployment.root)
    folder = os.open(deployment.root, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _create(deployment: Deployment, saved: Mapping[str, str]) -> None:
    """The database gets its name last, so a deployment either exists whole or does not exist."""
    deployment.make_folders()
    draft = deployment.database + ".new"
    with suppress(FileNotFoundError):
        os.unlink(draft + "-wal")
    private.write(draft, b"")
    # A commit writes whole pages, so small ones spare a router's flash.
    page_size = 1024 if deployment.settings.profile == "edge" else 4096
    with closing(Sqlite(draft, deployment.wake, page_size=page_size)) as db, db.transaction():
        initialize(db, deployment)
        issue_console_credential(db, deployment)
    if not os.path.exists(deployment.path(settings.FILE)):
        private.write(
            deployment.path(settings.FILE),
            "".join(f"{name} = {encode(value)}\n" for name, value in saved.items()).encode(),
        )
    os.rename(draft, deployment.database)
    private.sync_folder(deployment.root)


def initialize(db: Database, deployment: Deployment) -> None:
    """Fill an empty database: the schema, the keys, the default Project and its owner."""
    schema.create(db)
    keyring, now_ms = Keyring(db, deployment), db.now_ms()
    keyring.rotate("pepper", now_ms)
    keyring.rotate("data", now_ms)
    access.save_project(db, Project(DEFAULT_PROJECT, "Default", False, 1))
    access.save_user(db, User(OWNER, True, now_ms))
    access.bind_role(db, DEFAULT_PROJECT, OWNER, "owner")
    record(db, "deployment.create", OWNER)


def issue_console_credential(db: Database, deployment: Deployment) -> None:
    """Write a new credential file for the oldest owner."""
    owner = access.owners(db, DEFAULT_PROJECT)[0]
    _, token = access.issue(
        db,
        Keyring(db, deployment),
        kind="console",
        name="console",
        user_id=owner,
        assurance=int(Assurance.STRONG),
        created_at_ms=db.now_ms(),
        expires_at_ms=MAX_INTEGER,
    )
    record(db, "credential.issue", owner)
    private.write(deployment.credential_file, credential_document(token))


def owner_link(db: Database, deployment: Deployment) -> Token:
    """A one-time sign-in for the oldest owner, in place of any earlier one."""
    owner, now_ms = access.owners(db, DEFAULT_PROJECT)[0], db.now_ms()
    record(db, "link.issue", owner)
    return logins.issue_link(db, Keyring(db, deployment), owner, now_ms, HOUR)
