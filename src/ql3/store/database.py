"""What the store needs of a database. A dialect supplies this and nothing else.

A statement is written once, whole, for both databases. `$name` is a parameter. A name in braces
is one of the few clauses that the dialects spell differently:

    {in_list:ids}       after a column: it equals one of the values in the list `$ids`
    {keys:tasks}        the list `$tasks` of (Project, id) pairs, as the table k(project_id, id)
    {lookup: tasks t ON ...}    a join that searches an index once for each row before it
    {index:name}        after a table: the index to use, where SQLite would guess wrong
    {bytes:column}      a text column's raw bytes, which a damaged row may not hold as UTF-8
    {position}(text, part)      where a part begins in a text, from 1, or 0 if it is not there
    {for_share}, {for_update}, {skip_locked}    row locks on the table with the alias t
    {for_key_share}     a lock on the same that only keeps its rows from being deleted
    {try_shared:name}   a condition: share the named lock, unless another has it or waits for it

Writers take locks in one order: named locks for a mutation and for access; access rows; Task
heads by id; then anything else. A Task's head guards its Triggers, Runs, Skips and alerts.
The named lock that guards a Project's locks comes last for whoever waits for it. A claim only
tries it, and waits for nothing while it has it. The named lock of a Project's Blackouts comes
before Task heads, and the daemon only tries to share it.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from itertools import starmap
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from ql3.model.errors import Unavailable
from ql3.model.json_text import to_json

Row = tuple[Any, ...]
"""A row's values, in the order of its columns."""
NamedRow = dict[str, Any]
"""A row's values, by the names of its columns."""
Key = tuple[str, str]
"""A Project's id, and the id of something in it."""
Clock = Callable[[], int]
S = TypeVar("S", bound=msgspec.Struct)


def system_clock() -> int:
    """Return this machine's time, in milliseconds since 1970."""
    return time.time_ns() // 1_000_000


@cache
def columns(shape: type[msgspec.Struct], alias: str = "") -> str:
    """Return a record's fields as a select list, since columns and fields share their names."""
    prefix = f"{alias}." if alias else ""
    return ", ".join(prefix + name for name in shape.__struct_fields__)


def encode(value: object) -> str:
    """Return a value as JSON text."""
    return to_json(value).decode()


def from_row(shape: type[S], row: NamedRow) -> S:
    """Build a record from the columns of a row that are named like its fields."""
    fields = shape.__struct_fields__
    if shape.__match_args__ == fields:  # By position is several times faster than by name.
        return shape(*map(row.__getitem__, fields))
    return shape(**{name: row[name] for name in fields})


class Result(NamedTuple):
    """What a statement returned."""

    names: tuple[str, ...]
    rows: list[Row]
    changed: int


class Clause:
    """Fills in a name in braces, given the text after its colon."""

    def __init__(self, spell: Callable[[str], str]) -> None:
        self._spell = spell

    def __format__(self, argument: str) -> str:
        return self._spell(argument)


class Database(ABC):
    """One connection, used by one thread at a time."""

    DIALECT: ClassVar[str]
    """The name of its folder of migrations."""
    CLAUSES: ClassVar[Mapping[str, str | Clause]]
    BEGIN_READ: ClassVar[str]
    BEGIN_WRITE: ClassVar[str]
    ROW_LOCKS: ClassVar[bool]
    """Without them, a write transaction holds every row from its start."""

    # Statements

    @abstractmethod
    def run(self, sql: str, parameters: Mapping[str, object]) -> Result:
        """Run one statement."""

    def execute(self, sql: str, /, **parameters: object) -> int:
        """Run a statement, and return the number of rows that it changed."""
        return self.run(sql, parameters).changed

    def rows(self, sql: str, /, **parameters: object) -> list[NamedRow]:
        """Return a statement's rows, each by the names of its columns."""
        names, rows, _ = self.run(sql, parameters)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def records(self, shape: type[S], sql: str, /, **parameters: object) -> list[S]:
        """Return a statement's rows as records, whose fields are named like its columns."""
        names, rows, _ = self.run(sql, parameters)
        if names == shape.__match_args__:  # By position is several times faster than by name.
            return list(starmap(shape, rows))
        return [shape(**dict(zip(names, row, strict=True))) for row in rows]

    def record(self, shape: type[S], sql: str, /, **parameters: object) -> S | None:
        """Return a statement's first row as a record, or None."""
        found = self.records(shape, sql, **parameters)
        return found[0] if found else None

    def values(self, sql: str, /, **parameters: object) -> list[Any]:
        """Return the values of a statement that selects one column."""
        return [value for (value,) in self.run(sql, parameters).rows]

    def value(self, sql: str, /, **parameters: object) -> Any:
        """Return the first value of a statement's first row, or None."""
        rows = self.run(sql, parameters).rows
        return rows[0][0] if rows else None

    # Many rows at once

    def insert(self, table: str, records: Sequence[msgspec.Struct], on_conflict: str = "") -> int:
        """Insert records of one type, and return the number of rows written.

        `on_conflict` is a whole ON CONFLICT clause.
        """
        if not records:
            return 0
        rows = list(map(msgspec.structs.astuple, records))
        return self.insert_values(table, records[0].__struct_fields__, rows, on_conflict)

    def upsert(self, table: str, keys: str, records: Sequence[msgspec.Struct]) -> None:
        """Insert records, or overwrite the rows that match them in the columns `keys`."""
        if records:
            self.insert(table, records, _overwrite_clause(records[0].__struct_fields__, keys))

    def update(
        self, table: str, records: Sequence[object], *, columns: Sequence[str], key: Sequence[str]
    ) -> None:
        """Copy these attributes of each record into the row that its key attributes name."""
        if records:
            rows = list(map(attrgetter(*columns, *key), records))
            self.update_values(table, columns, key, rows)

    @abstractmethod
    def insert_values(
        self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str = ""
    ) -> int:
        """Insert rows that hold values for `columns`, and return the number written."""

    @abstractmethod
    def update_values(
        self, table: str, columns: Sequence[str], key: Sequence[str], rows: Sequence[Row]
    ) -> None:
        """Update from rows that hold the new values for `columns`, then the values of `key`."""

    # Transactions

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Commit the block's statements together, or none of them if it raises."""
        self.execute(self.BEGIN_WRITE if write else self.BEGIN_READ)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(Unavailable):  # The failure may have ended the transaction already.
                self.execute("ROLLBACK")
            raise

    @abstractmethod
    def lock(self, name: str) -> None:
        """Exclude, until this transaction ends, all others that lock the same name."""

    @abstractmethod
    def try_lock(self, name: str) -> bool:
        """Take the same lock unless another has it, and tell whether that worked."""

    # Migrations

    @abstractmethod
    def migration_transaction(self) -> AbstractContextManager[None]:
        """Begin a write transaction that may migrate. Concurrent callers take turns."""

    @abstractmethod
    def altering_tables(self) -> AbstractContextManager[None]:
        """Keep other writers out of every table, and keep foreign keys and serial numbers whole.

        Use it inside `migration_transaction`.
        """

    @abstractmethod
    def run_script(self, script: str) -> None:
        """Run a file of statements exactly as written, inside the caller's transaction."""

    @abstractmethod
    def tables(self) -> list[str]:
        """Return, in order, the names of the tables that a migration could change."""

    def has_table(self, name: str) -> bool:
        """Tell whether a table exists."""
        return name in self.tables()

    # The clock and wake-ups

    @abstractmethod
    def now_ms(self) -> int:
        """Return the time that every process of the deployment goes by."""

    @abstractmethod
    def wake_daemons(self) -> None:
        """Have every daemon look for work."""

    @abstractmethod
    def woken(self) -> bool:
        """Tell whether a wake-up came since the last call. The first call starts listening."""

    @abstractmethod
    def fileno(self) -> int:
        """Return a descriptor that turns readable on the next wake-up."""

    # Upkeep

    def stop_waiting(self) -> None:  # noqa: B027
        """Wait no longer for a server that is silent. A signal handler may call this."""

    def rest(self) -> None:  # noqa: B027
        """Give back the memory that a burst of work took."""

    def file_problems(self) -> list[str]:
        """Return what the database finds wrong with its own storage."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""


@cache
def _overwrite_clause(fields: tuple[str, ...], keys: str) -> str:
    """Return the ON CONFLICT clause that overwrites every column but the comma-separated `keys`."""
    key_names = keys.split(", ")
    changes = ", ".join(f"{name} = excluded.{name}" for name in fields if name not in key_names)
    return f"ON CONFLICT ({keys}) DO UPDATE SET {changes}"
