"""The job behind `ql install`: make a manager's folder hold the listed packages.

It records the outcome in that folder, where `ql3 deps list` reads it.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import msgspec

from ql3.deployment import pip_programs, script_files
from ql3.deployment.folder import PACKAGES
from ql3.model.errors import Ql3Error
from ql3.model.fields import Record
from ql3.model.packages import Manager, name_of

_PIP_LAUNCHER = b'#!/bin/sh\nexec "$QL3_PYTHON" -I -m pip --python "${0%/*}/python3" "$@"\n'
_MARKERS: dict[Manager, str] = {"pip": "pyvenv.cfg", "npm": "package.json"}
"""The file that shows a manager's folder to be set up."""


class Installed(Record):
    """The outcome of a manager's last install."""

    runtime: str = ""
    """The interpreter that the packages were built for."""
    requirements: dict[str, bool] = {}
    """Whether the last try of each requirement succeeded."""


class _Installer(Protocol):
    """A package manager, working on its folder among the scripts."""

    runtime: str
    """Identifies the interpreter. When it changes, everything is installed afresh."""

    def create(self, root: str) -> None:
        """Set up the folder, with no package in it."""

    def install(self, requirements: list[str]) -> bool:
        """Install requirements together, and return whether that succeeded."""

    def uninstall(self, names: list[str]) -> None:
        """Remove packages by name."""


def installed(root: str, manager: Manager) -> Installed:
    """Return the outcome of the last install. A missing or unreadable record counts as none."""
    # Release 0.1.0 kept the record beside the folder, where a sandboxed install cannot write.
    for path in (_record_path(manager), f"{PACKAGES}/{manager}.json"):
        with suppress(Ql3Error, msgspec.DecodeError):
            return msgspec.json.decode(script_files.read(root, path), type=Installed)
    return Installed()


def run(manager: Manager, requirements: list[str], root: str) -> None:
    """Install the requirements, and uninstall what is no longer among them.

    A package that fails keeps no other from being installed.
    """
    wanted_names = {name_of(manager, requirement) for requirement in requirements}
    folder = f"{root}/{PACKAGES}/{manager}"
    with _locked(folder):
        installer: _Installer = _Pip(folder) if manager == "pip" else _Npm(folder)
        before = installed(root, manager)
        is_set_up = os.path.isfile(f"{folder}/{_MARKERS[manager]}")
        if before.runtime != installer.runtime or not is_set_up:
            _empty(folder)
            before = Installed()
            script_files.write(root, _record_path(manager), msgspec.json.encode(before))
            installer.create(root)

        old_names = {name_of(manager, requirement) for requirement in before.requirements}
        surplus = old_names - wanted_names
        if surplus:
            installer.uninstall(sorted(surplus))

        needed = [wanted for wanted in requirements if not before.requirements.get(wanted)]
        failed = _install(installer, needed)
        if manager == "pip":
            pip_programs.make_movable(root)
        after = Installed(
            runtime=installer.runtime,
            requirements={requirement: requirement not in failed for requirement in requirements},
        )
        script_files.write(root, _record_path(manager), msgspec.json.encode(after))
    if failed:
        raise Ql3Error(
            "could not install {packages}; check the names, or set a mirror with `ql3 deps mirror`",
            packages=", ".join(failed),
        )
    print(f"Packages installed: {len(requirements)}.")


def _record_path(manager: Manager) -> str:
    return f"{PACKAGES}/{manager}/installed.json"


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Create a manager's folder if need be, and keep other installs out of it."""
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _empty(folder: str) -> None:
    """Remove all that a folder holds. The folder stays, since the job's rights are tied to it."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry.path, ignore_errors=True)
        else:
            os.unlink(entry.path)


def _install(installer: _Installer, requirements: list[str]) -> list[str]:
    """Install requirements together, or failing that one by one. Return those that failed."""
    if not requirements or installer.install(requirements):
        return []
    if len(requirements) == 1:
        return requirements
    return [requirement for requirement in requirements if not installer.install([requirement])]


class _Pip:
    """Fills a virtual environment of the jobs' Python.

    It uses ql3's own pip, because Debian's Python comes without one.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._python = _find_program("python3")
        minor_version, _, _ = _version_of(self._python).rpartition(".")
        self.runtime = f"{folder} {self._python} {minor_version}"

    def create(self, root: str) -> None:
        options = ["--without-pip", "--system-site-packages"]
        if not _succeeds([self._python, "-m", "venv", *options, self._folder]):
            raise Ql3Error("{python} cannot make a virtual environment", python=self._python)
        # Scripts that run `pip install` themselves must reach this environment, and no other.
        for name in ("pip", "pip3"):
            script_files.write(root, f"{PACKAGES}/pip/bin/{name}", _PIP_LAUNCHER)

    def install(self, requirements: list[str]) -> bool:
        return self._run(["install", "--no-cache-dir", "--progress-bar=off", *requirements])

    def uninstall(self, names: list[str]) -> None:
        self._run(["uninstall", "--yes", *names])

    def _run(self, arguments: list[str]) -> bool:
        pip = [sys.executable, "-I", "-m", "pip", "--python", f"{self._folder}/bin/python3"]
        return _succeeds([*pip, "--disable-pip-version-check", "--no-input", *arguments])


class _Npm:
    """Fills a `node_modules` folder, with the npm and Node that the jobs use."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._npm = _find_program("npm")
        major_version, _, _ = _version_of(_find_program("node")).partition(".")
        self.runtime = major_version

    def create(self, root: str) -> None:
        script_files.write(root, f"{PACKAGES}/npm/package.json", b'{"private": true}\n')
        # `import` ignores NODE_PATH, and looks only in the folders above a script.
        with suppress(FileExistsError):  # The runner makes it for a sandboxed install.
            os.symlink(f"{PACKAGES}/npm/node_modules", f"{root}/node_modules")

    def install(self, requirements: list[str]) -> bool:
        return self._run("install", requirements)

    def uninstall(self, names: list[str]) -> None:
        self._run("uninstall", names)

    def _run(self, subcommand: str, packages: list[str]) -> bool:
        location = ["--prefix", self._folder, f"--cache={self._folder}/.cache"]
        quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
        return _succeeds([self._npm, subcommand, *location, *quiet, *packages])


def _find_program(name: str) -> str:
    """Return the path of the machine's own program, rather than of one among the packages."""
    folders = [folder for folder in os.environ["PATH"].split(":") if f"/{PACKAGES}/" not in folder]
    path = shutil.which(name, path=":".join(folders))
    if path is None:
        raise Ql3Error(
            "{program} is not on the jobs' PATH; install it, "
            "or add its folder to the setting job_path",
            program=name,
        )
    return path


def _version_of(program: str) -> str:
    process = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    return process.stdout.strip()


def _succeeds(command: list[str]) -> bool:
    return subprocess.run(command, check=False).returncode == 0
