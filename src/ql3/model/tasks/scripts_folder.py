"""Rewrites a Task that gives the path of its Project's scripts, so that it names them instead.

A path holds on one machine, until the deployment moves. A name is resolved for each job.
"""

import posixpath
from collections.abc import Sequence

from ql3.model.specs import Config
from ql3.model.tasks.commands import ENV_PROGRAM, QINGLONG, QL3, Argv
from ql3.model.tasks.definitions import Task


def path_within(path: str, folders: Sequence[str]) -> str | None:
    """Return a path as seen from the first of the folders that holds it, or None if none does."""
    if ".." in path.split("/"):  # A link before it could lead anywhere.
        return None
    for folder in folders:
        relative = posixpath.relpath(path, folder)
        if ".." not in relative.split("/"):
            return relative
    return None


def naming_scripts(task: Task, scripts_paths: Sequence[str]) -> Task:
    """Return a normalized Task with the changes of `config_changes`."""
    changes = config_changes(task, scripts_paths)
    return task.with_config(changes) if changes else task


def config_changes(task: Task, scripts_paths: Sequence[str]) -> Config:
    """Return the keys that make a Task name its Project's scripts, which lie at these paths.

    Only a Task that starts among the scripts changes. Null removes a key.
    """
    if task.spec.schema not in (QINGLONG, QL3):
        return {}
    config = task.spec.config
    changes: Config = {}
    folder = config.get("scriptsFolder")
    if "workingDirectory" in config:
        folder = path_within(config["workingDirectory"], scripts_paths)
        if folder:
            changes = {"workingDirectory": None, "scriptsFolder": folder}
    if folder and config["command"]["kind"] == "argv":
        program = Argv(file=config["command"]["file"], args=config["command"]["args"])
        changes |= _relative_program(program, [f"{path}/{folder}" for path in scripts_paths])
    return changes


def _relative_program(program: Argv, working_directories: list[str]) -> Config:
    """Return the change that starts a program from the working directory, if it lies there."""
    file = path_within(program.file, working_directories)
    if file is None or "=" in file:  # `env` would take that for a variable.
        return {}
    return {"command": {"kind": "argv", "file": ENV_PROGRAM, "args": [f"./{file}", *program.args]}}
