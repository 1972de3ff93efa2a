"""The one PostgreSQL server that all contenders use in turn. It commits with fsync."""

import atexit
import sys
from functools import cache
from pathlib import Path

import psycopg

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.postgres import Server, free_port


@cache
def _server():
    server = Server()
    atexit.register(server.destroy)
    return server.create().start(fsync="on", synchronous_commit="on")


def free_address():
    """Return an address on loopback where a node can listen."""
    return f"127.0.0.1:{free_port()}"


class Database:
    """A new database in byte order, which is the quickest for everyone.

    It replaces the previous one, so that nothing vacuums that during a measurement.
    """

    def __init__(self):
        with psycopg.connect(_server().url(), autocommit=True) as connection:
            connection.execute("DROP DATABASE IF EXISTS bench WITH (FORCE)")
            connection.execute(
                "CREATE DATABASE bench TEMPLATE template0 LOCALE_PROVIDER libc LOCALE 'C'"
            )
        self.url = _server().url("bench")
        self._connection = psycopg.connect(self.url, autocommit=True)

    def execute(self, sql, **parameters):
        """Run a statement, and return its cursor."""
        return self._connection.execute(sql, parameters)

    def value(self, sql, **parameters):
        """Return the single value of a query."""
        [(value,)] = self.execute(sql, **parameters)
        return value
