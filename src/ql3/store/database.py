"""What the store needs of a database. A dialect supplies this and nothing else.

Statements take `?` parameters, and a list is passed as JSON. They may use these macros:

    {keys}          a parameter of (Project, id) pairs, as the relation k(project_id, id)
    {texts}         a parameter of strings, as a subquery
    {numbers}       a parameter of integers, as a subquery
    {utf8 column}   a text column's raw bytes, which a damaged row may not hold as UTF-8
    {by index}      the index to use, where SQLite would guess wrong for want of statistics
    {join_keys table column index}    after {keys}: the rows t whose Project and column are a key, by a partial index
    {ilike}         LIKE, whatever the case of ASCII letters
    {for_share}, {for_update}, {skip_locked}    row locks on the table with the alias t

Writers take locks in one order: named locks for a mutation and for access; access rows; Task
heads by id; then anything else. A Task's head guards its Triggers, Runs, Skips and alerts.
"""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, ClassVar, TypeVar

import msgspec

from ql3.model.errors import Unavailable

Row = tuple[Any, ...]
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
    return msgspec.json.encode(value).decode()


class Database(ABC):
    """One connection, used by one thread at a time."""

    MACROS: ClassVar[Mapping[str, str]]
    BEGIN_READ: ClassVar[str]
    BEGIN_WRITE: ClassVar[str]
    ROW_LOCKS: ClassVar[bool]
    """Without them, a write transaction holds every row from its start."""

    @abstractmethod
    def now_ms(self) -> int: ...

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def execute(self, sql: str, *parameters: object) -> int:
        """Returns the number of rows changed."""

    @abstractmethod
    def insert_rows(
        self, table: str, names: str, rows: Sequence[Row], on_conflict: str = ""
    ) -> int:
        """Returns the number of rows written."""

    @abstractmethod
    def update_rows(self, table: str, names: str, keys: str, rows: Sequence[Row]) -> None:
        """Each row holds the new values for `names`, then the values of `keys`."""

    @abstractmethod
    def run_script(self, script: str) -> None: ...

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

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

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.query(sql, *parameters)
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
