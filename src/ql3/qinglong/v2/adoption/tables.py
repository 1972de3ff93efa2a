"""Reading a 2.x database into a Source. Columns are read by name, since each version added some."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import get_args

from ql3.model import three_way, zones
from ql3.model.adoption import MAX_ROWS, Source, TaskRow, VariableRow
from ql3.model.errors import Invalid, error_context
from ql3.model.lineage import Lineage
from ql3.model.messages import LanguageCode, Message
from ql3.model.packed import new_list
from ql3.model.units import SECOND
from ql3.model.variables import ENV_NAME, VariableEntry
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.adoption import ecosystem, old_paths, push_settings
from ql3.qinglong.v2.adoption.installation import Installation
from ql3.qinglong.v2.columns import Columns, column_text, json_list, json_object, number_column

_MAX_CONCURRENCY = 4096
_MAX_NOTE_LENGTH = 250
_SHELL_COLUMNS = ("command", "task_before", "task_after")
_DATED_TABLES = ("Crontabs", "Envs", "Subscriptions", "Dependences", "Apps", "Auths")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def read(
    installation: Installation, timezone: str | None, now_ms: int, *, packed: bool = False
) -> tuple[Source, int | None]:
    """Return an installation's Source, and its concurrency limit if it has one."""
    try:
        with closing(sqlite3.connect(installation.database)) as db:
            # Text then reads the same if another tool has stored it as a blob.
            db.text_factory = bytes
            return _read(db, installation, timezone, now_ms, packed=packed)
    except sqlite3.DatabaseError as error:
        raise Invalid("its database cannot be read: {cause}", cause=str(error)) from None


def _read(
    db: sqlite3.Connection,
    installation: Installation,
    timezone: str | None,
    now_ms: int,
    *,
    packed: bool,
) -> tuple[Source, int | None]:
    settings = _settings(db)
    system = settings.get("systemConfig", {})
    zone = _zone(timezone or system.get("timezone"))
    if not _has_table(db, "Crontabs"):
        raise Invalid("its database has no table Crontabs, so it is not QingLong's")

    source = Source(
        name="QingLong 2.x", tasks=new_list(TaskRow, packed=packed), notes=list(installation.notes)
    )
    for columns in _rows(db, "Crontabs"):
        row = TaskRow(
            row=str(columns["id"]),
            task_id=f"legacy-cron:{columns['id']}",
            number=number_column(columns),
        )
        try:
            crons.translate(row, columns, zone, installation.files, now_ms)
        except Invalid as error:
            row.judge("broken", error.message)
        shell_text = "\n".join(column_text(columns, name) for name in _SHELL_COLUMNS)
        old_paths.review_config_files(row, shell_text, installation.files)
        source.add(row)
    source.variables = _variables(list(_rows(db, "Envs")))
    for variable in source.variables:
        old_paths.review_variable(variable, installation.files)
    source.lineage = _lineage(db, installation)
    push_settings.add_notes(source, installation.files)
    push_settings.add_channel(source, settings.get("notification", {}))
    for language in get_args(LanguageCode):
        if system.get("lang") == language:
            source.channel_language = language
    ecosystem.add_subscriptions(source, _subscriptions(db), zone, now_ms)
    ecosystem.add_packages(source, list(_rows(db, "Dependences")), system, installation.files)
    ecosystem.add_apps(source, list(_rows(db, "Apps")))

    limit = system.get("cronConcurrency")
    usable = isinstance(limit, int) and 1 <= limit <= _MAX_CONCURRENCY
    return source, limit if usable else None


def _lineage(db: sqlite3.Connection, installation: Installation) -> Lineage:
    """Return which copy of which installation this is. The panel makes its own app only once."""
    own_apps = [app.get("client_id") for app in _rows(db, "Apps") if app.get("name") == "system"]
    times = (_time_ms(row.get("updatedAt")) for table in _DATED_TABLES for row in _rows(db, table))
    return Lineage(
        installation=three_way.digest(own_apps[0]) if own_apps else "",
        rows_changed_at_ms=max(times, default=0),
        files_changed_at_ms=installation.files_changed_at_ms,
    )


def _has_table(db: sqlite3.Connection, table: str) -> bool:
    sql = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = :table"
    return bool(db.execute(sql, {"table": table}).fetchall())


def _rows(db: sqlite3.Connection, table: str) -> Iterator[Columns]:
    """Yield a table's rows in the order of their ids. An older version may lack the table."""
    if not _has_table(db, table):
        return
    (count,) = db.execute(f"SELECT count(*) FROM {table}").fetchone()
    if count > MAX_ROWS:
        raise Invalid("{table} has over {limit:,} rows", table=table, limit=MAX_ROWS)
    cursor = db.execute(f"SELECT * FROM {table} ORDER BY id")
    names = [name for name, *_ in cursor.description]
    for values in cursor:
        columns = dict(zip(names, map(_decoded, values), strict=True))
        if not isinstance(columns.get("id"), int):
            raise Invalid(
                "a row of {table} has no number as its id, so the database is not QingLong's",
                table=table,
            )
        yield columns


def _decoded(value: object) -> object:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _settings(db: sqlite3.Connection) -> dict[object, Columns]:
    """Return the panel's settings by their type. 2.x keeps them in Auths, among its sign-ins."""
    return {
        columns.get("type"): json_object(columns.get("info"))
        for columns in _rows(db, "Auths")
        if columns.get("type") != "loginLog"
    }


def _zone(name: object) -> str:
    if not name:
        raise Invalid(
            "it states no time zone; give --tz. "
            "Unless you changed it, QingLong ran in Asia/Shanghai"
        )
    with error_context("timezone"):
        return zones.canonical(str(name))


def _subscriptions(db: sqlite3.Connection) -> list[Columns]:
    """Return the rows of Subscriptions with their JSON decoded, as the API has them."""
    return [
        {
            **columns,
            "pull_option": json_object(columns.get("pull_option")),
            "interval_schedule": json_object(columns.get("interval_schedule")),
        }
        for columns in _rows(db, "Subscriptions")
    ]


def _variables(rows: list[Columns]) -> list[VariableRow]:
    """Return a Variable for each name in the rows of Envs."""
    entries_by_name = defaultdict(list)
    for columns in sorted(rows, key=_joining_order):
        entries_by_name[str(columns.get("name"))].append(_entry(columns))
    variables = []
    for name, entries in sorted(entries_by_name.items()):
        variable = VariableRow(row=f"env:{name}", name=name, entries=entries, shared=True)
        if not ENV_NAME.fullmatch(name):
            reason = Message(
                "kept, but as in 2.x no job gets it: the name does not fit an environment variable"
            )
            variable.judge("translated", reason)
        variables.append(variable)
    return variables


def _joining_order(columns: Columns) -> tuple[bool, float, str]:
    """Sort as 2.x joins values: pinned rows first, then the highest position, then the oldest."""
    position = columns.get("position")
    if not isinstance(position, int | float):
        position = 0
    return not columns.get("isPinned"), -position, str(columns.get("createdAt"))


def _entry(columns: Columns) -> VariableEntry:
    remarks = str(columns.get("remarks") or "")
    labels = json_list(str(columns.get("labels") or "")) or []
    return VariableEntry(
        entry_id=columns["id"],
        value=str(columns.get("value") or ""),
        note=_CONTROL_CHARACTER.sub(" ", remarks)[:_MAX_NOTE_LENGTH],
        enabled=not columns.get("status"),
        created_at_ms=_time_ms(columns.get("createdAt")),
        updated_at_ms=_time_ms(columns.get("updatedAt")),
        pinned=bool(columns.get("isPinned")),
        labels=list(crons.tags(labels).values()),
    )


def _time_ms(value: object) -> int:
    """Return a time such as `2024-05-01 08:00:00.000 +00:00`, or 0 if it cannot be read."""
    try:
        moment = datetime.fromisoformat(str(value).replace(" +", "+"))
        return max(0, int(moment.timestamp() * SECOND))
    except (ValueError, OverflowError):
        return 0
