"""Reads a 2.x database into a Source. Columns are read by name, since each version added some."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import Any

import msgspec

from ql3.model import zones
from ql3.model.adoption import MAX_ROWS, Source, SourceRow, TaskRow, VariableRow
from ql3.model.errors import Invalid, error_context
from ql3.model.variables import ENV_NAME, VariableEntry
from ql3.qinglong.v2 import channels, crons
from ql3.qinglong.v2.adoption import ecosystem
from ql3.qinglong.v2.adoption.installation import Installation
from ql3.scripts.zone import LEGACY

Columns = dict[str, Any]


def read(
    installation: Installation, timezone: str | None, now_ms: int
) -> tuple[Source, int | None]:
    """The Source, and the installation's concurrency limit."""
    try:
        with closing(sqlite3.connect(installation.database)) as db:
            db.text_factory = (
                bytes  # So text reads the same if another tool has stored it as a blob.
            )
            return _read(db, installation, timezone, now_ms)
    except sqlite3.DatabaseError as error:
        raise Invalid(f"its database cannot be read: {error}") from None


def _rows(db: sqlite3.Connection, table: str) -> Iterator[Columns]:
    if db.execute(
        "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", [table]
    ).fetchall():
        if db.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0] > MAX_ROWS:
            raise Invalid(f"{table} has over {MAX_ROWS:,} rows")
        cursor = db.execute(f"SELECT * FROM {table} ORDER BY id")
        names = [column[0] for column in cursor.description]
        for row in cursor:
            values = (
                each.decode(errors="replace") if isinstance(each, bytes) else each for each in row
            )
            if not isinstance((columns := dict(zip(names, values, strict=True))).get("id"), int):
                raise Invalid(
                    f"a row of {table} has no number as its id, so the database is not QingLong's"
                )
            yield columns
    elif table == "Crontabs":
        raise Invalid("its database has no table Crontabs, so it is not QingLong's")


def _read(
    db: sqlite3.Connection, installation: Installation, timezone: str | None, now_ms: int
) -> tuple[Source, int | None]:
    settings = {
        row.get("type"): _object(row.get("info"))
        for row in _rows(db, "Auths")
        if row.get("type") != "loginLog"
    }
    system = settings.get("systemConfig", {})
    if not (zone := timezone or system.get("timezone")):
        raise Invalid(
            "it states no time zone; give --tz. Unless you changed it, QingLong ran in Asia/Shanghai"
        )
    with error_context("timezone"):
        zone = zones.canonical(str(zone))
    source = Source(name="QingLong 2.x", notes=list(installation.notes))
    for columns in _rows(db, "Crontabs"):
        source.tasks.append(
            row := TaskRow(row=str(columns["id"]), task_id=f"{LEGACY}{columns['id']}")
        )
        try:
            crons.translate(row, columns, zone, installation.files, now_ms)
        except Invalid as error:
            row.judge("broken", str(error))
    source.variables = _variables(list(_rows(db, "Envs")))
    if ignored := channels.ignored(each.name for each in source.variables):
        source.notes.append(
            f"Only your own notify.py or sendNotify.js can use {', '.join(ignored)}; keep those files."
        )
    if kind := settings.get("notification", {}).get("type"):
        source.channel_url = channels.of_panel(settings["notification"])
        fate = (
            "becomes a channel"
            if source.channel_url
            else "has no equivalent; add one with `ql3 notify add`"
        )
        source.notes.append(f"The panel's notification ({kind}) {fate}.")
    subscriptions = [
        row | {name: _object(row.get(name)) for name in ("pull_option", "interval_schedule")}
        for row in _rows(db, "Subscriptions")
    ]
    ecosystem.add_subscriptions(source, subscriptions, zone, now_ms)
    ecosystem.add_packages(source, list(_rows(db, "Dependences")), system, installation.files)
    ecosystem.add_apps(source, list(_rows(db, "Apps")))
    limit = system.get("cronConcurrency")
    return source, limit if isinstance(limit, int) and 1 <= limit <= 4096 else None


def _object(text: object) -> Columns:
    try:
        value = msgspec.json.decode(str(text))
    except (msgspec.DecodeError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _ms(text: object) -> int:
    try:
        return max(0, int(datetime.fromisoformat(str(text).replace(" +", "+")).timestamp() * 1000))
    except (ValueError, OverflowError):
        return 0


def _variables(rows: list[Columns]) -> list[VariableRow]:
    def order(row: Columns) -> tuple[bool, float, str]:
        position = row.get("position")
        return (
            not row.get("isPinned"),
            -position if isinstance(position, int | float) else 0,
            str(row.get("createdAt")),
        )

    entries = defaultdict(list)
    for row in sorted(rows, key=order):
        note = re.sub(r"[\x00-\x1f\x7f]", " ", str(row.get("remarks") or ""))[:250]
        entry = VariableEntry(row["id"], str(row.get("value") or ""), note, not row.get("status"))
        entry.created_at_ms, entry.updated_at_ms = (
            _ms(row.get("createdAt")),
            _ms(row.get("updatedAt")),
        )
        entry.labels = [
            *crons.tags(
                crons.json_list(SourceRow(row=""), str(row.get("labels") or ""), "")
            ).values()
        ]
        entry.pinned = bool(row.get("isPinned"))
        entries[str(row.get("name"))].append(entry)
    variables = [
        VariableRow(row=f"env:{name}", name=name, entries=own)
        for name, own in sorted(entries.items())
    ]
    for variable in variables:
        if not ENV_NAME.fullmatch(variable.name):
            variable.judge(
                "translated",
                "kept, but as in 2.x no job gets it: the name does not fit an environment variable",
            )
    return variables
