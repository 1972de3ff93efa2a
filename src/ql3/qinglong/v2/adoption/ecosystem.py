"""Adopting what surrounds a 2.x installation's tasks: its subscriptions, dependencies and apps."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import asdict, replace

from ql3.model.access.credentials import MANAGING_SCOPES, SCOPES, App
from ql3.model.adoption import AppRow, PulledScript, Source, TaskRow, VariableRow
from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.model.packages import MIRRORS, Manager, name_of, provider
from ql3.model.packed import new_list
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.command_text import calls_pull
from ql3.model.variables import VariableEntry
from ql3.qinglong.v2 import cron_schedules, crons, subscription_rows
from ql3.qinglong.v2.columns import Columns, list_column, number_column
from ql3.scripts import task_line
from ql3.scripts.packages import package_list
from ql3.scripts.subscriptions.definition import TIMEOUT, variable_of
from ql3.scripts.subscriptions.line import PullCommand
from ql3.store.purposes import usual_id

_PANEL_MODULE_IMPORT = re.compile(rb"""(?:require\(|from )\s*['"](got|nodemailer|undici)['"]""")
"""An import of a module that scripts found among the panel's own, and so never declared."""

_REMOVED_STATUSES = (3, 4)
"""2.x's numbers for a dependency that is being removed, or has been."""

_SETTING_BY_VARIABLE = {
    MIRRORS["pip"]: "pythonMirror",
    MIRRORS["npm"]: "nodeMirror",
    "PIP_PROXY": "dependenceProxy",
    "NPM_CONFIG_PROXY": "dependenceProxy",
}
_MAX_SHOWN_REQUIREMENT = 60


class _Dependency(NamedTuple):
    package_id: int
    requirement: str


def add_subscriptions(source: Source, rows: Sequence[Columns], zone: str, now_ms: int) -> None:
    """Add the rows of Subscriptions, and give each the Tasks that run its scripts, as in 2.x."""
    folders_of_commands = _folders_pulled_by_commands(source.tasks)
    folders: set[str] = set()
    for columns in rows:
        row = TaskRow(row=f"sub:{columns['id']}", number=number_column(columns))
        try:
            folders.add(_translate_subscription(source, row, columns, folders, zone, now_ms))
        except Invalid as error:
            row.judge("broken", error.message)
        source.add(row)
    pulled_folders = folders | folders_of_commands
    if pulled_folders:
        note = Message(
            "2.x's checkouts are not copied. A script that needs $dir_repo works once its "
            "subscription has pulled here; see `ql3 subscription list`."
        )
        source.notes.append(note)
        _tie_to_pulls(source, pulled_folders)


def _tie_to_pulls(source: Source, pulled_folders: set[str]) -> None:
    """Note on each row the script that it runs, if that is pulled."""
    rows = source.tasks
    source.tasks = new_list(TaskRow, packed=source.is_packed)
    for row in rows:
        script = _script_of(row)
        if script and script.folder in pulled_folders:
            row.source = script
        source.add(row)


def _folders_pulled_by_commands(tasks: Sequence[TaskRow]) -> set[str]:
    """Return the folders that crons fill by calling `ql repo` or `ql raw`."""
    commands = (str(task.options.command) for task in tasks if task.options)
    folders = set()
    for command in filter(calls_pull, commands):
        with suppress(Invalid):
            folders.add(PullCommand.parse(command).folder())
    return folders


def _script_of(task: TaskRow) -> PulledScript | None:
    """Return the script that a Task runs, if it runs one, with the first step of its path."""
    if not task.options:
        return None
    command = str(task.options.command)
    script = None if calls_pull(command) else task_line.script_of(command)
    if not script:
        return None
    folder, _, _ = script.partition("/")
    return PulledScript(folder=folder, path=script)


def _translate_subscription(
    source: Source, row: TaskRow, columns: Columns, taken_folders: set[str], zone: str, now_ms: int
) -> str:
    """Fill in a subscription's row, add its secrets as Variables, and return its folder."""
    subscription, column_secrets, timing = subscription_rows.read(columns)
    subscription.line, url_secrets = subscription.line.without_secrets()
    subscription.before = crons.relocate(subscription.before)
    subscription.after = crons.relocate(subscription.after)
    folder = subscription.line.folder()
    if folder in taken_folders:
        raise Invalid(
            "another subscription pulls into {folder}; join their whitelists", folder=folder
        )
    secrets: dict[str, str] = {}
    for given in (url_secrets, column_secrets):
        secrets |= {name: value for name, value in asdict(given).items() if value}

    options = subscription.options(folder, list(secrets), timezone=UNSET if timing.cron else zone)
    row.task_id = usual_id("subscription", folder)
    row.options = replace(
        options,
        env={"ID": str(columns["id"])},
        timeout=TIMEOUT,
        enabled=not columns.get("is_disabled"),
    )
    for schedule in timing.cron or ():
        cron_schedules.add(row, schedule, zone, now_ms)
    if timing.every:
        row.timings.append(timing)
    for name, value in secrets.items():
        variable = _variable(row=f"{row.row}:{name}", name=variable_of(folder, name), value=value)
        source.variables.append(variable)
    return folder


def _variable(*, row: str, name: str, value: str) -> VariableRow:
    """Return a Variable of one entry, which gets its id on adoption."""
    return VariableRow(row=row, name=name, entries=[VariableEntry(entry_id=0, value=value)])


def add_packages(
    source: Source, rows: Sequence[Columns], settings: Columns, files: Mapping[str, str]
) -> None:
    """Add a Task for each package manager in the rows of Dependences, with its settings."""
    rows = [columns for columns in rows if columns.get("status") not in _REMOVED_STATUSES]
    by_manager: dict[Manager, dict[str, _Dependency]] = {"pip": {}, "npm": {}}
    left_out = []
    for columns in rows:
        requirement = str(columns.get("name")).strip()
        try:
            manager = package_list.TYPES[columns["type"]]
            name = name_of(manager, requirement)
        except (KeyError, Invalid):
            left_out.append(requirement[:_MAX_SHOWN_REQUIREMENT])
            continue
        by_manager[manager][name] = _Dependency(package_id=columns["id"], requirement=requirement)

    last_id = max((columns["id"] for columns in rows), default=0)
    for package_id, name in enumerate(_imported_panel_modules(files), start=last_id + 1):
        dependency = _Dependency(package_id=package_id, requirement=provider("npm", name))
        by_manager["npm"].setdefault(name, dependency)

    for manager, dependencies in by_manager.items():
        if dependencies:
            source.add(_installer_row(manager, dict(dependencies.values())))
    _add_installer_settings(source, settings)
    if left_out:
        note = Message(
            "Install these dependencies on the machine or in its image: {names}.",
            names=", ".join(left_out),
        )
        source.notes.append(note)


def _installer_row(manager: Manager, requirements: dict[int, str]) -> TaskRow:
    """Return the Task that installs a manager's packages, on adoption and at each boot."""
    row = TaskRow(
        row=manager,
        task_id=usual_id("packages", manager),
        options=replace(package_list.new_task(manager, requirements), boot=UNSET),
        timings=[Timing(boot=True)],
        starts=True,
    )
    names = ", ".join(requirements.values())
    row.judge("translated", Message("adopting installs {names}", names=names))
    return row


def _add_installer_settings(source: Source, settings: Columns) -> None:
    """Add the panel's mirrors and proxy as Variables, unless Variables of those names exist."""
    existing = {variable.name for variable in source.variables}
    for name, setting in _SETTING_BY_VARIABLE.items():
        if settings.get(setting) and name not in existing:
            variable = _variable(row=f"env:{name}", name=name, value=str(settings[setting]))
            source.variables.append(variable)


def _imported_panel_modules(files: Mapping[str, str]) -> list[str]:
    modules: set[str] = set()
    for name, path in files.items():
        if name.endswith((".js", ".mjs")) and "node_modules/" not in name:
            with open(path, "rb") as file:
                code = file.read()
            modules.update(module.decode() for module in _PANEL_MODULE_IMPORT.findall(code))
    return sorted(modules)


def add_apps(source: Source, rows: Sequence[Columns]) -> None:
    """Add the rows of Apps, except for `system`, which the panel made for itself."""
    source.apps += [_app_row(columns) for columns in rows if columns.get("name") != "system"]


def _app_row(columns: Columns) -> AppRow:
    app = App(
        name=str(columns.get("name") or ""),
        client_id=str(columns.get("client_id") or ""),
        client_secret=str(columns.get("client_secret") or ""),
        scopes=[],
    )
    row = AppRow(row=f"app:{columns['id']}", app=app)
    listed = list_column(row, columns, "scopes")
    app.scopes = [scope for scope in SCOPES if scope in listed]
    managing = [scope for scope in app.scopes if scope in MANAGING_SCOPES]
    if managing:
        reason = Message(
            "adopting lets it change what runs, in your name, through: {scopes}",
            scopes=", ".join(managing),
        )
        row.judge("translated", reason)
    return row
