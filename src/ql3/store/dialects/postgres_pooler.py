"""Refuses a connection pooler that lends a session for only one transaction at a time.

Behind one, wake-ups are lost, and the timeouts that ql3 sets apply to somebody else. A pooler does
not tell its mode, so the test is whether a notification arrives.
"""

import os
from collections.abc import Mapping
from typing import Any

from psycopg.conninfo import make_conninfo

from ql3.model.errors import Invalid
from ql3.store.dialects.postgres_connection import WatchedConnection

_SECONDS_TO_ARRIVE = 1.0


def check_session(connection: WatchedConnection, target: Mapping[str, Any]) -> None:
    """Close and refuse a new connection, unless it has a session of the server to itself."""
    if _is_direct(connection) or _hears_notifications(connection, target):
        return
    connection.close()
    raise Invalid(
        "database_url leads to a connection pooler in transaction or statement mode, which loses "
        "ql3's wake-ups and timeouts; name PostgreSQL's own host and port, or a pool in session "
        "mode (pool_mode = session in PgBouncer)"
    )


def _is_direct(connection: WatchedConnection) -> bool:
    """Tell whether the process that greeted us runs our statements. A pooler makes up an id."""
    ((pid,),) = connection.execute("SELECT pg_backend_pid()")
    return bool(pid == connection.info.backend_pid)


def _hears_notifications(connection: WatchedConnection, target: Mapping[str, Any]) -> bool:
    """Tell whether a connection, while it is idle, gets what a second connection sends to it."""
    channel = f"ql3_probe_{os.urandom(8).hex()}"
    connection.execute(f"LISTEN {channel}")
    with WatchedConnection.connect(make_conninfo(**target), autocommit=True) as second:
        second.execute(f"NOTIFY {channel}")
    heard = list(connection.notifies(timeout=_SECONDS_TO_ARRIVE, stop_after=1))
    # A server that was only slow sends the notification ahead of this answer.
    connection.execute(f"UNLISTEN {channel}")
    heard += connection.notifies(timeout=0)
    return bool(heard)
