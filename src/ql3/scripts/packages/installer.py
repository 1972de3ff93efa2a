"""What an install asks of a package manager, and what both managers need to answer."""

import os
import shutil
import subprocess
from typing import NamedTuple, Protocol

from ql3.deployment.folder import PACKAGES
from ql3.model.errors import Ql3Error
from ql3.model.packages import Manager


class Package(NamedTuple):
    """An installed package."""

    name: str
    files: list[str]
    """Those that it should have: relative to the manager's folder, or absolute outside it."""


class Needs(NamedTuple):
    """What a requirement takes: its own package, those which that one needs, and so on."""

    keys: list[str]
    """The packages that are there."""
    is_met: bool
    """Whether that is all of them."""


class Contents(Protocol):
    """The packages in a folder at one moment."""

    packages: dict[str, Package]
    """By a key that differs between two versions of a package."""

    def needs(self, requirement: str) -> Needs:
        """Return what a requirement takes."""


class Installer(Protocol):
    """A package manager. It works on a manager's folder, or on a draft of one."""

    manager: Manager
    runtime: str
    """Identifies the interpreter. When it changes, everything is installed afresh."""

    def create(self, folder: str) -> None:
        """Set up an empty folder."""

    def is_set_up(self, folder: str) -> bool:
        """Return whether packages can be added to a folder."""

    def links(self, folder: str) -> dict[str, str]:
        """Return the paths that all the packages rest on, and the file that each leads to."""

    def contents(self, folder: str) -> Contents:
        """Look at what a folder holds."""

    def install(self, folder: str, requirements: list[str], kept: list[str]) -> bool:
        """Install requirements in a way that suits the kept ones. Return whether it succeeded."""

    def prune(self, folder: str, kept: list[str], candidates: set[str]) -> bool:
        """Remove those of the candidates that nothing needs. Return whether it succeeded."""

    def discard(self, folder: str, key: str, files: list[str]) -> None:
        """Delete what is left of a package, so that the next install brings it anew."""


def find_program(name: str) -> str:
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


def output_of(command: list[str]) -> str:
    """Return what a command prints."""
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def succeeds(command: list[str], **variables: str) -> bool:
    """Run a command, with its output in the job's log."""
    return subprocess.run(command, env=os.environ | variables, check=False).returncode == 0
