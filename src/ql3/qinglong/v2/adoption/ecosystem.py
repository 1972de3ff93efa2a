"""Adopting what surrounds a 2.x installation's tasks: its subscriptions, dependencies and apps."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict, replace

from ql3.model.access.credentials import MANAGING_SCOPES, SCOPES, App
from ql3.model.adoption import AppRow, Source, TaskRow, VariableRow
from ql3.model.errors import Invalid
from ql3.model.packages import MIRRORS, Manager, name_of, provider
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.heads import SUBSCRIPTION
from ql3.model.tasks.options import calls_pull
from ql3.model.variables import VariableEntry
from ql3.qinglong.v2 import crons, subscription_rows
from ql3.scripts import task_line
from ql3.scripts.packages import package_list
from ql3.scripts.subscriptions.definition import TIMEOUT, variable_of
from ql3.scripts.subscriptions.line import PullCommand

Columns = dict[str, Any]

_ASSUMED = re.compile(rb"""(?:require\(|from )\s*['"](got|undici)['"]""")
"""Scripts found these among the panel's own modules."""
_REMOVED = (3, 4)
_SETTINGS = {MIRRORS["pip"]: "pythonMirror", MIRRORS["npm"]: "nodeMirror"} | dict.fromkeys(
    ("PIP_PROXY", "NPM_CONFIG_PROXY"), "dependenceProxy"
)


def add_subscriptions(source: Source, rows: list[Columns], zone: str, now_ms: int) -> None:
    """Each task that runs a script from a pulled folder goes to whoever pulls it, as in 2.x."""
    folders, taken = set(), set[str]()
    for task in source.tasks:
        if task.options and calls_pull(command := str(task.options.command)):
            with suppress(Invalid):
                folders.add(PullCommand.parse(command).folder())
    for columns in rows:
        source.tasks.append(row := TaskRow(row=f"sub:{columns['id']}"))
        try:
            folders.add(_subscription(source, row, columns, taken, zone, now_ms))
        except Invalid as error:
            row.judge("broken", str(error))
    for task in source.tasks:
        script = (
            task.options
            and not calls_pull(command := str(task.options.command))
            and task_line.script_of(command)
        )
        if script and (folder := script.partition("/")[0]) in folders:
            task.source = SUBSCRIPTION + folder


def _subscription(
    source: Source, row: TaskRow, columns: Columns, taken: set[str], zone: str, now_ms: int
) -> str:
    subscription, given, timing = subscription_rows.read(columns)
    subscription.line, pasted = subscription.line.without_secrets()
    subscription.before, subscription.after = map(
        crons.relocate, (subscription.before, subscription.after)
    )
    task_id = SUBSCRIPTION + (folder := subscription.line.folder())
    if task_id in taken:
        raise Invalid(f"another subscription pulls into {folder}; join their whitelists")
    secrets = {
        name: value for each in (pasted, given) for name, value in asdict(each).items() if value
    }
    row.task_id, options = task_id, subscription.options(folder, list(secrets))
    taken.add(task_id)
    env = {**(options.env or {}), "ID": str(columns["id"])}
    row.options = replace(options, env=env, timeout=TIMEOUT, enabled=not columns.get("is_disabled"))
    for text in timing.cron or ():
        crons.add_schedule(row, text, zone, now_ms)
    row.timings += [timing] * bool(timing.every)
    for name, value in secrets.items():
        source.variables.append(
            VariableRow(
                row=f"{row.row}:{name}",
                name=variable_of(folder, name),
                entries=[VariableEntry(0, value)],
            )
        )
    return folder


def add_packages(
    source: Source, rows: list[Columns], settings: Columns, files: Mapping[str, str]
) -> None:
    rows = [row for row in rows if row.get("status") not in _REMOVED]
    wanted: dict[Manager, dict[str, tuple[int, str]]] = {"pip": {}, "npm": {}}
    left_out = []
    for columns in rows:
        requirement = str(columns.get("name")).strip()
        try:
            manager = package_list.TYPES[columns["type"]]
            wanted[manager][name_of(manager, requirement)] = columns["id"], requirement
        except (KeyError, Invalid):
            left_out.append(requirement[:60])
    for number, name in enumerate(_assumed(files), max((row["id"] for row in rows), default=0) + 1):
        wanted["npm"].setdefault(name, (number, provider("npm", name)))
    for manager, own in wanted.items():
        if own:
            options = replace(package_list.new_task(manager, dict(own.values())), boot=UNSET)
            row = TaskRow(
                row=manager,
                task_id=package_list.PREFIX + manager,
                options=options,
                timings=[Timing(boot=True)],
            )
            row.judge(
                "translated", f"adopting installs {', '.join(each for _, each in own.values())}"
            )
            source.tasks.append(replace(row, starts=True))
    for name, key in _SETTINGS.items():
        if settings.get(key) and all(each.name != name for each in source.variables):
            source.variables.append(
                VariableRow(
                    row=f"env:{name}", name=name, entries=[VariableEntry(0, str(settings[key]))]
                )
            )
    if left_out:
        source.notes.append(
            f"Install these dependencies on the machine or in its image: {', '.join(left_out)}."
        )


def _assumed(files: Mapping[str, str]) -> list[str]:
    found = set()
    for name, path in files.items():
        if name.endswith((".js", ".mjs")) and "node_modules/" not in name:
            with open(path, "rb") as file:
                found |= {each.decode() for each in _ASSUMED.findall(file.read())}
    return sorted(found)


def add_apps(source: Source, rows: list[Columns]) -> None:
    for columns in rows:
        if columns.get("name") != "system":  # The panel's own.
            name, client_id, secret = (
                str(columns.get(each) or "") for each in ("name", "client_id", "client_secret")
            )
            app = App(name, client_id, secret, scopes=[])
            source.apps.append(row := AppRow(row=f"app:{columns['id']}", app=app))
            listed = crons.json_list(row, str(columns.get("scopes") or ""), "scopes")
            app.scopes = [scope for scope in SCOPES if scope in listed]
            if managing := [scope for scope in app.scopes if scope in MANAGING_SCOPES]:
                row.judge(
                    "translated",
                    f"adopting lets it change what runs, in your name, through: {', '.join(managing)}",
                )
