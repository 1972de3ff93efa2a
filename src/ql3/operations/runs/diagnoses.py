"""Reads the end of a failed job's log for what it lacked: a module, or a path in the sandbox."""

import os
import posixpath
import re

from ql3.deployment import locations
from ql3.deployment.folder import HOMES
from ql3.model import packages
from ql3.model.findings import Finding
from ql3.model.runs import denials
from ql3.model.runs.denials import Denial
from ql3.model.runs.run import Run
from ql3.model.tasks.command_text import command_line
from ql3.model.tasks.commands import WORK, Command, is_folder_name
from ql3.model.tasks.folders import folder_of_file
from ql3.model.tasks.sandboxing import command_of
from ql3.model.tasks.scripts_folder import path_within
from ql3.model.tasks.working_directory import TOP
from ql3.operations.operation import Call
from ql3.store import definitions, logs, runs

_LOG_TAIL = 8192
_SYSTEM_FOLDERS = ("/etc", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/run", "/var", "/var/log")
_TASK_NOT_FOUND = re.compile(r"(: task: (command )?not found|env: .*\btask\W: No such file)")
"""In the words of the shells, and of `env`."""
_CHANGE_OF_DIRECTORY = re.compile(r"\bcd\s+([^\s;&|]+)")


def diagnosed(call: Call, finding: Finding) -> Finding:
    """Return a failure with what its job lacked, or the finding as it is if that is not known."""
    if finding.code not in ("failed", "unstartable"):
        return finding
    run = runs.get(call.db, call.project_id, int(finding.values["run"]))
    attempt = run.run_id, run.attempt
    tail, _ = logs.read(call.db, call.deployment, attempt, offset=-_LOG_TAIL, limit=_LOG_TAIL)
    log = run.error or tail.data.decode(errors="replace")
    task = definitions.task(call.db, run.project_id, run.task_id).stored.intact()
    command = command_of(task, call.schemas)

    diagnosis = (
        _missing_task_command(log, command)
        or _missing_module(log, command)
        or _denied_path(call, run, log, command)
    )
    if diagnosis is None:
        return finding
    values = finding.values | diagnosis.values
    return Finding(code=diagnosis.code, values=values, due_at_ms=finding.due_at_ms)


def _missing_task_command(log: str, command: Command | None) -> Finding | None:
    if command is None or command.qinglong or not _TASK_NOT_FOUND.search(log):
        return None
    return Finding.of("missing_task_command")


def _missing_module(log: str, command: Command | None) -> Finding | None:
    missing = packages.missing(log)
    if missing is None:
        return None
    return Finding.of(
        "missing_package" if command and command.qinglong else "missing_module",
        manager=missing.manager,
        module=missing.module,
        package=missing.requirement,
    )


def _denied_path(call: Call, run: Run, log: str, command: Command | None) -> Finding | None:
    """Return the path that the sandbox kept from a job, with the option that would grant it now."""
    denial = denials.last_denial(log)
    if denial is None or command is None or not command.confined:
        return None
    attempts = runs.attempts(call.db, run.run_id)
    if not attempts or attempts[-1].containment != "sandbox":
        return None
    full_path = _full_path(denial.path, command)
    if full_path is None:
        return Finding.of("denied", path=denial.path)
    denial = denial._replace(path=full_path)
    if path_within(denial.path, command.write):
        return None
    denial = _with_intent(call, denial, command)
    among_scripts = path_within(denial.path, locations.of_scripts(call.deployment, call.project_id))
    if among_scripts:
        return _denied_among_scripts(denial, among_scripts, command)
    return _denied_elsewhere(call, denial)


def _full_path(path: str, command: Command) -> str | None:
    """Return the full form of a path that a job named, or None if its directory is in doubt."""
    if posixpath.isabs(path):
        return path
    if command.qinglong:
        return None  # `task` goes to its script's folder.
    line = command_line(command.command.argv)
    match _CHANGE_OF_DIRECTORY.findall(line) or [command.working_directory]:
        case [str(directory)] if posixpath.isabs(directory):
            full_path = posixpath.normpath(posixpath.join(directory, path))
            # A script may have gone elsewhere, so something must bear the guess out.
            if path in line or os.path.lexists(full_path):
                return full_path
    return None


def _with_intent(call: Call, denial: Denial, command: Command) -> Denial:
    """Add what shows that a job wanted to write: it may read the path, or that does not exist."""
    may_read = path_within(denial.path, command.read) is not None
    # Another node has other files.
    is_new = not call.deployment.clustered and not os.path.lexists(denial.path)
    return denial._replace(writes=denial.writes or may_read or is_new)


def _denied_among_scripts(denial: Denial, path: str, command: Command) -> Finding | None:
    match path.split("/"):
        case [name, _, linked, *rest] if name == WORK:
            # A working copy links to the user's folders.
            folder = folder_of_file("/".join([linked, *rest]))
        case [name, *_] if name in (WORK, HOMES) or not is_folder_name(name):
            return Finding.of("denied_for_good", path=denial.path)
        case [name] if os.path.isdir(denial.path):
            folder = name
        case _:
            folder = folder_of_file(path)
    if folder == TOP and denial.writes and "/" not in path:
        return Finding.of("denied_top", path=denial.path)
    if folder in command.folders:
        return Finding.of("denied", path=denial.path)
    return Finding.of("denied_folder", path=denial.path, folder=folder)


def _denied_elsewhere(call: Call, denial: Denial) -> Finding:
    # To create or replace a file takes the right on its folder.
    takes_folder = denial.writes and not os.path.isdir(denial.path)
    grant = posixpath.dirname(denial.path) if takes_folder else denial.path
    grant = os.path.realpath(grant)
    key_files = locations.of_key_files(call.deployment)
    private = ["/proc", *locations.of_deployment(call.deployment), *key_files]
    if path_within(grant, private):
        return Finding.of("denied_for_good", path=denial.path)
    if _is_too_wide(grant, private):
        if takes_folder:
            return _denied_file(denial, private)
        return Finding.of("denied", path=denial.path)
    code = "denied_write" if denial.writes else "denied_read"
    return Finding.of(code, path=denial.path, grant=grant)


def _is_too_wide(folder: str, private: list[str]) -> bool:
    """Tell whether a folder holds far more than one job's files: the deployment, or the system."""
    holds_private = any(path_within(path, [folder]) for path in private)
    return holds_private or folder == os.path.expanduser("~") or folder in _SYSTEM_FOLDERS


def _denied_file(denial: Denial, private: list[str]) -> Finding:
    """Offer a file alone, since its folder is too wide to grant."""
    grant = os.path.realpath(denial.path)
    if path_within(grant, private):
        return Finding.of("denied_for_good", path=denial.path)
    if os.path.exists(grant):
        return Finding.of("denied_write", path=denial.path, grant=grant)
    return Finding.of("denied_new", path=denial.path, grant=grant)
