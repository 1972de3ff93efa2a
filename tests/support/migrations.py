"""A made-up next release with one more migration, and ways to compare databases."""

import re
import shutil
from pathlib import Path

from ql3.store import schema

_SQLITE_SCHEMA = "SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL"
_POSTGRES_SCHEMA = """
    SELECT table_name || '.' || column_name AS name,
        concat_ws(' ', data_type, collation_name, is_nullable, column_default, identity_generation,
            rank() OVER (PARTITION BY table_name ORDER BY ordinal_position)) AS sql
    FROM information_schema.columns WHERE table_schema = 'public'
    UNION ALL
    SELECT 'index ' || indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION ALL
    SELECT 'constraint ' || conname, pg_get_constraintdef(oid, TRUE)
    FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION ALL
    SELECT 'trigger ' || tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL
    SELECT 'function ' || proname, prosrc FROM pg_proc WHERE pronamespace = 'public'::regnamespace
"""


class NextRelease:
    """This release's migrations and one more, in a folder of their own."""

    def __init__(self, folder, script, *, additive=False):
        self.folder = Path(folder) / "next-release"
        self.schema = schema.latest() + 1
        shutil.copytree(Path(schema.__file__).with_name("migrations"), self.folder)
        self._name = f"{self.schema:04}_next{'.additive' if additive else ''}.sql"
        self.rewrite(script)
        (self.folder / "sitecustomize.py").write_text(
            "from ql3.store import schema\n"
            f"schema.migrations = lambda: schema.find_migrations({str(self.folder)!r})\n"
        )

    @property
    def environment(self):
        """Return the variables that make a process of ql3 this release."""
        return {"PYTHONPATH": str(self.folder)}

    def rewrite(self, script):
        """Replace the new migration's statements."""
        for dialect in ("sqlite", "postgres"):
            (self.folder / dialect / self._name).write_text(script)

    def install(self, monkeypatch):
        """Make this process the next release."""
        monkeypatch.setattr(schema, "migrations", lambda: schema.find_migrations(self.folder))


def migrate(db):
    """Bring a database up to date."""
    with db.migration_transaction():
        schema.migrate(db)


def schema_of(db):
    """Return the definition of everything in a database, by name, without white space."""
    sql = _SQLITE_SCHEMA if db.DIALECT == "sqlite" else _POSTGRES_SCHEMA
    return {row["name"]: re.sub(r"\s+", " ", row["sql"]) for row in db.rows(sql)}


def rows_of(db):
    """Return every row of every table."""
    return {table: sorted(db.rows(f"SELECT * FROM {table}"), key=repr) for table in db.tables()}


def state_of(db):
    """Return all that a migration could change."""
    return schema_of(db), rows_of(db)


def rebuild_script(db, table):
    """Return the statements that write a table anew, in the way that is usual for its database."""
    if db.DIALECT == "postgres":
        return f"""
            ALTER TABLE {table} ADD COLUMN rewritten FLOAT DEFAULT random();
            ALTER TABLE {table} DROP COLUMN rewritten;
        """
    create, *indexes = db.values(
        """
        SELECT sql FROM sqlite_master
        WHERE tbl_name = $table AND sql IS NOT NULL
        ORDER BY type <> 'table'
        """,
        table=table,
    )
    _, _, definition = create.partition("(")
    return f"""
        CREATE TABLE rebuilt ({definition};
        INSERT INTO rebuilt SELECT * FROM {table};
        DROP TABLE {table};
        ALTER TABLE rebuilt RENAME TO {table};
        {";".join(indexes)};
    """
