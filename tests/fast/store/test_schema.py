"""Migrations, and the two dialects' schemas in step."""

import re
from contextlib import closing

import pytest
from support.world import World

from ql3.model.errors import Unavailable
from ql3.store import schema


def test_migrating_again_changes_nothing_and_a_newer_schema_is_refused(world):
    with world.db.transaction():
        schema.migrate(world.db)
    assert schema.version(world.db) == len(schema.migrations())

    schema.set_fact(world.db, "schema", len(schema.migrations()) + 1)
    for step in (schema.check, schema.migrate):
        with pytest.raises(Unavailable, match="upgrade ql3"):
            step(world.db)


def test_a_migration_that_fails_leaves_no_trace(world, tmp_path, monkeypatch):
    known = len(schema.migrations())
    for name in schema.migrations():
        (tmp_path / name).touch()
    (tmp_path / "9999.sql").write_text(
        "CREATE TABLE added (a INTEGER);\nCREATE TABLE facts (a INTEGER);\n"
    )
    monkeypatch.setattr(schema, "_MIGRATIONS", str(tmp_path))
    with pytest.raises(Unavailable, match="ql3 init"):
        schema.check(world.db)
    with pytest.raises(Unavailable, match="facts"), world.db.transaction():
        schema.migrate(world.db)
    assert (schema.version(world.db), world.db.has_table("added")) == (known, False)


def test_migrations_are_numbered_without_gaps():
    assert schema.migrations() == [
        f"{number:04}.sql" for number in range(1, len(schema.migrations()) + 1)
    ]


def sqlite_table(db, table):
    listed = db.query(
        'SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_info(?)', table
    )
    sql = db.value("SELECT sql FROM sqlite_master WHERE name = ?", table)
    serial = [name for name, *_, key in listed if key and "AUTOINCREMENT" in sql]
    indexes = [
        (
            tuple(name for (name,) in db.query("SELECT name FROM pragma_index_info(?)", index)),
            unique,
            partial,
        )
        for index, unique, partial in db.query(
            'SELECT name, "unique", partial FROM pragma_index_list(?)', table
        )
    ]
    references = 'SELECT "table", group_concat("from"), on_delete FROM pragma_foreign_key_list(?) GROUP BY id'
    return {
        "columns": [
            (
                name,
                "BIGINT" if name in serial else kind,
                bool(required or name in serial),
                default is not None,
            )
            for name, kind, required, default, _ in listed
        ],
        "indexes": sorted(indexes + [((name,), True, False) for name in serial]),
        "references": sorted(
            (to, names, on == "CASCADE") for to, names, on in db.query(references, table)
        ),
        "checks": len(re.findall(r"\bCHECK \(", sql)),
        "immutable": bool(
            db.value("SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?", table)
        ),
    }


def postgres_table(db, table):
    listed = db.query(
        "SELECT attnum, attname, upper(format_type(atttypid, NULL)), attnotnull, atthasdef FROM pg_attribute"
        " WHERE attrelid = ?::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        table,
    )
    names = {number: name for number, name, *_ in listed}
    indexes = "SELECT indkey::int2[], indisunique, indpred IS NOT NULL FROM pg_index WHERE indrelid = ?::regclass"
    constraints = db.query(
        "SELECT contype, confrelid::regclass::text, conkey, confdeltype FROM pg_constraint"
        " WHERE conrelid = ?::regclass",
        table,
    )
    return {
        "columns": [row[1:] for row in listed],
        "indexes": sorted(
            (tuple(map(names.get, key)), *rest) for key, *rest in db.query(indexes, table)
        ),
        "references": sorted(
            (to, ",".join(map(names.get, key)), on == "c")
            for kind, to, key, on in constraints
            if kind == "f"
        ),
        "checks": sum(kind == "c" for kind, *_ in constraints),
        "immutable": bool(
            db.value(
                "SELECT 1 FROM pg_trigger WHERE tgrelid = ?::regclass AND NOT tgisinternal", table
            )
        ),
    }


def test_both_dialects_have_the_same_columns_indexes_and_constraints(tmp_path, postgres_server):
    with (
        closing(World(tmp_path / "a")) as lite,
        closing(World(tmp_path / "b", postgres_server.new_database())) as full,
    ):
        ours = lite.db.query(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        )
        theirs = full.db.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert sorted(ours) == sorted(theirs) != []
        for (table,) in ours:
            assert sqlite_table(lite.db, table) == postgres_table(full.db, table), table
        collations = "SELECT DISTINCT collation_name FROM information_schema.columns"
        assert full.db.query(
            collations + " WHERE table_schema = 'public' AND data_type = 'text'"
        ) == [("C",)]


def test_constraints_hold_the_invariants_without_the_service(world):
    world.add("job", "* * * * *")
    for statement in (
        "UPDATE tasks SET revision = 2",
        "UPDATE tasks SET archived = TRUE",
        "UPDATE triggers SET revision = 2",
        "UPDATE triggers SET enabled = FALSE",
        "UPDATE bindings SET role = 'root'",
        "UPDATE credentials SET kind = 'token'",
        "DELETE FROM tasks",
        "INSERT INTO task_revisions SELECT project_id, task_id, 2, content, content_digest, 'unaudited', 0, 0"
        " FROM task_revisions",
    ):
        with pytest.raises(Unavailable, match="constraint"), world.db.transaction():
            world.db.execute(statement)
