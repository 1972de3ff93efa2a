"""The job behind `ql install`: make a manager's folder hold the listed packages, and record which it does."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import msgspec

from ql3.deployment import script_files
from ql3.deployment.folder import PACKAGES
from ql3.model.errors import Invalid, NotFound, Ql3Error
from ql3.model.fields import Record
from ql3.model.packages import Manager, name_of


class Installed(Record):
    runtime: str = ""
    """The interpreter that they were built for."""
    requirements: dict[str, bool] = {}
    """Whether the last try of each succeeded."""


def installed(root: str, manager: Manager) -> Installed:
    with suppress(NotFound, Invalid, msgspec.DecodeError):
        return msgspec.json.decode(
            script_files.read(root, f"{PACKAGES}/{manager}.json"), type=Installed
        )
    return Installed()


def run(manager: Manager, requirements: list[str], root: str) -> None:
    """A package that fails keeps no other from being installed."""
    names, folder = (
        {name_of(manager, each) for each in requirements},
        f"{root}/{PACKAGES}/{manager}",
    )
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with open(f"{folder}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tool, before = (_Pip if manager == "pip" else _Npm)(folder), installed(root, manager)
        if before.runtime != tool.runtime or not os.path.isdir(folder):
            shutil.rmtree(folder, ignore_errors=True)
            tool.create(root)
            before = Installed()
        if surplus := {name_of(manager, each) for each in before.requirements} - names:
            tool.manage("uninstall", sorted(surplus))
        needed = [each for each in requirements if not before.requirements.get(each)]
        failed = needed if needed and not tool.manage("install", needed) else []
        if len(failed) > 1:
            failed = [each for each in needed if not tool.manage("install", [each])]
        after = Installed(tool.runtime, {each: each not in failed for each in requirements})
        script_files.write(root, f"{PACKAGES}/{manager}.json", msgspec.json.encode(after))
    if failed:
        raise Ql3Error(
            f"could not install {', '.join(failed)}; check the names, or set a mirror with `ql3 deps mirror`"
        )
    print(f"{len(requirements)} packages are installed.")


def _program(name: str) -> str:
    """The machine's own, rather than one among the packages."""
    path = ":".join(each for each in os.environ["PATH"].split(":") if f"/{PACKAGES}/" not in each)
    if found := shutil.which(name, path=path):
        return found
    raise Ql3Error(
        f"{name} is not on the jobs' PATH; install it, or add its folder to the setting job_path"
    )


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, check=False).returncode == 0


def _says(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


class _Pip:
    """A virtual environment of the jobs' Python, filled by ql3's own pip: Debian's Python comes without one."""

    def __init__(self, folder: str) -> None:
        self._folder, self._python = folder, _program("python3")
        self.runtime = (
            f"{folder} {self._python} {_says(self._python, '--version').rpartition('.')[0]}"
        )

    def create(self, root: str) -> None:
        if not _succeeds(
            self._python, "-m", "venv", "--without-pip", "--system-site-packages", self._folder
        ):
            raise Ql3Error(f"{self._python} cannot make a virtual environment")
        # Scripts that run `pip install` themselves must reach this environment, and no other.
        for name in ("pip", "pip3"):
            launcher = '#!/bin/sh\nexec "$QL3_PYTHON" -I -m pip --python "${0%/*}/python3" "$@"\n'
            script_files.write(root, f"{PACKAGES}/pip/bin/{name}", launcher.encode())

    def manage(self, verb: str, packages: list[str]) -> bool:
        pip = (
            sys.executable,
            "-I",
            "-m",
            "pip",
            "--python",
            f"{self._folder}/bin/python3",
            "--disable-pip-version-check",
        )
        options = ["--no-cache-dir", "--progress-bar=off"] if verb == "install" else ["--yes"]
        return _succeeds(*pip, "--no-input", verb, *options, *packages)


class _Npm:
    def __init__(self, folder: str) -> None:
        self._folder, self._npm = folder, _program("npm")
        self.runtime = _says(_program("node"), "--version").partition(".")[0]

    def create(self, root: str) -> None:
        script_files.write(root, f"{PACKAGES}/npm/package.json", b'{"private": true}\n')
        with suppress(
            FileExistsError
        ):  # `import` ignores NODE_PATH, and looks only in the folders above a script.
            os.symlink(f"{PACKAGES}/npm/node_modules", f"{root}/node_modules")

    def manage(self, verb: str, packages: list[str]) -> bool:
        quiet = "--no-audit", "--no-fund", "--no-update-notifier"
        return _succeeds(
            self._npm,
            verb,
            "--prefix",
            self._folder,
            f"--cache={self._folder}/.cache",
            *quiet,
            *packages,
        )
