"""Fills a virtual environment of the jobs' Python.

It uses ql3's own pip, because Debian's Python comes without one.
"""

import csv
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ql3.deployment import pip_programs, script_files
from ql3.model.errors import Ql3Error
from ql3.model.packages import Manager
from ql3.scripts.packages.installer import Needs, Package, find_program, output_of, succeeds

_LAUNCHER = b'#!/bin/sh\nexec "$QL3_PYTHON" -I -m pip --python "${0%/*}/python3" "$@"\n'
_PYTHON = "bin/python3"
_CONFIG = "pyvenv.cfg"
_DESCRIBE_PYTHON = """
import json, platform, sys
markers = {
    "python_version": "%d.%d" % sys.version_info[:2],
    "python_full_version": platform.python_version(),
    "implementation_name": sys.implementation.name,
    "platform_python_implementation": platform.python_implementation(),
}
print(json.dumps({"path": sys.path, "markers": markers}))
"""
_METADATA_FILES = {".dist-info": "METADATA", ".egg-info": "PKG-INFO"}


class _Python(msgspec.Struct):
    """What an environment's Python says of itself."""

    path: list[str] = []
    markers: dict[str, str] = {}


class _Distribution(msgspec.Struct, kw_only=True):
    """An installed package, as its metadata describes it."""

    key: str
    """The path of its metadata, which holds its version."""
    version: str
    requires: list[str]


class Contents:
    """The packages that an environment's Python finds, those of the machine included."""

    def __init__(self, folder: str) -> None:
        self.packages: dict[str, Package] = {}
        self._folder = Path(folder).resolve()
        self._python = _describe(folder)
        self._by_name: dict[str, _Distribution] = {}
        for entry in self._python.path:
            for metadata in sorted(Path(entry).resolve().glob("*-info")):
                with suppress(OSError, KeyError, csv.Error):  # Such a package counts as missing.
                    self._add(metadata)

    def needs(self, requirement: str) -> Needs:
        """Return what a requirement takes.

        Only its own version is compared. pip settles the others, and may have been overruled.
        """
        wanted = next(_parsed([requirement]), None)
        own = self._by_name.get(canonicalize_name(wanted.name)) if wanted else None
        if wanted is None or own is None:
            return Needs(keys=[], is_met=False)
        is_met = not wanted.specifier or wanted.specifier.contains(own.version, prereleases=True)
        seen: set[tuple[str, str]] = set()
        pending = [wanted]
        while pending:
            needed = pending.pop()
            distribution = self._by_name.get(canonicalize_name(needed.name))
            if distribution is None:
                is_met = False
                continue
            for extra in ("", *needed.extras):
                if (distribution.key, extra) not in seen:
                    seen.add((distribution.key, extra))
                    pending += self._requirements_of(distribution, extra)
        return Needs(keys=sorted({key for key, _ in seen}), is_met=is_met)

    def _requirements_of(self, distribution: _Distribution, extra: str) -> list[Requirement]:
        markers = self._python.markers | {"extra": extra}
        return [
            requirement
            for requirement in _parsed(distribution.requires)
            if requirement.marker is None or requirement.marker.evaluate(markers)
        ]

    def _add(self, metadata: Path) -> None:
        file = metadata / _METADATA_FILES[metadata.suffix] if metadata.is_dir() else metadata
        fields, _ = parse_email(file.read_bytes())
        name = canonicalize_name(fields["name"])
        if name in self._by_name:  # One that comes earlier on the path hides it.
            return
        if metadata.is_relative_to(self._folder):
            key = str(metadata.relative_to(self._folder))
            files = [str(file.relative_to(self._folder)), *self._listed_files(metadata)]
        else:
            key, files = str(metadata), [str(file)]
        requires = fields.get("requires_dist", [])
        self._by_name[name] = _Distribution(key=key, version=fields["version"], requires=requires)
        self.packages[key] = Package(name=name, files=files)

    def _listed_files(self, metadata: Path) -> list[str]:
        """Return the files that pip noted for a package, without what Python compiles anew."""
        if metadata.suffix != ".dist-info":
            return []
        site = metadata.parent.relative_to(self._folder)
        with open(metadata / "RECORD", newline="", encoding="utf-8", errors="replace") as file:
            paths = [os.path.normpath(site / row[0]) for row in csv.reader(file) if row]
        return [path for path in paths if "__pycache__" not in path and _is_inside(path)]


class Pip:
    """Installs pip packages."""

    manager: Manager = "pip"

    def __init__(self) -> None:
        self._python = find_program("python3")
        minor_version, _, _ = output_of([self._python, "--version"]).rpartition(".")
        self.runtime = f"{self._python} {minor_version}"

    def create(self, folder: str) -> None:
        """Make a virtual environment that holds no path of its own, so that it can move."""
        options = ["--without-pip", "--system-site-packages"]
        if not succeeds([self._python, "-I", "-m", "venv", *options, folder]):
            raise Ql3Error("{python} cannot make a virtual environment", python=self._python)
        for script in Path(folder, "bin").glob("[Aa]ctivate*"):
            script.unlink()
        # Scripts that run `pip install` themselves must reach this environment, and no other.
        for name in ("pip", "pip3"):
            script_files.write(folder, f"bin/{name}", _LAUNCHER)

    def is_set_up(self, folder: str) -> bool:
        """Return whether the environment and its Python are there."""
        return all(os.path.isfile(f"{folder}/{path}") for path in (_CONFIG, _PYTHON))

    def links(self, folder: str) -> dict[str, str]:
        """Return the environment's Python. Another minor version would not find the packages."""
        return {_CONFIG: _CONFIG, _PYTHON: os.path.realpath(f"{folder}/{_PYTHON}")}

    def contents(self, folder: str) -> Contents:
        """Look at what an environment holds."""
        return Contents(folder)

    def install(self, folder: str, requirements: list[str], kept: list[str]) -> bool:
        """Install requirements. pip is told the kept ones too, or it would break them."""
        pip = [sys.executable, "-I", "-m", "pip", "--python", f"{folder}/{_PYTHON}"]
        pip += ["--disable-pip-version-check", "--no-input", "install", "--no-cache-dir"]
        pip += ["--progress-bar=off", "--no-warn-script-location"]
        # What lies in this job's HOME is of no use to the others.
        succeeded = succeeds([*pip, *requirements, *kept], PYTHONNOUSERSITE="1")
        pip_programs.make_movable_in(folder, "bin")
        return succeeded

    def prune(self, folder: str, kept: list[str], candidates: set[str]) -> bool:
        """Remove the candidates that nothing needs, not even what a script has installed here."""
        if not candidates:
            return True
        contents = Contents(folder)
        own = {key: package for key, package in contents.packages.items() if _is_inside(key)}
        others = [package.name for key, package in own.items() if key not in candidates]
        needed = {key for wanted in (*kept, *others) for key in contents.needs(wanted).keys}
        for key in own.keys() - needed:
            self.discard(folder, key, own[key].files)
        return True

    def discard(self, folder: str, key: str, files: list[str]) -> None:
        """Delete a package. `pip uninstall` would refuse one that has lost its list of files."""
        if not _is_inside(key):
            return
        for path in filter(_is_inside, files):
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(f"{folder}/{path}")
        shutil.rmtree(f"{folder}/{key}", ignore_errors=True)
        # Python would still import an empty folder.
        site = Path(folder, key).parent
        parents = {parent for path in files for parent in Path(folder, path).parents}
        for parent in sorted(parents, reverse=True):
            if site in parent.parents:
                shutil.rmtree(parent / "__pycache__", ignore_errors=True)
                with suppress(OSError):
                    parent.rmdir()


def _describe(folder: str) -> _Python:
    """Ask an environment's Python about itself. One that does not start finds nothing."""
    try:
        output = output_of([f"{folder}/{_PYTHON}", "-I", "-c", _DESCRIBE_PYTHON])
        # A package's start-up code may print before it.
        return msgspec.json.decode(output.rpartition("\n")[-1], type=_Python)
    except (OSError, msgspec.DecodeError):
        return _Python()


def _parsed(requirements: Iterable[str]) -> Iterator[Requirement]:
    """Yield the requirements that can be read. Old packages have some that cannot."""
    for requirement in requirements:
        with suppress(InvalidRequirement):
            yield Requirement(requirement)


def _is_inside(path: str) -> bool:
    return not path.startswith(("/", "../"))
