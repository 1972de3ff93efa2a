"""The PostgreSQL dialect. Its server also supplies the clock, so every node reads the same time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from string import Formatter, Template
from typing import Any, ClassVar

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ql3.model.errors import Busy, Conflict, Invalid, Ql3Error, Unavailable
from ql3.store.database import Clause, Clock, Database, Result, Row, encode
from ql3.store.dialects.postgres_connection import Stalled, Tolerance, WatchedConnection
from ql3.store.dialects.postgres_pooler import check_session

_CONNECTION_DEFAULTS: dict[str, Any] = {
    "application_name": "ql3",
    "target_session_attrs": "read-write",
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "tcp_user_timeout": 15_000,
}
_SHORTEST_IDLE_MS = 3000
_SHORTEST_TOLERANCE = 15.0
_LOCK_WAITS_TOLERATED = 20
"""A statement may take as long as this many waits for a lock, which is ten minutes in a command."""
_BULK_INSERT_ROWS = 100
_TABLE_LOCK_TRIES = 120

_KEYS = """(
    SELECT pair ->> 0 AS project_id, pair ->> 1 AS id FROM jsonb_array_elements(${}::jsonb) pair
) k"""


def _lookup(join: str) -> str:
    """Spell `TABLE ALIAS ON CONDITION` as a join that searches once for each row before it.

    A burst changes a table faster than its statistics, so the planner may think it cheaper to read
    it whole. It cannot merge a lateral subquery with an OFFSET into a join of its own choosing.
    """
    table, _, condition = " ".join(join.split()).partition(" ON ")
    alias = table.split()[-1]
    return f"CROSS JOIN LATERAL (SELECT * FROM {table} WHERE {condition} OFFSET 0) {alias}"


class Postgres(Database):
    """A connection to a cluster's database. Between transactions it reconnects by itself."""

    DIALECT = "postgres"
    CLAUSES: ClassVar = {
        "in_list": Clause("= ANY(${})".format),
        "keys": Clause(_KEYS.format),
        "lookup": Clause(_lookup),
        "index": Clause(lambda name: ""),
        "bytes": Clause("convert_to({}, 'UTF8')".format),
        "position": "strpos",
        "for_share": "FOR SHARE OF t",
        "for_key_share": "FOR KEY SHARE OF t",
        "for_update": "FOR NO KEY UPDATE OF t",
        "skip_locked": "SKIP LOCKED",
        "try_shared": Clause("pg_try_advisory_xact_lock_shared(hashtextextended({}, 0))".format),
    }
    BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
    ROW_LOCKS = True

    def __init__(self, url: str, clock: Clock | None = None, lock_timeout_ms: int = 30_000) -> None:
        try:
            self._target: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:  # Its message would repeat the password.
            raise Invalid(
                "database_url must read like postgresql://USER:PASSWORD@HOST/DATABASE"
            ) from None
        self._clock = clock
        self._lock_timeout_ms = lock_timeout_ms
        self._in_transaction = False
        tolerated = _LOCK_WAITS_TOLERATED * lock_timeout_ms / 1000
        self._tolerance = Tolerance(max(_SHORTEST_TOLERANCE, tolerated))
        self._connect()

    def _connect(self) -> None:
        # A process that freezes inside a transaction must not keep its locks for much longer than
        # others wait for them.
        idle_ms = max(self._lock_timeout_ms, _SHORTEST_IDLE_MS)
        try:
            connection = WatchedConnection.connect(
                make_conninfo(**self._target),
                autocommit=True,
                client_encoding="UTF8",
                cursor_factory=psycopg.RawCursor,
                prepare_threshold=None,  # A plan that was made for empty tables would outlive them.
            )
            _check_encoding(connection)
            check_session(connection, self._target)
            connection.watch(self._target, self._tolerance)
            # JIT changes no plan. It spends 20 ms compiling a statement that then takes 2.
            connection.execute(
                f"""
                SET jit = off;
                SET lock_timeout = {self._lock_timeout_ms};
                SET idle_in_transaction_session_timeout = {idle_ms};
                """
            )
        except psycopg.Error as error:
            raise _translate(error) from error
        self._connection = connection
        self._listening = False

    # Statements

    def run(self, sql: str, parameters: Mapping[str, object]) -> Result:
        statement, parameter_names = _numbered(sql)
        key_lists = _key_lists(sql)
        values = [
            encode(parameters[name]) if name in key_lists else parameters[name]
            for name in parameter_names
        ]
        cursor = self._send(statement, values)
        description = cursor.description
        if description is None:
            return Result(names=(), rows=[], changed=cursor.rowcount)
        names = tuple([column.name for column in description])
        return Result(names=names, rows=cursor.fetchall(), changed=cursor.rowcount)

    def _send(self, statement: bytes, values: Sequence[object]) -> psycopg.Cursor[Row]:
        """Send a statement, on a new connection if need be. That never continues a transaction."""
        may_reconnect = not (self._in_transaction or self._tolerance.leaving)
        if may_reconnect and self._connection.closed:
            self._connect()
            may_reconnect = False
        try:
            return self._connection.execute(statement, values)
        except psycopg.Error as error:
            if isinstance(error, errors.ReadOnlySqlTransaction):
                self._connection.close()  # Another server has become the primary.
            # The server may have restarted since this connection was last used.
            was_dropped = self._connection.closed and not isinstance(error, Stalled)
            if may_reconnect and was_dropped and _is_safe_to_repeat(statement):
                return self._send(statement, values)
            raise _translate(error) from error

    def insert_values(
        self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str = ""
    ) -> int:
        names = ", ".join(columns)
        written = self.execute(
            f"""
            INSERT INTO {table} ({names})
            SELECT {names} FROM json_populate_recordset(NULL::{table}, $rows::json)
            {on_conflict}
            """,
            rows=_as_json(columns, rows),
        )
        if written >= _BULK_INSERT_ROWS:
            self._analyze_if_outgrown(table, written)
        return written

    def _analyze_if_outgrown(self, table: str, written: int) -> None:
        """Refresh a table's statistics if one insert wrote more rows than they count.

        Until autovacuum comes by, the planner would take a Project for a handful of rows, and
        search by it alone.
        """
        outgrown = self.value(
            "SELECT reltuples < $written FROM pg_class WHERE oid = $table::regclass",
            written=written,
            table=table,
        )
        if outgrown:
            self.execute(f"ANALYZE (SKIP_LOCKED) {table}")

    def update_values(
        self, table: str, columns: Sequence[str], key: Sequence[str], rows: Sequence[Row]
    ) -> None:
        changes = ", ".join(f"{name} = v.{name}" for name in columns)
        # Given a plain `=`, the planner may hash the rows and read the whole table against them.
        matches = " AND ".join(f"t.{name} = ANY(ARRAY[v.{name}])" for name in key)
        self.execute(
            f"""
            UPDATE {table} t SET {changes}
            FROM json_populate_recordset(NULL::{table}, $rows::json) v
            WHERE {matches}
            """,
            rows=_as_json([*columns, *key], rows),
        )

    def continue_serial(self, table: str, highest: int) -> None:
        """Have a table number its next row after `highest`, as it must after a copy into it."""
        self.execute(
            """
            SELECT setval(pg_get_serial_sequence($table::text, attname), $highest)
            FROM pg_attribute
            WHERE attrelid = $table::text::regclass AND attidentity <> '' AND NOT attisdropped
            """,
            table=table,
            highest=highest,
        )

    # Transactions

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        try:
            with super().transaction(write=write):
                self._in_transaction = True
                yield
        finally:
            self._in_transaction = False

    def lock(self, name: str) -> None:
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended($name, 0))", name=name)

    def try_lock(self, name: str) -> bool:
        sql = "SELECT pg_try_advisory_xact_lock(hashtextextended($name, 0))"
        return bool(self.value(sql, name=name))

    # Migrations

    @contextmanager
    def migration_transaction(self) -> Iterator[None]:
        # A migration takes as long as it takes, and so does the wait for another node's.
        with self.transaction(), self._tolerance.unlimited():
            self.execute(
                """
                SELECT set_config(name, '0', TRUE) FROM pg_settings
                WHERE name IN ('lock_timeout', 'statement_timeout', 'transaction_timeout')
                """
            )
            self.lock("schema")
            yield

    @contextmanager
    def altering_tables(self) -> Iterator[None]:
        if not any(self._try_to_lock_tables() for _ in range(_TABLE_LOCK_TRIES)):
            raise Busy("a long transaction keeps the migration from starting; end it and try again")
        yield

    def _try_to_lock_tables(self) -> bool:
        """Lock every table or none, and tell which.

        Serving nodes take their locks in other orders. Giving way within PostgreSQL's one second
        before it looks for deadlocks lets their transactions finish.
        """
        tables = ", ".join(f'"{table}"' for table in self.tables())
        self.execute("SAVEPOINT before_locks")
        self.execute("SET LOCAL lock_timeout = '500ms'")
        try:
            self.execute(f"LOCK TABLE {tables} IN ACCESS EXCLUSIVE MODE")
        except Busy:
            self.execute("ROLLBACK TO SAVEPOINT before_locks")
            return False
        self.execute("SET LOCAL lock_timeout = 0")
        return True

    def run_script(self, script: str) -> None:
        # Given no parameters, psycopg sends the text untouched, and the server splits it.
        self._send(script.encode(), values=())

    def tables(self) -> list[str]:
        return self.values(
            """
            SELECT tablename FROM pg_tables
            WHERE schemaname = current_schema() AND pg_has_role(tableowner, 'USAGE')
            ORDER BY tablename
            """
        )

    def has_table(self, name: str) -> bool:
        found = self.value(
            "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = $name",
            name=name,
        )
        return bool(found)

    # The clock and wake-ups

    def now_ms(self) -> int:
        if self._clock:
            return self._clock()
        return int(self.value("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint"))

    def wake_daemons(self) -> None:
        self.execute("NOTIFY ql3")

    def woken(self) -> bool:
        if not self._listening or self._connection.closed:
            self.execute("LISTEN ql3")
            self._listening = True
        try:
            return bool(list(self._connection.notifies(timeout=0)))
        except psycopg.Error as error:
            raise _translate(error) from error

    def fileno(self) -> int:
        return self._connection.fileno()

    def stop_waiting(self) -> None:
        self._tolerance.leaving = True

    def close(self) -> None:
        self._connection.close()


def _check_encoding(connection: WatchedConnection) -> None:
    """Refuse a database that could not store, or would miscount, some of what jobs print."""
    encoding = connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        name = connection.info.dbname
        connection.close()
        raise Invalid(
            "the database {name} has the encoding {encoding}, and ql3 needs UTF8; make one with "
            "`createdb -E UTF8 -T template0 --locale=C NEW`, copy any cluster into it with "
            "`pg_dump -E UTF8 {name} | psql NEW` while its nodes are stopped, and name it in "
            "database_url",
            name=name,
            encoding=encoding,
        )


@cache
def _numbered(sql: str) -> tuple[bytes, list[str]]:
    """Return a statement with PostgreSQL's numbered parameters, and their names in that order."""
    template = Template(sql.format_map(Postgres.CLAUSES))
    names = template.get_identifiers()
    numbers = {name: f"${number}" for number, name in enumerate(names, 1)}
    return template.substitute(numbers).encode(), names


@cache
def _key_lists(sql: str) -> set[str | None]:
    """Return the names of the parameters that are lists of keys. They are sent as JSON."""
    return {name for _, clause, name, _ in Formatter().parse(sql) if clause == "keys"}


def _is_safe_to_repeat(statement: bytes) -> bool:
    """Tell whether a statement changes nothing, so that it may be sent again after no answer."""
    return statement.lstrip().startswith((b"SELECT", b"BEGIN"))


def _as_json(columns: Sequence[str], rows: Sequence[Row]) -> str:
    return encode([dict(zip(columns, row, strict=True)) for row in rows])


def _translate(error: psycopg.Error) -> Ql3Error:
    if isinstance(error, Stalled):
        return Unavailable("the database stopped answering")
    if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
        return Busy("another transaction is holding those rows; try again")
    if isinstance(error, errors.UniqueViolation):
        return Conflict("someone else made that change first; look again and retry")
    cause, _, _ = (error.diag.message_primary or str(error)).partition("\n")
    return Unavailable("the database failed: {cause}", cause=cause)
