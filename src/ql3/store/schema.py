"""Numbered migrations, and the deployment's few single facts.

A migration is a file `NNNN_name.sql` in each dialect's folder, and is run exactly as written. It
holds no BEGIN or COMMIT, and deletes no row of a table that it keeps.

Name it `NNNN_name.additive.sql` only if the release before it can go on reading and writing
afterwards, as it can beside a new table, a new index or a new column with a default.
"""

import os
from functools import cache
from typing import Literal, NamedTuple

from ql3.model.errors import Busy, Conflict, Unavailable
from ql3.store.database import Database

Fact = Literal[
    "schema",
    "oldest_reader",
    "entry_id",
    "history_from_ms",
    "relived_until_ms",
    "link_used",
    "sandbox_pending",
]
"""`schema` is the number of the last migration that ran. `oldest_reader` is that of the last one
that was not additive, which a release must know in order to use the database.
`relived_until_ms` is the latest time that was dealt with before the clock was set back.
`sandbox_pending` is 1 until the QingLong jobs of release 0.1.0 have entered the sandbox."""

_PRIVATE_VARIABLES = 12
_TASK_SEARCH = 29
"""These two migrations each need a step in Python."""


class Migration(NamedTuple):
    """One step of the schema. Its file has the same name for each dialect."""

    number: int
    name: str
    folder: str

    @property
    def additive(self) -> bool:
        """Tell whether releases that lack this migration still work after it."""
        return self.name.endswith(".additive.sql")

    def script(self, dialect: str) -> str:
        """Return its statements for one dialect."""
        with open(os.path.join(self.folder, dialect, self.name), encoding="utf-8") as file:
            return file.read()


def find_migrations(folder: str) -> list[Migration]:
    """Return the migrations in a folder, in order."""
    names = [name for name in os.listdir(os.path.join(folder, "sqlite")) if name.endswith(".sql")]
    return [
        Migration(number=number, name=name, folder=folder)
        for number, name in enumerate(sorted(names), start=1)
    ]


@cache
def migrations() -> list[Migration]:
    """Return this release's migrations.

    They are listed once, since a newer release may be installed over a running daemon's files.
    """
    return find_migrations(os.path.join(os.path.dirname(__file__), "migrations"))


def latest() -> int:
    """Return the newest schema that this release knows."""
    return len(migrations())


def version(db: Database) -> int:
    """Return the database's schema, which is 0 if it is empty."""
    return fact(db, "schema") if db.has_table("facts") else 0


def pending(db: Database) -> list[Migration]:
    """Return the migrations that the database lacks, and refuse one that is too new to use."""
    found = version(db)
    if found > latest() and (fact(db, "oldest_reader") or found) > latest():
        raise _too_new(found)
    return migrations()[found:]


def check(db: Database) -> None:
    """Raise SCHEMA_MISMATCH unless this release can use the database as it is."""
    if pending(db):
        raise Unavailable(
            "the database needs migrating; run `ql3 init` or `ql3 serve`", code="SCHEMA_MISMATCH"
        )


def check_not_newer(db: Database) -> None:
    """Refuse even an additive migration that this release lacks, before moving a whole database."""
    found = version(db)
    if found > latest():
        raise _too_new(found)


def _too_new(found: int) -> Unavailable:
    return Unavailable(
        "the database has schema {found}, and this ql3 knows up to {known}; upgrade ql3",
        code="SCHEMA_MISMATCH",
        found=found,
        known=latest(),
    )


def create(db: Database) -> None:
    """Give an empty database the schema, inside any write transaction."""
    _apply(db, migrations())


def migrate(db: Database) -> None:
    """Bring the schema up to date, inside the caller's `db.migration_transaction()`.

    It raises, and so changes nothing, if a table would end with fewer rows than it had.
    """
    missing = pending(db)
    if not missing:
        return
    with db.altering_tables():
        counts_before = _row_counts(db)
        _apply(db, missing)
        if missing[0].number <= _PRIVATE_VARIABLES <= latest():
            _sort_variables(db)
        if missing[0].number <= _TASK_SEARCH <= latest():
            _fill_search_texts(db)
        for table, count in _row_counts(db).items():
            lost = counts_before.get(table, 0) - count
            if lost > 0:
                raise Unavailable(
                    "the migration would lose {count:,} rows of {table}, so nothing was changed",
                    code="MIGRATION_FAILED",
                    count=lost,
                    table=table,
                )


def _apply(db: Database, missing: list[Migration]) -> None:
    """Run migrations up to the latest, and record the schema that they reach."""
    for migration in missing:
        try:
            db.run_script(migration.script(db.DIALECT))
        except Busy:
            raise
        except (Unavailable, Conflict) as error:
            raise Unavailable(
                "the migration {name} failed, so nothing was changed: {cause}",
                code="MIGRATION_FAILED",
                name=migration.name,
                cause=str(error.__cause__ or error).partition("\n")[0],
            ) from error
    breaking = [migration.number for migration in migrations() if not migration.additive]
    set_fact(db, "schema", latest())
    set_fact(db, "oldest_reader", max(breaking))


def _sort_variables(db: Database) -> None:
    """Index the Tasks' uses of Variables, and decide from that which Variables stay shared."""
    from ql3.store import variable_uses, variables  # The second imports this module.

    variable_uses.rebuild(db)
    variables.keep_shared(db)


def _fill_search_texts(db: Database) -> None:
    from ql3.store import search_texts  # Checking the schema should not load all of the model.

    search_texts.rebuild(db)


def _row_counts(db: Database) -> dict[str, int]:
    return {table: db.value(f'SELECT count(*) FROM "{table}"') for table in db.tables()}


def fact(db: Database, name: Fact) -> int:
    """Return a fact's value, which is 0 until it is set."""
    return db.value("SELECT value FROM facts WHERE name = $name", name=name) or 0


def set_fact(db: Database, name: Fact, value: int) -> None:
    """Set a fact's value."""
    db.execute(
        """
        INSERT INTO facts (name, value) VALUES ($name, $value)
        ON CONFLICT (name) DO UPDATE SET value = excluded.value
        """,
        name=name,
        value=value,
    )


def raise_fact(db: Database, name: Fact, value: int) -> None:
    """Set a fact's value, unless it is higher already."""
    db.execute(
        """
        INSERT INTO facts (name, value) VALUES ($name, $value)
        ON CONFLICT (name) DO UPDATE SET value = excluded.value WHERE facts.value < excluded.value
        """,
        name=name,
        value=value,
    )
