"""A deployment that has lost its database or its keys is refused, and left as it was found."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Unavailable
from ql3.operations.deployment import bootstrap
from ql3.store.connect import connect


@pytest.fixture
def deployment(tmp_path):
    deployment = Deployment(Settings(root=str(tmp_path / "100% odd?#")))
    bootstrap.prepare(deployment)
    return deployment


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def replace_with_foreign_database(path):
    path.write_bytes(b"")
    run_sql(path, "CREATE TABLE songs (title TEXT)")


def replace_with_folder(path):
    path.unlink()
    path.mkdir()


def contents(deployment):
    """Return the deployment's files, but for those that any reader of SQLite makes."""
    paths = [path for path in Path(deployment.root).rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in paths if not path.name.endswith(("-wal", "-shm"))}


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: os.truncate(path, 0), "is empty"),
        (lambda path: os.truncate(path, 8192), "cut short"),
        (lambda path: os.truncate(path, path.stat().st_size - 100), "cut short"),
        (lambda path: path.write_bytes(b"garbage " * 1024), "not a SQLite database"),
        (replace_with_foreign_database, "holds no ql3 deployment"),
        (lambda path: run_sql(path, "DELETE FROM keys"), "holds no ql3 deployment"),
        (replace_with_folder, "not a plain file"),
        (Path.unlink, "is missing, but its keys are there"),
    ],
)
def test_a_lost_database_is_neither_used_nor_replaced(deployment, damage, problem):
    damage(Path(deployment.database))
    before = contents(deployment)
    for attempt in (connect, bootstrap.prepare, bootstrap.prepare):
        with pytest.raises(Unavailable, match=f"{problem}.*ql3 restore") as refusal:
            attempt(deployment)
        assert refusal.value.code == "DATABASE_DAMAGED"
    assert contents(deployment) == before


@pytest.mark.parametrize("purpose", ["pepper", "data"])
def test_a_deployment_without_its_keys_is_not_served(deployment, purpose):
    shutil.rmtree(deployment.keyrings[purpose])
    with pytest.raises(Unavailable, match=f"the key {purpose}-.* is missing.*ql3 restore"):
        bootstrap.prepare(deployment)
    assert not os.path.exists(deployment.keyrings[purpose])


def test_a_creation_that_was_cut_short_is_done_again(deployment):
    os.rename(deployment.database, deployment.database_draft)
    assert bootstrap.prepare(deployment).created
