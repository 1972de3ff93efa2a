"""A migration runs as written, and either keeps every row or changes nothing."""

import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.migrations import NextRelease, migrate, rebuild_script, rows_of, state_of
from support.world import World

from ql3.deployment import daemon_lock
from ql3.model.errors import Conflict, Unavailable
from ql3.operations.deployment import upgrades
from ql3.operations.runs import runs
from ql3.store import schema
from ql3.store.dialects.sqlite import Sqlite

NEW_TABLE = "CREATE TABLE added (a INTEGER);"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a next release with this migration."""

    def install_release(script, **options):
        release = NextRelease(tmp_path, script, **options)
        release.install(monkeypatch)
        return release

    return install_release


def add_runs(world):
    """Give a World three Runs, each with an Attempt."""
    world.add("job", overlap="allow")
    for _ in range(3):
        world.call(runs.start, task_id="job")
    added = world.db.execute(
        """
        INSERT INTO attempts (run_id, number, node, started_at_ms, variables)
        SELECT run_id, 1, 'local', 0, $variables FROM runs
        """,
        variables="{}",
    )
    assert added == 3


@pytest.fixture
def lone(tmp_path):
    """A World on SQLite, with Runs."""
    with closing(World(tmp_path / "root")) as world:
        add_runs(world)
        yield world


def test_migrations_are_numbered_without_gaps_and_named_alike_for_both_dialects():
    migrations = schema.migrations()
    assert [migration.name.partition("_")[0] for migration in migrations] == [
        f"{number:04}" for number in range(1, len(migrations) + 1)
    ]
    for_postgres = Path(migrations[0].folder, "postgres").iterdir()
    assert sorted(path.name for path in for_postgres) == [step.name for step in migrations]


def test_migrating_again_changes_nothing(world):
    before = state_of(world.db)
    migrate(world.db)
    assert schema.version(world.db) == schema.latest()
    assert state_of(world.db) == before


def test_the_usual_table_rebuild_keeps_every_attempt(world, install):
    add_runs(world)
    before = rows_of(world.db)
    release = install(rebuild_script(world.db, "runs"))
    migrate(world.db)
    after = rows_of(world.db)
    assert schema.version(world.db) == release.schema
    assert after["runs"] == before["runs"]
    assert after["attempts"] == before["attempts"]
    # Foreign keys work again afterwards.
    world.db.execute("DELETE FROM runs")
    assert world.db.value("SELECT count(*) FROM attempts") == 0


def test_a_rebuilt_table_gives_out_no_id_a_second_time(world, install):
    add_runs(world)
    newest = world.db.value("SELECT max(run_id) FROM runs")
    world.db.execute("DELETE FROM runs WHERE run_id = $run_id", run_id=newest)
    install(rebuild_script(world.db, "runs"))
    migrate(world.db)
    world.call(runs.start, task_id="job")
    assert world.db.value("SELECT max(run_id) FROM runs") > newest


def test_a_new_database_is_created_through_a_rebuild_too(lone, install, tmp_path):
    install(rebuild_script(lone.db, "runs"))
    with closing(World(tmp_path / "new")) as new:
        add_runs(new)


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("CREATE TABLE facts (a INTEGER);", "_next.sql failed.*facts"),
        ("DELETE FROM attempts WHERE run_id > 1;", "would lose 2 rows of attempts"),
        ("UPDATE attempts SET run_id = run_id + 100;", "foreign key"),
    ],
)
def test_a_migration_that_fails_or_does_harm_changes_nothing(world, install, statement, problem):
    add_runs(world)
    before = state_of(world.db)
    install(NEW_TABLE + statement)
    with pytest.raises(Unavailable, match="ql3 init"):
        schema.check(world.db)
    with pytest.raises(Unavailable, match=problem):
        migrate(world.db)
    assert state_of(world.db) == before


def test_awkward_statements_run_as_written(world, install):
    bodies = {
        "sqlite": """
            CREATE TRIGGER echo AFTER INSERT ON added BEGIN
                INSERT INTO echoed VALUES (NEW.a);
                INSERT INTO echoed VALUES (CASE WHEN 1 THEN ';' END);
            END;
        """,
        "postgres": """
            CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO echoed VALUES (NEW.a);
                INSERT INTO echoed VALUES (';');
                RETURN NULL;
            END $$;
            CREATE TRIGGER echo AFTER INSERT ON added FOR EACH ROW EXECUTE FUNCTION echo();
        """,
    }
    text = "? %s 100% $$ $1 $name {keys} TEXT -- 中;\n"
    install(
        f"""
        -- Is it a comment? It's 100% one; $$ and {{braces}} too;
        CREATE TABLE added (a TEXT); /* a ; and a ? */ CREATE TABLE echoed (a TEXT);
        {bodies[world.db.DIALECT]}
        INSERT INTO added VALUES ('{text}' || CAST(7 % 4 AS TEXT))
        -- The last statement has no semicolon;
        """
    )
    migrate(world.db)
    assert set(world.db.values("SELECT a FROM echoed")) == {f"{text}3", ";"}


def test_an_additive_migration_stops_no_older_release(world, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        script = "ALTER TABLE runs ADD COLUMN added INTEGER NOT NULL DEFAULT 0;"
        NextRelease(tmp_path, script, additive=True).install(patch)
        migrate(world.db)
    schema.check(world.db)
    migrate(world.db)
    add_runs(world)
    assert schema.version(world.db) == schema.latest() + 1
    with pytest.raises(Unavailable, match="upgrade ql3"):
        schema.check_not_newer(world.db)


def test_any_other_migration_stops_an_older_release(world, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        NextRelease(tmp_path, NEW_TABLE).install(patch)
        migrate(world.db)
    for step in (schema.check, migrate):
        with pytest.raises(Unavailable, match="upgrade ql3"):
            step(world.db)


def test_sqlite_refuses_a_migration_that_commits(lone, install):
    before = state_of(lone.db)
    install(f"{NEW_TABLE} COMMIT;")
    with pytest.raises(Unavailable, match="nothing was changed"):
        migrate(lone.db)
    assert state_of(lone.db) == before


def test_an_orphan_from_before_does_not_bar_an_upgrade(lone, install):
    with lone.db.migration_transaction():
        lone.db.execute("DELETE FROM runs WHERE run_id = 1")
    install(NEW_TABLE)
    migrate(lone.db)
    assert lone.db.file_problems() == ["a row of attempts refers to one that is missing"]


def test_an_upgrade_saves_a_private_copy_and_can_be_tried_again(lone, install):
    before = state_of(lone.db)
    release = install("DELETE FROM attempts;")
    with pytest.raises(Unavailable, match="nothing was changed"):
        upgrades.upgrade(lone.deployment)
    release.rewrite(NEW_TABLE)
    upgrade = upgrades.upgrade(lone.deployment)
    assert (upgrade.from_schema, upgrade.to_schema) == (release.schema - 1, release.schema)
    assert upgrades.upgrade(lone.deployment) is None
    copy = Path(upgrade.copy_path)
    assert list(copy.parent.glob(f"{copy.name}*")) == [copy]
    assert copy.stat().st_mode & 0o777 == 0o600
    with closing(Sqlite(upgrade.copy_path, wake_path="")) as saved:
        assert state_of(saved) == before


def test_an_upgrade_without_room_changes_nothing(lone, install, monkeypatch):
    before = state_of(lone.db)
    install(NEW_TABLE)
    room_for_the_copy_alone = SimpleNamespace(free=lone.db.size())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: room_for_the_copy_alone)
    with pytest.raises(Unavailable, match="make room"):
        upgrades.upgrade(lone.deployment)
    assert state_of(lone.db) == before
    assert not Path(lone.deployment.upgrade_copy).exists()


def test_an_upgrade_is_refused_while_the_daemon_lock_is_held(lone, install):
    install(NEW_TABLE)
    with open(daemon_lock.acquire(lone.deployment)), pytest.raises(Conflict, match="stop it"):
        upgrades.upgrade(lone.deployment)
    assert not lone.db.has_table("added")
    assert upgrades.upgrade(lone.deployment)
