"""What the store needs of a database. A dialect supplies this and nothing else.

A statement is written once, whole, for both databases. `$name` is a parameter. A name in braces
is one of the few clauses that the dialects spell differently:

    {in_list:ids}       after a column: it equals one of the values in the list `$ids`
    {keys:tasks}        the list `$tasks` of (Project, id) pairs, as the table k(project_id, id)
    {lookup: tasks t ON ...}    a join that searches an index once for each row before it
    {index:name}        after a table: the index to use, where SQLite would guess wrong
    {bytes:column}      a text column's raw bytes, which a damaged row may not hold as UTF-8
    {ilike}             LIKE, whatever the case of ASCII letters
    {for_share}, {for_update}, {skip_locked}    row locks on the table with the alias t

Writers take locks in one order: named locks for a mutation and for access; access rows; Task
heads by id; then anything else. A Task's head guards its Triggers, Runs, Skips and alerts.
"""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from ql3.model.errors import Unavailable
from ql3.model.json_text import to_json

Row = tuple[Any, ...]
NamedRow = dict[str, Any]
"""A row's values, by the names of its columns."""
Key = tuple[str, str]
Clock = Callable[[], int]
S = TypeVar("S", bound=msgspec.Struct)

_PLAIN_MACROS = {
    "join_keys": "CROSS JOIN {0} t INDEXED BY {words[1]} ON t.project_id = k.project_id AND t.{words[0]} = k.id"
}


def system_clock() -> int:
    return time.time_ns() // 1_000_000


@cache
def columns(shape: type[msgspec.Struct], alias: str = "") -> str:
    """A struct's fields as a select list: columns and fields share their names."""
    return ", ".join(f"{alias}.{name}".lstrip(".") for name in shape.__struct_fields__)


def build(shape: type[S], row: Row) -> S:
    return shape(**dict(zip(shape.__struct_fields__, row, strict=False)))


def encode(value: object) -> str:
    return to_json(value).decode()


def from_row(shape: type[S], row: NamedRow) -> S:
    """Build a record from the columns of a row that are named like its fields."""
    return shape(**{name: row[name] for name in shape.__struct_fields__})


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
    MACROS: ClassVar[Mapping[str, str]]
    CLAUSES: ClassVar[Mapping[str, str | Clause]]
    BEGIN_READ: ClassVar[str]
    BEGIN_WRITE: ClassVar[str]
    ROW_LOCKS: ClassVar[bool]
    """Without them, a write transaction holds every row from its start."""

    @abstractmethod
    def now_ms(self) -> int: ...

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def run(self, sql: str, parameters: Mapping[str, object]) -> Result:
        """Run one statement."""

    @abstractmethod
    def old_execute(self, sql: str, *parameters: object) -> int: ...

    def execute(self, sql: str, /, *old: object, **parameters: object) -> int:
        """Run a statement, and return the number of rows that it changed."""
        if old or not (parameters or re.search(r"\{\w+:", sql)):
            return self.old_execute(sql, *old)
        return self.run(sql, parameters).changed

    def rows(self, sql: str, /, **parameters: object) -> list[NamedRow]:
        """Return a statement's rows, each by the names of its columns."""
        result = self.run(sql, parameters)
        return [dict(zip(result.names, row, strict=True)) for row in result.rows]

    def records(self, shape: type[S], sql: str, /, **parameters: object) -> list[S]:
        """Return a statement's rows as records, whose fields are named like its columns."""
        result = self.run(sql, parameters)
        return [shape(**dict(zip(result.names, row, strict=True))) for row in result.rows]

    def record(self, shape: type[S], sql: str, /, **parameters: object) -> S | None:
        """Return a statement's first row as a record, or None."""
        found = self.records(shape, sql, **parameters)
        return found[0] if found else None

    def values(self, sql: str, /, **parameters: object) -> list[Any]:
        """Return the values of a statement that selects one column."""
        return [value for (value,) in self.run(sql, parameters).rows]

    def update(
        self, table: str, records: Sequence[object], *, columns: Sequence[str], key: Sequence[str]
    ) -> None:
        """Copy these attributes of each record into the row that its key attributes name."""
        values_of = attrgetter(*columns, *key)
        self.update_rows(table, ", ".join(columns), ", ".join(key), [*map(values_of, records)])

    @abstractmethod
    def insert_rows(
        self, table: str, names: str, rows: Sequence[Row], on_conflict: str = ""
    ) -> int:
        """Returns the number of rows written."""

    @abstractmethod
    def update_rows(self, table: str, names: str, keys: str, rows: Sequence[Row]) -> None:
        """Each row holds the new values for `names`, then the values of `keys`."""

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

    @abstractmethod
    def lock(self, name: str) -> None:
        """Exclude, until this transaction ends, all others that lock the same name."""

    @abstractmethod
    def wake_daemons(self) -> None: ...

    @abstractmethod
    def woken(self) -> bool:
        """Whether a wake-up came since the last call. The first call starts listening."""

    @abstractmethod
    def fileno(self) -> int:
        """A descriptor that turns readable on the next wake-up."""

    @abstractmethod
    def close(self) -> None: ...

    def rest(self) -> None:  # noqa: B027
        """Give back the memory that a burst of work took."""

    def file_problems(self) -> list[str]:
        """What the database finds wrong with its own storage."""
        return []

    @classmethod
    @cache
    def expand(cls, sql: str) -> str:
        macros = {**_PLAIN_MACROS, **cls.MACROS}
        return re.sub(
            r"\{(\w+) ?([\w.]*) ?(.*?)\}",
            lambda m: macros[m[1]].format(m[2], m[3], words=m[3].split()),
            sql,
        )

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        self.execute(self.BEGIN_WRITE if write else self.BEGIN_READ)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(Unavailable):  # The failure may have ended the transaction already.
                self.execute("ROLLBACK")
            raise

    def value(self, sql: str, /, *old: object, **parameters: object) -> Any:
        """Return the first value of a statement's first row, or None."""
        rows = (
            self.query(sql, *old)
            if old or not (parameters or re.search(r"\{\w+:", sql))
            else self.run(sql, parameters).rows
        )
        return rows[0][0] if rows else None

    def select(self, shape: type[S], rest: str, *parameters: object) -> list[S]:
        """Structs from the table with the alias t. `rest` is the statement from FROM on."""
        return [
            build(shape, row)
            for row in self.query(f"SELECT {columns(shape, 't')} {rest}", *parameters)
        ]

    def first(self, shape: type[S], rest: str, *parameters: object) -> S | None:
        return next(iter(self.select(shape, rest, *parameters)), None)

    def insert(self, table: str, records: Sequence[msgspec.Struct], on_conflict: str = "") -> int:
        if not records:
            return 0
        rows = [msgspec.structs.astuple(record) for record in records]
        return self.insert_rows(table, columns(type(records[0])), rows, on_conflict)

    def upsert(self, table: str, keys: str, records: Sequence[msgspec.Struct]) -> None:
        if records:
            names = [name for name in records[0].__struct_fields__ if name not in keys.split(", ")]
            changes = ", ".join(f"{name} = excluded.{name}" for name in names)
            self.insert(table, records, f"ON CONFLICT ({keys}) DO UPDATE SET {changes}")


def bind(parameters: Sequence[object]) -> list[object]:
    return [encode(value) if isinstance(value, list) else value for value in parameters]
