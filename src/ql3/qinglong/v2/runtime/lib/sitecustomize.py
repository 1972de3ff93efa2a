"""Runs first in a job's Python, which may be of any version.

It provides the large values, `QLAPI` and `requests`, adapts imports and pip to the sandbox, and
then runs the user's hook.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

_LENT_PACKAGES = ("requests", "urllib3", "certifi", "idna", "charset_normalizer", "pip")


class _Api:
    """`QLAPI`. Each method takes one dict, and returns one with `code`, and `data` or `message`."""

    def notify(self, *arguments: object, **overrides: object) -> None:
        """Send a message, as `notify.send` does."""
        import_module("notify").send(*arguments, **overrides)

    def __getattr__(self, name: str) -> object:
        if name not in dir(self):
            raise AttributeError(f"QLAPI has no {name}")

        def method(argument: object = None) -> object:
            return import_module("ql3_api").call(name, argument)

        return method

    def __dir__(self) -> list[str]:
        return ["notify", *os.environ.get("QL3_API", "").split()]


class _LentPackageFinder:
    """Lends ql3's `requests` and `pip`, and nothing else, to a job that has none. 2.x has them."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Look for a lent package among ql3's libraries."""
        if name not in _LENT_PACKAGES:
            return None
        return PathFinder.find_spec(name, [os.environ.get("QL3_LIBRARIES", "")])


def _put_our_folders_last() -> None:
    """End the path with the top of the scripts, and then with our own folder.

    So a folder among the scripts cannot stand in for a library, and any `notify` comes before ours.
    """
    ours = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != ours]
    if "dir_scripts" in os.environ:
        sys.path.append(os.environ["dir_scripts"])  # noqa: SIM112
    sys.path.append(ours)


def _adapt_to_sandbox() -> None:
    if os.environ.get("QL3_SANDBOXED"):
        import_module("ql3_sandbox").adapt()


def _read_large_values() -> None:
    """Add the values that `task` could not export to `os.environ`."""
    descriptor = os.environ.pop("QL3_VALUES_FD", None)
    if descriptor is None:
        return
    with open(int(descriptor), "rb") as file:
        *pairs, _ = file.read().split(b"\0")
    for pair in pairs:
        name, _, value = pair.partition(b"=")
        os.environb[name] = value
        # Left in the real environment, it would keep any program from starting.
        os.unsetenv(name)


def _run_hook() -> None:
    """Run `task_before.py`, but only in the process that `task` started."""
    hook = os.path.join(os.environ.get("dir_config", ""), "task_before.py")  # noqa: SIM112
    if os.environ.pop("QL3_FIRST", None) and os.path.isfile(hook):
        import runpy

        runpy.run_path(hook)


_adapt_to_sandbox()
_put_our_folders_last()
_read_large_values()
vars(builtins)["QLAPI"] = _Api()
sys.meta_path.append(_LentPackageFinder)
_run_hook()
