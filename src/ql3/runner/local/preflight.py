"""Looks on this machine for the folder and the programs that a Task's job would need."""

import os
import stat
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from ql3.deployment.folder import CONFIG, PACKAGES, Deployment
from ql3.model.tasks.commands import Command, is_folder_name
from ql3.model.tasks.programs import lookups_of
from ql3.model.tasks.working_directory import TOP
from ql3.runner.local import accounts, confinements, containment, qinglong_config, qinglong_launches
from ql3.runner.reports import CannotLaunch
from ql3.runner.sandbox.system_paths import is_within, system_roots

_Found = Literal["folder", "program", "file", "nothing", "unknown"]
LackKind = Literal["folder", "program", "not_on_path", "not_executable", "outside_sandbox"]

_QINGLONG_PROGRAMS = ("task", "ql", "pip", "pip3", "pnpm")
"""The daemon provides these, though perhaps only once it starts."""
_MAX_LOOKUPS = 32
_MAX_PATH_FOLDERS = 64
_MAX_DETOURS = 16
_ANSWERS_KEPT = 4096
_ANYONE_EXECUTES = stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH


class Lack(NamedTuple):
    """Something that a job would not find, or could not use."""

    kind: LackKind
    name: str


class Preflight:
    """One look at this machine for a Project's jobs. What cannot be told counts as present.

    Unless it is `unrestricted`, it looks only where any job of the Project could: among the
    scripts, and in folders that every account may search.
    """

    def __init__(self, deployment: Deployment, project_id: str, *, unrestricted: bool) -> None:
        self._deployment = deployment
        self._unrestricted = unrestricted
        self._scripts = os.path.realpath(deployment.scripts_of(project_id))
        self._has_config = os.path.exists(f"{self._scripts}/{CONFIG}/config.sh")
        # The Tasks of a large manifest share few programs and folders.
        self._look = lru_cache(_ANSWERS_KEPT)(self._look_now)
        self._program_lack = lru_cache(_ANSWERS_KEPT)(self._find_program)

    def lacks(self, command: Command, search_path: str | None) -> Iterator[Lack]:
        """Yield what a job would lack. `search_path` is its PATH, or None if that is not known."""
        start = self._start_folder(command)
        if start and self._is_no_folder(start):
            yield Lack("folder", start)
            start = None
        lookups = lookups_of(command.command)
        for folder in lookups.folders[:_MAX_LOOKUPS]:
            path = _full_path(folder, start)
            if path and self._is_no_folder(path):
                yield Lack("folder", path)
                return

        grants = (*command.read, *command.write) if self._is_sandboxed(command) else None
        if command.qinglong and search_path is not None:
            search_path = self._qinglong_path(search_path)
        for program in lookups.programs[:_MAX_LOOKUPS]:
            if command.qinglong and program in _QINGLONG_PROGRAMS:
                continue
            name = _full_path(program, start) if "/" in program else program
            if name and (lack := self._program_lack(name, search_path, grants)):
                yield lack

    @cached_property
    def config_names(self) -> set[str]:
        """The names that the Project's `config.sh` exports."""
        return qinglong_config.exported_names(self._scripts)

    def _start_folder(self, command: Command) -> str | None:
        """Return where a job starts, unless that is a sandbox's home, which is made for it."""
        if command.working_directory:
            return command.working_directory
        if command.scripts_folder or command.qinglong:
            return _full_path(command.scripts_folder or TOP, self._scripts)
        if command.confined:
            return None
        try:
            return accounts.find(command.user or self._deployment.settings.job_user).start_folder
        except CannotLaunch:
            return None

    def _is_no_folder(self, path: str) -> bool:
        # The Project's scripts get their folder when a job needs it.
        return path != self._scripts and self._look(path) not in ("folder", "unknown")

    def _is_sandboxed(self, command: Command) -> bool:
        if not command.confined:
            return False
        settings = self._deployment.settings
        found = containment.here(settings, command.user, unless_job_user=command.needs_job_user)
        return found == "sandbox"

    def _qinglong_path(self, search_path: str) -> str | None:
        if self._has_config:  # It may set another.
            return None
        return ":".join([*qinglong_launches.package_programs(self._scripts), search_path])

    def _find_program(
        self, name: str, search_path: str | None, grants: tuple[str, ...] | None
    ) -> Lack | None:
        """Return why a program would not start. `grants` is None outside the sandbox."""
        if "/" in name:
            candidates = [name]
            lack = Lack("program", name)
        else:
            folders = (search_path or "").split(":")
            if len(folders) > _MAX_PATH_FOLDERS or not all(map(os.path.isabs, folders)):
                return None
            candidates = [os.path.join(folder, name) for folder in folders]
            lack = Lack("not_on_path", name)
        for path in candidates:
            found = self._look(path)
            if found == "unknown":
                return None
            if found == "program":
                if grants is None or self._is_granted(path, grants):
                    return None
                lack = Lack("outside_sandbox", path)
            elif found == "file":
                lack = Lack("not_executable", path)
        return lack

    def _is_granted(self, path: str, grants: tuple[str, ...]) -> bool:
        """Tell whether a sandbox may hold a file. Of the scripts, it holds only some."""
        target = os.path.realpath(path)
        return any(is_within(target, folder) for folder in (*self._in_every_sandbox, *grants))

    @cached_property
    def _in_every_sandbox(self) -> list[str]:
        programs = confinements.program_folders(self._deployment.settings.job_path)
        return [*system_roots(), *programs, os.path.realpath(self._deployment.scripts)]

    def _look_now(self, path: str) -> _Found:
        try:
            if not (self._unrestricted or self._is_open(path)):
                return "unknown"
            mode = os.stat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return "nothing"
        except (OSError, ValueError):
            return "unknown"
        if stat.S_ISDIR(mode):
            return "folder"
        return "program" if mode & _ANYONE_EXECUTES else "file"

    def _is_open(self, path: str, detours: int = 0) -> bool:
        """Tell whether any job could follow a path. A link or `..` starts the walk anew.

        Where the path breaks off in the open, this raises what `stat` does.
        """
        among_scripts = is_within(path, self._scripts)
        folder = self._scripts if among_scripts else "/"
        names = [name for name in path.removeprefix(folder).split("/") if name not in ("", ".")]
        if detours > _MAX_DETOURS or (among_scripts and _is_reserved(names)):
            return False
        for position, name in enumerate(names):
            if not (among_scripts or os.stat(folder).st_mode & stat.S_IXOTH):
                return False
            step = os.path.join(folder, name)
            if name == "..":
                detour = os.path.dirname(folder)
            elif stat.S_ISLNK(os.lstat(step).st_mode):
                detour = os.path.join(folder, os.readlink(step))
            else:
                folder = step
                continue
            return self._is_open(os.path.join(detour, *names[position + 1 :]), detours + 1)
        return True


def _is_reserved(names: list[str]) -> bool:
    """Tell whether a path among the scripts leads to other Projects or to ql3's own files."""
    return bool(names) and not is_folder_name(names[0]) and not is_within("/".join(names), PACKAGES)


def _full_path(path: str, start: str | None) -> str | None:
    """Return a path from the root, if that is known. `..` stays, since a link may precede it."""
    if not path.startswith("/"):
        if start is None:
            return None
        path = f"{start}/{path}"
    return "/" + "/".join(name for name in path.split("/") if name not in ("", "."))
