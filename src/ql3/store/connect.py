"""Opens a deployment's database."""

import os
from typing import TYPE_CHECKING

from ql3.deployment.folder import Deployment
from ql3.model.errors import Invalid, Unavailable
from ql3.store import database_file, schema
from ql3.store.database import Database
from ql3.store.dialects.sqlite import Sqlite

if TYPE_CHECKING:
    from ql3.store.dialects.postgres import Postgres

_ROOM_TO_OPEN = 64 << 10
"""SQLite's file of shared memory takes half of this. It reports a lack of room as an I/O error."""


def connect(deployment: Deployment, lock_timeout_ms: int = 30_000) -> Database:
    """Open a database that this release can use. It never creates or migrates one.

    `lock_timeout_ms` is how long to wait for another writer.
    """
    open_database = connect_cluster if deployment.clustered else connect_file
    db = open_database(deployment, lock_timeout_ms)
    try:
        schema.check(db)
    except BaseException:
        db.close()
        raise
    return db


def connect_file(
    deployment: Deployment, lock_timeout_ms: int = 30_000, *, exclusive: bool = False
) -> Sqlite:
    """Open a deployment's SQLite file, whatever its schema. Refuse a file that is not one."""
    deployment.require()
    database_file.check(deployment.database, lock_timeout_ms)
    try:
        return Sqlite(
            deployment.database,
            deployment.wake,
            lock_timeout_ms=lock_timeout_ms,
            exclusive=exclusive,
        )
    except Unavailable as error:
        sqlite_name = getattr(error.__cause__, "sqlite_errorname", "")
        is_write_error = sqlite_name.startswith(("SQLITE_IOERR", "SQLITE_FULL"))
        if is_write_error and _free_bytes(deployment.root) < _ROOM_TO_OPEN:
            raise Unavailable(
                "the database cannot be opened, because its disk is full; make room and try again",
                code="NO_ROOM",
            ) from error
        raise


def connect_cluster(deployment: Deployment, lock_timeout_ms: int = 30_000) -> "Postgres":
    """Open a cluster's database, whatever its schema."""
    settings = deployment.settings
    if not (settings.database_url and settings.cluster_key_file):
        raise Invalid(
            "a cluster needs database_url and cluster_key_file; "
            "set QL3_DATABASE_URL and QL3_CLUSTER_KEY_FILE"
        )
    try:
        from ql3.store.dialects.postgres import Postgres
    except ImportError:
        raise Invalid(
            'a cluster needs the extra "postgres"; in the checkout, run: pip install ".[postgres]"'
        ) from None
    return Postgres(settings.database_url, lock_timeout_ms=lock_timeout_ms)


def _free_bytes(path: str) -> int:
    """Return the room on a disk. `shutil` can tell too, but is too large for the daemon."""
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize
