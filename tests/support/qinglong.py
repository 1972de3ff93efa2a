"""QingLong 2.x installations of the tests' own making, and their adoption."""

import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from ql3.operations.tasks.adoptions import Choices
from ql3.qinglong.v2.adoption import installation, moving, tables

needs_node = pytest.mark.skipif(
    not shutil.which("node"), reason="Node is not installed: Debian's package is nodejs"
)

V2_11 = {
    "Crontabs": "name, command, schedule, isSystem, isDisabled, isPinned, labels",
    "Envs": "name, value, remarks, status, position, createdAt",
    "Auths": "type, info",
}
V2_21 = V2_11 | {
    "Crontabs": f"work_dir, extra_schedules, task_before, task_after, allow_multiple_instances, {V2_11['Crontabs']}",
    "Envs": f"{V2_11['Envs']}, isPinned",
    "Subscriptions": "type, url, branch, schedule_type, interval_schedule, pull_option, autoDelCron",
    "Dependences": "name, type, status",
    "Apps": "name, scopes, client_id, client_secret",
}
SYSTEM = {"type": "systemConfig", "info": {"timezone": "Asia/Shanghai", "cronConcurrency": 7}}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def build(data, crons=({},), files=None, version=V2_21, **rows):
    """A data folder. Other tables' rows go by the table's name."""
    write(data, {"db/database.sqlite": ""} | (files or {}))
    rows = {
        "Auths": [SYSTEM],
        "Crontabs": [{"command": "task a.sh", "schedule": "5 4 * * *"} | c for c in crons],
    } | rows
    with closing(sqlite3.connect(data / "db/database.sqlite")) as db, db:
        for table, columns in version.items():
            db.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {columns})")
            for row in rows.get(table, ()):
                values = [
                    json.dumps(each) if isinstance(each, list | dict) else each
                    for each in row.values()
                ]
                db.execute(
                    f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
                    values,
                )
    return data


def read(path, timezone=None):
    with installation.opened(str(path)) as found:
        return tables.read(found, timezone, 1_800_000_000_000)[0]


def adopt(world, path, timezone=None, publish=True):
    client = SimpleNamespace(
        call=lambda operation, request: world.service.call(None, operation, request)
    )
    with installation.opened(str(path)) as found:
        return moving.move(
            client, found, tables.read(found, timezone, world.now_ms)[0], Choices(), publish=publish
        )
