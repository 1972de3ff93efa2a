"""Keeps imports and `pip install` working in a sandboxed Python, which may be of any version."""

from __future__ import annotations

import os
import site
import sys
from importlib.machinery import ModuleSpec

_SCRIPTS = os.environ.get("dir_scripts", "")  # noqa: SIM112
_PIP_LOCATIONS = ("-t", "--target", "--prefix", "--root", "--user", "--no-user")


class _UnlistedFolderFinder:
    """Finds modules at the top of the scripts, which a sandboxed job cannot list."""

    def __init__(self, folder: str) -> None:
        """Serve a folder of the path if it is the top, however a script has spelt that."""
        self._folder = os.path.realpath(folder)
        if self._folder != os.path.realpath(_SCRIPTS):
            raise ImportError("the usual finder serves this folder")

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        """Look for a package or a module that the job may read."""
        path = os.path.join(self._folder, name.rpartition(".")[-1])
        for file in (f"{path}/__init__.py", f"{path}.py"):
            if _opens(file):
                from importlib.util import spec_from_file_location

                return spec_from_file_location(name, file)
        if not _opens(f"{path}/"):
            return None
        namespace = ModuleSpec(name, loader=None)
        namespace.submodule_search_locations = [path]
        return namespace


class _PipWatcher:
    """Has pip install into the job's HOME, unless it is told another place.

    pip would choose that itself if it knew that it cannot write elsewhere. But it asks `access`,
    which knows nothing of the sandbox.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        """Set pip's options when pip is imported. The other finders then look for it."""
        if name != "pip._internal":
            return
        if _SCRIPTS in sys.path:  # pip lists each folder of the path.
            sys.path.remove(_SCRIPTS)
        if not site.ENABLE_USER_SITE:
            return  # This is a virtual environment that the script made for itself.
        has_location = any(word.startswith(_PIP_LOCATIONS) for word in sys.argv)
        if not has_location and not {"PIP_TARGET", "PIP_PREFIX"} & os.environ.keys():
            os.environ.setdefault("PIP_USER", "1")
        os.environ.setdefault("PIP_BREAK_SYSTEM_PACKAGES", "1")


def adapt() -> None:
    """Adapt this process."""
    if not _opens(_SCRIPTS):
        sys.path_importer_cache.pop(_SCRIPTS, None)
        sys.path_hooks.insert(0, _UnlistedFolderFinder)
    if site.ENABLE_USER_SITE:
        _add_user_site()
    sys.meta_path.insert(0, _PipWatcher)


def _add_user_site() -> None:
    """Create the folder that pip will fill, since Python looks only in one that was there first."""
    folder = site.getusersitepackages()
    if folder in sys.path:
        return
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError:
        return
    sys.path.append(folder)


def _opens(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
