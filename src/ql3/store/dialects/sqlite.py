"""The SQLite dialect. One writer holds the whole database, so row locks are empty."""

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain
from typing import Any, BinaryIO, ClassVar

from ql3.deployment import wake
from ql3.model.errors import Busy, Conflict, Ql3Error, Unavailable
from ql3.model.messages import Message
from ql3.store.database import Clause, Clock, Database, Result, Row, encode, system_clock

sqlite3.register_converter("BOOLEAN", lambda stored: stored != b"0")

DEFAULT_PAGE_SIZE = 4096
_SMALLEST_CHECKPOINT_BYTES = 2 << 20
"""SQLite counts pages. With small ones it would write the same blocks of a device more often."""
_ROWS_IN_A_BATCH = 2000
_ROWS_IN_A_STATEMENT = 64
_MANY_ROWS = 300
"""It is more than the daemon writes at once, so that it keeps no large statement in memory."""

# For a type without an adapter, the driver searches for one each time that it binds a value.
sqlite3.register_adapter(type(None), lambda null: null)
sqlite3.register_adapter(bool, int)

_PRAGMAS = (
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = FULL",
    "PRAGMA foreign_keys = ON",
    "PRAGMA journal_size_limit = 8388608",
    # An old secret must not linger in a freed cell once its version is deleted.
    "PRAGMA secure_delete = FAST",
)

_KEYS = """(
    SELECT project.key AS project_id, member.value AS id
    FROM json_each(${}) project CROSS JOIN json_each(project.value) member
) k"""


class Sqlite(Database):
    """A connection to the database file of a deployment with one node."""

    DIALECT = "sqlite"
    CLAUSES: ClassVar = {
        "in_list": Clause("IN (SELECT value FROM json_each(${}))".format),
        "keys": Clause(_KEYS.format),
        # SQLite keeps the order of a CROSS JOIN.
        "lookup": Clause("CROSS JOIN {}".format),
        "index": Clause("INDEXED BY {}".format),
        "bytes": Clause("CAST({} AS BLOB)".format),
        "position": "instr",
        "for_share": "",
        "for_key_share": "",
        "for_update": "",
        "skip_locked": "",
        "try_shared": Clause(lambda name: "TRUE"),
    }
    BEGIN_READ = "BEGIN"
    BEGIN_WRITE = "BEGIN IMMEDIATE"
    ROW_LOCKS = False

    def __init__(
        self,
        path: str,
        wake_path: str,
        clock: Clock = system_clock,
        lock_timeout_ms: int = 30_000,
        page_size: int = DEFAULT_PAGE_SIZE,
        *,
        exclusive: bool = False,
    ) -> None:
        """`page_size` counts only for a new database.

        An `exclusive` connection shuts out all others. It needs no file of shared memory, and so
        it opens even on a full disk.
        """
        self._wake_path = wake_path
        self._wake: int | None = None
        self._clock = clock
        try:
            self._connection = sqlite3.connect(
                path,
                timeout=lock_timeout_ms / 1000,
                isolation_level=None,
                detect_types=sqlite3.PARSE_DECLTYPES,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise _translate(error) from error
        try:
            if exclusive:
                self.value("PRAGMA locking_mode = EXCLUSIVE")
            self.execute(f"PRAGMA page_size = {page_size}")
            for pragma in _PRAGMAS:
                self.value(pragma)
            self._space_checkpoints()
        except Ql3Error:
            self.close()
            raise

    def _space_checkpoints(self) -> None:
        pages = _SMALLEST_CHECKPOINT_BYTES // self.value("PRAGMA page_size")
        if pages > self.value("PRAGMA wal_autocheckpoint"):
            self.value(f"PRAGMA wal_autocheckpoint = {pages}")

    # Statements

    def run(self, sql: str, parameters: Mapping[str, object]) -> Result:
        bound = {
            name: _as_json(value) if isinstance(value, list) else value
            for name, value in parameters.items()
        }
        try:
            cursor = self._connection.execute(_with_clauses(sql), bound)
            rows = cursor.fetchall()
        except sqlite3.DatabaseError as error:
            raise _translate(error) from error
        return Result(names=_column_names(cursor), rows=rows, changed=cursor.rowcount)

    def insert_values(
        self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str = ""
    ) -> int:
        names = ", ".join(columns)
        one_row = f"({', '.join('?' for _ in columns)})"
        written = 0
        if len(rows) >= _MANY_ROWS:
            # A statement opens every index, and journals each page that it touches, only once.
            size = _ROWS_IN_A_STATEMENT
            end = len(rows) - len(rows) % size
            groups = [tuple(chain(*rows[start : start + size])) for start in range(0, end, size)]
            places = ", ".join([one_row] * size)
            sql = f"INSERT INTO {table} ({names}) VALUES {places} {on_conflict}"
            written = self._run_many(sql, groups)
            rows = rows[end:]
        sql = f"INSERT INTO {table} ({names}) VALUES {one_row} {on_conflict}"
        return written + self._run_many(sql, rows)

    def update_values(
        self, table: str, columns: Sequence[str], key: Sequence[str], rows: Sequence[Row]
    ) -> None:
        changes = ", ".join(f"{name} = ?" for name in columns)
        matches = " AND ".join(f"{name} = ?" for name in key)
        self._run_many(f"UPDATE {table} SET {changes} WHERE {matches}", rows)

    def _run_many(self, sql: str, rows: Sequence[Row]) -> int:
        try:
            return self._connection.executemany(sql, rows).rowcount
        except sqlite3.DatabaseError as error:
            raise _translate(error) from error

    def lock(self, name: str) -> None:
        """Do nothing, since a write transaction excludes all others already."""

    def try_lock(self, name: str) -> bool:
        """Succeed, for the same reason."""
        return True

    # Migrations

    @contextmanager
    def migration_transaction(self) -> Iterator[None]:
        # With foreign keys on, dropping a table in order to rebuild it deletes the rows that refer
        # to it. SQLite ignores this pragma inside a transaction.
        self.execute("PRAGMA foreign_keys = OFF")
        try:
            with self.transaction():
                yield
        finally:
            self.execute("PRAGMA foreign_keys = ON")

    @contextmanager
    def altering_tables(self) -> Iterator[None]:
        if self.value("PRAGMA foreign_keys"):
            raise RuntimeError("tables are altered only inside migration_transaction()")
        serials = self.serials()
        # Damage that was there before is for `verify` to report, and must not bar every upgrade.
        orphans_before = self._orphans()
        yield
        if new_orphans := self._orphans() - orphans_before:
            raise Unavailable(
                "the migration would break a foreign key of {table}, so nothing was changed",
                code="MIGRATION_FAILED",
                table=min(new_orphans),
            )
        for table, highest in serials.items():
            self._continue_serial(table, highest)

    def _orphans(self) -> Counter[str]:
        """Count, for each table, the rows that refer to a missing row."""
        return Counter(row["table"] for row in self.rows("PRAGMA foreign_key_check"))

    def _continue_serial(self, table: str, highest: int) -> None:
        """Keep a rebuilt table from giving out the numbers of its deleted rows again."""
        self.execute(
            "UPDATE sqlite_sequence SET seq = $highest WHERE name = $table AND seq < $highest",
            table=table,
            highest=highest,
        )

    def run_script(self, script: str) -> None:
        # executescript() would commit the transaction that makes a migration atomic.
        self._connection.set_authorizer(_refuse_transaction_control)
        try:
            for statement in _statements(script):
                self._connection.execute(statement).fetchall()
        except sqlite3.DatabaseError as error:
            raise _translate(error) from error
        finally:
            self._connection.set_authorizer(None)

    def tables(self) -> list[str]:
        return self.values(
            """
            SELECT name FROM sqlite_master
            WHERE type = 'table' AND name NOT GLOB 'sqlite_*'
            ORDER BY name
            """
        )

    # The clock and wake-ups

    def now_ms(self) -> int:
        return self._clock()

    @contextmanager
    def as_of(self, ms: int) -> Iterator[None]:
        """Have the clock show no less than this."""
        clock = self._clock
        self._clock = lambda: max(ms, clock())
        try:
            yield
        finally:
            self._clock = clock

    def foreign_commits(self) -> int:
        """Return a number that changes whenever another connection has committed."""
        return int(self.value("PRAGMA data_version"))

    def wake_daemons(self) -> None:
        wake.ring(self._wake_path)

    def woken(self) -> bool:
        return wake.drain(self.fileno())

    def fileno(self) -> int:
        if self._wake is None:
            self._wake = wake.listen(self._wake_path)
        return self._wake

    # Copying the whole database

    def size(self) -> int:
        """Return the bytes that a snapshot would take."""
        return int(self.value("PRAGMA page_count") * self.value("PRAGMA page_size"))

    def snapshot(self, path: str) -> None:
        """Copy one consistent state of the database, while others go on writing."""
        try:
            with closing(sqlite3.connect(path)) as copy:
                self._connection.backup(copy)
        except sqlite3.DatabaseError as error:
            raise _translate(error) from error

    def nameless_snapshot(self, folder: str) -> BinaryIO:
        """Return an open snapshot, made in an empty private folder, that no crash leaves behind.

        Its file loses its name before it gets any content.
        """
        path = f"{folder}/snapshot"
        with ExitStack() as on_failure:
            file = on_failure.enter_context(open(path, "x+b"))
            try:
                with closing(sqlite3.connect(path)) as copy:
                    # SQLite refuses to start a journal for a file that has no name.
                    copy.execute("PRAGMA journal_mode = OFF")
                    copy.execute("PRAGMA synchronous = OFF")
                    os.unlink(path)
                    self._connection.backup(copy)
            except sqlite3.DatabaseError as error:
                raise _translate(error) from error
            on_failure.pop_all()
        return file

    def batches(self, sql: str) -> Iterator[Result]:
        """Yield a statement's rows a batch at a time, so that any number of them fit in memory."""
        try:
            cursor = self._connection.execute(sql)
            while rows := cursor.fetchmany(_ROWS_IN_A_BATCH):
                yield Result(names=_column_names(cursor), rows=rows, changed=0)
        except sqlite3.DatabaseError as error:
            raise _translate(error) from error

    def serials(self) -> dict[str, int]:
        """Return, for each table that numbers its rows, the highest number ever given out."""
        rows = self.rows("SELECT name, seq FROM sqlite_sequence")
        return {row["name"]: row["seq"] for row in rows}

    def parents(self, table: str) -> set[str]:
        """Return the other tables that a table's foreign keys refer to."""
        names = self.values('SELECT "table" FROM pragma_foreign_key_list($table)', table=table)
        return set(names) - {table}

    # Upkeep

    def rest(self) -> None:
        self.execute("PRAGMA shrink_memory")

    def file_problems(self) -> list[str]:
        problems = [line for line in self.values("PRAGMA quick_check(20)") if line != "ok"]
        for table in sorted(self._orphans()):
            problems.append(Message("a row of {table} refers to one that is missing", table=table))
        return problems

    def close(self) -> None:
        self._connection.close()
        if self._wake is not None:
            os.close(self._wake)
            self._wake = None


@cache
def _with_clauses(sql: str) -> str:
    return sql.format_map(Sqlite.CLAUSES)


def _as_json(values: list[Any]) -> str:
    """Encode a list. Keys are grouped by Project, which spares SQLite from parsing each pair."""
    if not (values and isinstance(values[0], tuple)):
        return encode(values)
    ids_by_project = defaultdict(list)
    for project_id, own_id in values:
        ids_by_project[project_id].append(own_id)
    return encode(ids_by_project)


def _column_names(cursor: sqlite3.Cursor) -> tuple[str, ...]:
    return tuple([column[0] for column in cursor.description or ()])


def _statements(script: str) -> Iterator[str]:
    """Yield a script's statements. SQLite itself says which semicolons end one."""
    start = 0
    for end, character in enumerate(script, start=1):
        if character == ";" and sqlite3.complete_statement(script[start:end]):
            yield script[start:end]
            start = end
    yield script[start:]


def _refuse_transaction_control(action: int, *details: str | None) -> int:
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK


def _translate(error: sqlite3.Error) -> Ql3Error:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return Busy("another process is holding the database; try again")
    if name in ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
        return Conflict("someone else made that change first; look again and retry")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return Unavailable(
            "the database is damaged: {cause}; restore a backup into a new folder with "
            "`ql3 restore ARCHIVE --root NEW_FOLDER`",
            code="DATABASE_DAMAGED",
            cause=str(error),
        )
    return Unavailable("the database failed: {cause}", cause=str(error))
