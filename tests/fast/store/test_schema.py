"""The two dialects' schemas are in step, and hold the invariants by themselves."""

import re
from contextlib import closing

import pytest
from support.world import World

from ql3.model.errors import Unavailable


def sqlite_table(db, table):
    """Describe a table in the terms that `postgres_table` uses."""
    sql = db.value("SELECT sql FROM sqlite_master WHERE name = $table", table=table)
    columns = []
    indexes = sqlite_indexes(db, table)
    for column in db.rows("SELECT * FROM pragma_table_info($table)", table=table):
        name = column["name"]
        if column["pk"] and "AUTOINCREMENT" in sql:
            columns.append((name, "BIGINT", True, False))
            indexes.append(((name,), True, False))
        else:
            has_default = column["dflt_value"] is not None
            columns.append((name, column["type"], bool(column["notnull"]), has_default))
    references = db.rows(
        """
        SELECT "table" AS parent, group_concat("from") AS names, on_delete = 'CASCADE' AS cascades
        FROM pragma_foreign_key_list($table)
        GROUP BY id
        """,
        table=table,
    )
    guard = db.value(
        "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $table", table=table
    )
    return {
        "columns": columns,
        "indexes": sorted(indexes, key=str),
        "references": sorted(tuple(reference.values()) for reference in references),
        "checks": len(re.findall(r"\bCHECK \(", sql)),
        "immutable": bool(guard),
    }


def sqlite_indexes(db, table):
    indexes = []
    for index in db.rows("SELECT * FROM pragma_index_list($table)", table=table):
        names = db.values("SELECT name FROM pragma_index_info($index)", index=index["name"])
        indexes.append((tuple(names), bool(index["unique"]), bool(index["partial"])))
    return indexes


def postgres_table(db, table):
    """Describe a table's columns, indexes, foreign keys, checks and guard."""
    columns = db.rows(
        """
        SELECT attnum, attname, upper(format_type(atttypid, NULL)) AS type, attnotnull, atthasdef
        FROM pg_attribute
        WHERE attrelid = $table::regclass AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum
        """,
        table=table,
    )
    name_of = {column.pop("attnum"): column["attname"] for column in columns}.get
    index_rows = db.rows(
        """
        SELECT indkey::int2[] AS columns, indisunique, indpred IS NOT NULL AS partial
        FROM pg_index
        WHERE indrelid = $table::regclass
        """,
        table=table,
    )
    indexes = [
        (tuple(map(name_of, index["columns"])), index["indisunique"], index["partial"])
        for index in index_rows
    ]
    foreign_keys = db.rows(
        """
        SELECT confrelid::regclass::text AS parent, conkey, confdeltype = 'c' AS cascades
        FROM pg_constraint
        WHERE conrelid = $table::regclass AND contype = 'f'
        """,
        table=table,
    )
    checks = db.value(
        "SELECT count(*) FROM pg_constraint WHERE conrelid = $table::regclass AND contype = 'c'",
        table=table,
    )
    guard = db.value(
        "SELECT 1 FROM pg_trigger WHERE tgrelid = $table::regclass AND NOT tgisinternal",
        table=table,
    )
    return {
        "columns": [tuple(column.values()) for column in columns],
        "indexes": sorted(indexes, key=str),
        "references": sorted(
            (key["parent"], ",".join(map(name_of, key["conkey"])), key["cascades"])
            for key in foreign_keys
        ),
        "checks": checks,
        "immutable": bool(guard),
    }


def test_both_dialects_have_the_same_columns_indexes_and_constraints(tmp_path, postgres_server):
    with (
        closing(World(tmp_path / "a")) as sqlite,
        closing(World(tmp_path / "b", postgres_server.new_database())) as postgres,
    ):
        assert sqlite.db.tables() == postgres.db.tables() != []
        for table in sqlite.db.tables():
            assert sqlite_table(sqlite.db, table) == postgres_table(postgres.db, table), table
        collations = postgres.db.values(
            """
            SELECT DISTINCT collation_name FROM information_schema.columns
            WHERE table_schema = 'public' AND data_type = 'text'
            """
        )
        assert collations == ["C"]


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
        """
        INSERT INTO task_revisions (project_id, task_id, revision, content, content_digest,
            mutation_id, occurred_at_ms, effective_at_ms)
        SELECT project_id, task_id, 2, content, content_digest, 'unaudited', 0, 0
        FROM task_revisions
        """,
    ):
        with pytest.raises(Unavailable, match="constraint"), world.db.transaction():
            world.db.execute(statement)
