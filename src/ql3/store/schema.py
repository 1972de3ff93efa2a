"""Numbered migrations, and the deployment's few single facts."""

import os
from typing import Literal

from ql3.model.errors import Unavailable
from ql3.store.database import Database

Fact = Literal["schema", "entry_id", "history_from_ms", "link_used"]

_MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")


def migrations() -> list[str]:
    return sorted(os.listdir(_MIGRATIONS))


def version(db: Database) -> int:
    found = fact(db, "schema") if db.has_table("facts") else 0
    if found > (known := len(migrations())):
        raise Unavailable(
            f"the database has schema {found}, and this ql3 knows up to {known}; upgrade ql3",
            "SCHEMA_MISMATCH",
        )
    return found


def check(db: Database) -> None:
    if version(db) < len(migrations()):
        raise Unavailable(
            "the database needs migrating; run `ql3 init` or `ql3 serve`", "SCHEMA_MISMATCH"
        )


def migrate(db: Database) -> None:
    """Bring the schema up to date, inside the caller's transaction. Concurrent callers take turns."""
    db.lock("schema")
    for number, name in list(enumerate(migrations(), 1))[version(db) :]:
        with open(os.path.join(_MIGRATIONS, name), encoding="utf-8") as script:
            db.run_script(script.read())
        set_fact(db, "schema", number)


def fact(db: Database, name: Fact) -> int:
    return db.value("SELECT value FROM facts WHERE name = ?", name) or 0


def set_fact(db: Database, name: Fact, value: int) -> None:
    db.execute(
        "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        name,
        value,
    )
