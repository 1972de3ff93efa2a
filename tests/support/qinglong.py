"""QingLong 2.x installations of the tests' own making, and their adoption."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from ql3.model.tasks.options import TaskOptions
from ql3.operations.runs import runs
from ql3.operations.service import AuthenticatedCaller
from ql3.operations.tasks import tasks
from ql3.operations.tasks.adoption_reports import Choices
from ql3.qinglong.v2 import qlapi
from ql3.qinglong.v2.adoption import installation, moving, tables
from support.scheduling import start_runs

needs_node = pytest.mark.skipif(
    not shutil.which("node"), reason="Node is not installed: Debian's package is nodejs"
)

# The columns of each table beside `id`, in the oldest and the newest version that ql3 reads.
V2_11 = {
    "Crontabs": "name, command, schedule, isSystem, isDisabled, isPinned, labels",
    "Envs": "name, value, remarks, status, position, createdAt",
    "Auths": "type, info",
}
V2_21 = V2_11 | {
    "Crontabs": (
        "work_dir, extra_schedules, task_before, task_after, allow_multiple_instances, "
        + V2_11["Crontabs"]
    ),
    "Envs": f"{V2_11['Envs']}, isPinned, updatedAt",
    "Subscriptions": (
        "type, url, branch, schedule_type, interval_schedule, pull_option, autoDelCron"
    ),
    "Dependences": "name, type, status",
    "Apps": "name, scopes, client_id, client_secret",
}
DEFAULT_CRON = {"command": "task a.sh", "schedule": "5 4 * * *"}
NOW_MS = 1_800_000_000_000
SYSTEM = {"type": "systemConfig", "info": {"timezone": "Asia/Shanghai", "cronConcurrency": 7}}


def write(folder, files):
    """Write files, given as texts by their paths in a folder."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def build(data, crons=({},), files=None, version=V2_21, **rows):
    """Make a data folder at `data`, and return it.

    Each of `crons` is laid over DEFAULT_CRON. Other tables' rows are given by the table's name.
    """
    write(data, {"db/database.sqlite": "", **(files or {})})
    rows.setdefault("Auths", [SYSTEM])
    rows.setdefault("Crontabs", [DEFAULT_CRON | cron for cron in crons])
    with closing(sqlite3.connect(data / "db/database.sqlite")) as db, db:
        for table, columns in version.items():
            db.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {columns})")
            for row in rows.get(table, ()):
                _insert(db, table, row)
    return data


def _insert(db, table, row):
    """Insert a row as 2.x does, with lists and objects as JSON."""
    values = {
        name: json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in row.items()
    }
    placeholders = ", ".join(f":{name}" for name in row)
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({placeholders})", values)


def export(data, *ticked):
    """Pack a folder called `data` with the command of 2.x's `exportData`, and return the file."""
    (data / "upload").mkdir(exist_ok=True)
    folders = [f"data/{name}" for name in ("db", "upload", *ticked)]
    archive = data.with_name("-".join(["data", *ticked]) + ".tgz")
    subprocess.run(["tar", "-zcf", archive, *folders], cwd=data.parent, check=True)
    return archive


def read(path, timezone=None):
    """Return the Source that an installation becomes."""
    with installation.opened(str(path)) as opened:
        source, _ = tables.read(opened, timezone, NOW_MS)
    return source


def adopt(world, path, timezone=None, publish=True, token=None, **choices):
    """Adopt an installation from the console, and return the report."""
    client = SimpleNamespace(
        call=lambda operation, request: world.service.call(token, operation, request)
    )
    with installation.opened(str(path)) as opened:
        source, _ = tables.read(opened, timezone, world.now_ms)
        return moving.move(client, opened, source, Choices(**choices), publish=publish)


def start_job(world, task_id, token=None, **options):
    """Claim a Run of a new sandboxed Task, and return a function that calls QLAPI as its job."""
    options = TaskOptions(**{"command": "true", "sandbox": True} | options)
    world.call(tasks.add, token, task_id=task_id, options=options)
    run_id = world.call(runs.start, task_id=task_id).run.run_id
    assert start_runs(world) == [run_id]
    caller = AuthenticatedCaller(f"run:{run_id}.1", b"key")

    def call(method, **argument):
        return qlapi.answer(world.service, caller, "default", method, argument)

    return call
