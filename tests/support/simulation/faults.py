"""Ways to keep a daemon from writing to its database."""

import sqlite3
from contextlib import contextmanager
from itertools import count

import psycopg

from ql3.model.errors import Unavailable
from ql3.model.units import HOUR

_SQLITE_NAMES = {"disk_full": "SQLITE_FULL", "read_only": "SQLITE_READONLY"}
_POSTGRES_ERRORS = {
    "disk_full": psycopg.errors.DiskFull,
    "read_only": psycopg.errors.ReadOnlySqlTransaction,
}


def refuse_writes(db, current_fault):
    """Have each write fail with its driver's error while the disk is full or read-only."""

    def guarded(method, is_write):
        def call(first, *arguments, **keywords):
            fault = current_fault()
            if fault in _SQLITE_NAMES and is_write(first):
                raise Unavailable("the database failed") from _driver_error(db, fault)
            return method(first, *arguments, **keywords)

        return call

    db.run = guarded(db.run, lambda sql: sql.split()[0] in ("INSERT", "UPDATE", "DELETE"))
    db.insert_values = guarded(db.insert_values, lambda _: True)
    db.update_values = guarded(db.update_values, lambda _: True)


def _driver_error(db, fault):
    if db.DIALECT == "postgres":
        return _POSTGRES_ERRORS[fault]()
    error = sqlite3.OperationalError()
    error.sqlite_errorname = _SQLITE_NAMES[fault]
    return error


@contextmanager
def locked(world):
    """Hold real locks, on another connection, that let others read and not write."""
    db = world.connect(lock_timeout_ms=HOUR)
    with db.transaction():
        if db.ROW_LOCKS:
            db.execute(f"LOCK TABLE {', '.join(db.tables())} IN EXCLUSIVE MODE")
        yield
    db.close()


class Killed(BaseException):
    """The end of a daemon's process, which none of its handlers may see."""


def kill_at_commit(db, *, commits_before, committed):
    """Let some writes commit, and raise `Killed` just before or just after the next one does."""
    transaction = db.transaction
    commits = count()

    @contextmanager
    def fatal(*, write=True):
        with transaction(write=write):
            yield
            is_last = write and next(commits) == commits_before
            if is_last and not committed:
                raise Killed
        if is_last:
            raise Killed

    db.transaction = fatal
