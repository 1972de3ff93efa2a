"""Fills a `node_modules` folder, with the npm and Node that the jobs use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ql3.deployment import script_files
from ql3.model.packages import Manager, name_of
from ql3.scripts.packages import drafts
from ql3.scripts.packages.installer import Needs, Package, find_program, output_of, succeeds

_MODULES = "node_modules"


class _Manifest(msgspec.Struct, rename="camel"):
    """A `package.json`. Old packages have other types than npm documents in these fields."""

    version: object = ""
    dependencies: object = None
    optional_dependencies: object = None
    peer_dependencies: object = None
    bundle_dependencies: object = None
    bundled_dependencies: object = None

    def bundled(self) -> set[str]:
        """Return the dependencies that come inside the package. npm takes either spelling."""
        listed = self.bundle_dependencies or self.bundled_dependencies
        return _names(self.dependencies if listed is True else listed)


class Contents:
    """The packages in a folder's `node_modules`, and in those of its packages."""

    def __init__(self, folder: str) -> None:
        self.packages: dict[str, Package] = {}
        self._folder = folder
        self._manifests: dict[str, _Manifest] = {}
        self._add_modules(_MODULES)
        self._add_programs()

    def needs(self, requirement: str) -> Needs:
        """Return what a requirement takes. Versions are left to npm."""
        own = self._resolve(name_of("npm", requirement), "")
        if own is None:
            return Needs(keys=[], is_met=False)
        is_met = True
        seen = {own}
        pending = [own]
        while pending:
            path = pending.pop()
            manifest = self._manifests[path]
            # npm never fetches a bundled package, not even one that the bundle lacks.
            optional = _names(manifest.optional_dependencies) | manifest.bundled()
            required = _names(manifest.dependencies) - optional
            for name in required | optional | _names(manifest.peer_dependencies):
                found = self._resolve(name, path)
                if found is None:
                    is_met = is_met and name not in required
                elif found not in seen:
                    seen.add(found)
                    pending.append(found)
        return Needs(keys=sorted(map(self._key, seen)), is_met=is_met)

    def _resolve(self, name: str, path: str) -> str | None:
        """Return the package that Node finds under a name, from the package at `path`."""
        for parent in (Path(path), *Path(path).parents):
            candidate = str(parent / _MODULES / name)
            if candidate in self._manifests:
                return candidate
        return None

    def _key(self, path: str) -> str:
        return f"{path}@{self._manifests[path].version}"

    def _add_modules(self, modules: str) -> None:
        top = Path(self._folder, modules)
        for file in (*top.glob("[!.@]*/package.json"), *top.glob("@*/*/package.json")):
            name = str(file.parent.relative_to(top))
            path = f"{modules}/{name}"
            manifest = _read_manifest(file)
            if manifest is None:
                continue
            self._manifests[path] = manifest
            if file.parent.is_symlink():  # A package may depend on a folder of its own.
                self.packages[self._key(path)] = Package(name=name, files=[path])
            else:
                self.packages[self._key(path)] = Package(name=name, files=list(self._files(path)))
                self._add_modules(f"{path}/{_MODULES}")

    def _files(self, path: str) -> Iterator[str]:
        for parent, folders, names in os.walk(f"{self._folder}/{path}"):
            relative_parent = parent.removeprefix(f"{self._folder}/")
            if relative_parent == path and _MODULES in folders:
                folders.remove(_MODULES)
            yield from (f"{relative_parent}/{name}" for name in names if name.isprintable())

    def _add_programs(self) -> None:
        """Count each link in `.bin` among the files of the package that it leads to."""
        for link in Path(self._folder, _MODULES, ".bin").glob("*"):
            with suppress(OSError):
                target = Path(os.path.normpath(f"{_MODULES}/.bin/{link.readlink()}"))
                for path in self._manifests.keys() & set(map(str, target.parents)):
                    self.packages[self._key(path)].files.append(f"{_MODULES}/.bin/{link.name}")


class Npm:
    """Installs npm packages."""

    manager: Manager = "npm"

    def __init__(self, cache: str) -> None:
        self._cache = cache
        self._npm = find_program("npm")
        major_version, _, _ = output_of([find_program("node"), "--version"]).partition(".")
        self.runtime = major_version

    def create(self, folder: str) -> None:
        """Make an empty project."""
        os.makedirs(f"{folder}/{_MODULES}")
        _write_manifest(folder, {})

    def is_set_up(self, folder: str) -> bool:
        """Return whether the folder of the packages is there."""
        return os.path.isdir(f"{folder}/{_MODULES}")

    def links(self, folder: str) -> dict[str, str]:
        """Return nothing, since any Node finds the packages."""
        return {}

    def contents(self, folder: str) -> Contents:
        """Look at what a folder holds."""
        return Contents(folder)

    def install(self, folder: str, requirements: list[str], kept: list[str]) -> bool:
        """Install requirements, and remove what neither they nor the kept ones need."""
        saved = _read_manifest(Path(folder, "package.json")) or _Manifest()
        ranges = saved.dependencies if isinstance(saved.dependencies, dict) else {}
        names = [name_of("npm", requirement) for requirement in (*kept, *requirements)]
        present = {package.name for package in Contents(folder).packages.values()}
        # The ranges that npm saved keep it from taking other packages to a new major version.
        _write_manifest(
            folder, {name: ranges.get(name, "*") for name in names if name in {*ranges, *present}}
        )
        # npm would trust this summary instead of looking, and would rewrite it in place.
        Path(folder, _MODULES, ".package-lock.json").unlink(missing_ok=True)
        options = ["--prefix", folder, f"--cache={self._cache}"]
        options += ["--no-audit", "--no-fund", "--no-update-notifier"]
        options += ["--logs-max=0"]  # Errors would name a log file that goes with the cache.
        options += ["--omit-lockfile-registry-resolved"]  # The mirror may change.
        return succeeds([self._npm, "install", *options, *requirements])

    def prune(self, folder: str, kept: list[str], candidates: set[str]) -> bool:
        """Remove all that the kept requirements do not need."""
        contents = Contents(folder)
        needed = {key for requirement in kept for key in contents.needs(requirement).keys}
        unneeded = (candidates & contents.packages.keys()) - needed
        return not unneeded or self.install(folder, [], kept)

    def discard(self, folder: str, key: str, files: list[str]) -> None:
        """Delete a package's folder, or the link that stands for it."""
        path, _, _ = key.rpartition("@")
        drafts.remove(f"{folder}/{path}")


def _read_manifest(file: Path) -> _Manifest | None:
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig", "replace"), type=_Manifest)
    except (OSError, msgspec.DecodeError):
        return None


def _write_manifest(folder: str, dependencies: dict[str, str]) -> None:
    content = msgspec.json.encode({"private": True, "dependencies": dependencies})
    script_files.write(folder, "package.json", content, mode=0o644)


def _names(dependencies: object) -> set[str]:
    return set(map(str, dependencies)) if isinstance(dependencies, dict | list) else set()
