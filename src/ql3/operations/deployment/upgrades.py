"""Upgrading a SQLite deployment in place: with no daemon, with enough room, and after a copy."""

import os
import shutil
from contextlib import closing

from ql3.deployment import daemon_lock, private, scratch
from ql3.deployment.folder import Deployment, remove_database
from ql3.model.errors import Conflict, Unavailable
from ql3.model.fields import Record
from ql3.model.units import format_size
from ql3.store import schema, variables
from ql3.store.connect import connect, connect_file

_ROOM_IN_DATABASES = 3
"""The copy takes as much room as the database. A migration that rebuilds every table takes that
much twice more: in the write-ahead log, and then in the database's own file."""


class Upgrade(Record, kw_only=True):
    """What an upgrade did."""

    from_schema: int
    to_schema: int
    copy_path: str


def upgrade(deployment: Deployment) -> Upgrade | None:
    """Save a copy of the database and migrate it, or return None if it needs no migration."""
    with closing(connect_file(deployment)) as db:
        if not schema.pending(db):
            return None
        lock = daemon_lock.try_acquire(deployment)
        if lock is None:
            raise Conflict(
                "the database needs upgrading, and a daemon still serves {path}; "
                "stop it first, which stops no job, and try again",
                path=deployment.root,
            )
        try:
            # Under the write lock, the copy is exactly the state that the migration starts from.
            with db.migration_transaction():
                if not schema.pending(db):  # Another process was quicker.
                    return None
                from_schema = schema.version(db)
                _save_copy(deployment)
                schema.migrate(db)
        finally:
            os.close(lock)
    return Upgrade(
        from_schema=from_schema, to_schema=schema.latest(), copy_path=deployment.upgrade_copy
    )


def unreviewed_variables(deployment: Deployment) -> dict[str, list[str]]:
    """Return, by Project, the Variables that an upgrade left shared and nobody has marked since."""
    with closing(connect(deployment)) as db:
        return variables.unreviewed(db)


def _save_copy(deployment: Deployment) -> None:
    """Save a private copy in place of any earlier one. It gets its name only once it is whole."""
    draft = f"{deployment.upgrade_copy}.new"
    remove_database(draft)  # An upgrade that was killed may have left it.
    # SQLite copies nothing through a connection that is in a write transaction.
    with scratch.unwinding_on_signals(), closing(connect_file(deployment)) as reader:
        _check_room(deployment, needed=_ROOM_IN_DATABASES * reader.size())
        remove_database(deployment.upgrade_copy)
        try:
            private.write(draft, b"")
            reader.snapshot(draft)
            os.rename(draft, deployment.upgrade_copy)
        finally:
            remove_database(draft)
    private.sync_folder(deployment.root)


def _check_room(deployment: Deployment, needed: int) -> None:
    free = shutil.disk_usage(deployment.root).free
    if os.path.exists(deployment.upgrade_copy):
        free += os.path.getsize(deployment.upgrade_copy)
    if free < needed:
        raise Unavailable(
            "upgrading the database needs {needed} free in {path}, and there is {free}; "
            "nothing was changed, so make room and try again",
            code="NO_ROOM",
            needed=format_size(needed),
            path=deployment.root,
            free=format_size(free),
        )
