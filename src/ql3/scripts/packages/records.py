"""The record that an install leaves in a manager's folder, and what it says of that folder now."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from ql3.deployment import script_files
from ql3.deployment.folder import PACKAGES
from ql3.model.errors import Ql3Error
from ql3.model.fields import Record
from ql3.model.packages import Manager

FILE_NAME = "installed.json"


class Fingerprint(Record):
    """A package's files as they were installed."""

    sizes: dict[str, dict[str, int]]
    """By folder, and then by name. A folder is relative to the manager's, or absolute."""
    digest: str
    intact: bool = True
    """False once an install has found it damaged."""

    @property
    def paths(self) -> list[str]:
        """The paths of its files."""
        return [f"{folder}/{name}" for folder, sizes in self.sizes.items() for name in sizes]


class Installed(Record):
    """What a manager's folder holds."""

    runtime: str = ""
    """The interpreter that the packages were built for."""
    machine: str = ""
    """The kind of processor that they were built for."""
    requirements: dict[str, bool] = {}
    """Whether the last install left each requirement whole."""
    links: dict[str, str] = {}
    """What all the packages rest on: paths in the folder, and the file that each must lead to."""
    needs: dict[str, list[str]] = {}
    """The keys of all the packages that each requirement takes. Release 0.1.0 recorded none."""
    packages: dict[str, Fingerprint] = {}

    def is_for(self, runtime: str) -> bool:
        """Return whether the packages suit this machine and an interpreter, as far as is known."""
        # Release 0.1.0 put the folder's path before pip's runtime, and recorded no machine.
        is_same_runtime = not self.runtime or self.runtime.endswith(runtime)
        return is_same_runtime and self.machine in ("", os.uname().machine)


def read(root: str, manager: Manager) -> Installed:
    """Return a manager's record. A missing or unreadable one counts as empty."""
    # Release 0.1.0 kept the record beside the folder, where a sandboxed install cannot write.
    for path in (_path(manager), f"{PACKAGES}/{manager}.json"):
        with suppress(Ql3Error, msgspec.DecodeError):
            return msgspec.json.decode(script_files.read(root, path), type=Installed)
    return Installed()


def write(root: str, manager: Manager, record: Installed) -> None:
    """Replace a manager's record."""
    script_files.write(root, _path(manager), msgspec.json.encode(record), mode=0o644)


def folder_of(root: str, manager: Manager) -> str:
    """Return the folder of a manager's packages."""
    return f"{root}/{PACKAGES}/{manager}"


def whole_requirements(folder: str, record: Installed) -> set[str]:
    """Return the requirements whose every file is there, with its size. It reads no file."""
    for path, target in record.links.items():
        reached = os.path.realpath(f"{folder}/{path}")
        if reached != os.path.realpath(os.path.join(folder, target)) or not os.path.isfile(reached):
            return set()
    whole = {key for key, known in record.packages.items() if _has_sizes(folder, known)}
    return {
        requirement
        for requirement, keys in record.needs.items()
        if record.requirements.get(requirement) and whole.issuperset(keys)
    }


def fingerprint(folder: str, paths: Iterable[str]) -> Fingerprint:
    """Return the fingerprint of those of these files that can be read."""
    sizes: dict[str, dict[str, int]] = {}
    digest = hashlib.sha256()
    for path in sorted(set(paths)):
        full_path = os.path.join(folder, path)
        with suppress(OSError):
            digest.update(_digest_of(full_path))
            parent, name = os.path.split(path)
            sizes.setdefault(parent or ".", {})[name] = os.lstat(full_path).st_size
    return Fingerprint(sizes=sizes, digest=digest.hexdigest())


def _digest_of(path: str) -> bytes:
    if os.path.islink(path):
        return os.readlink(os.fsencode(path))
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _has_sizes(folder: str, known: Fingerprint) -> bool:
    try:
        for parent, sizes in known.sizes.items():
            full_parent = os.path.join(folder, parent)
            for name, size in sizes.items():
                if os.lstat(f"{full_parent}/{name}").st_size != size:
                    return False
    except (OSError, ValueError):
        return False
    return True


def _path(manager: Manager) -> str:
    return f"{PACKAGES}/{manager}/{FILE_NAME}"
