"""Runs first in a job's Python, which may be any version: large values, `QLAPI`, `requests`, then the user's hook."""

from __future__ import annotations

import builtins
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

# A script's own `notify` comes before ours, wherever on the path it lies.
_ours = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [*(folder for folder in sys.path if folder != _ours), _ours]

if "QL3_VALUES_FD" in os.environ:
    with open(int(os.environ.pop("QL3_VALUES_FD")), "rb") as _values:
        for _pair in _values.read().split(b"\0")[:-1]:
            _name, _, _value = _pair.partition(b"=")
            os.environb[_name] = _value
            os.unsetenv(
                _name
            )  # Left in the real environment, it would keep any program from starting.


class _Api:
    """Each method takes one dict, and returns one with `code`, and `data` or `message`."""

    def notify(self, *arguments: object, **overrides: object) -> None:
        __import__("notify").send(*arguments, **overrides)

    def __getattr__(self, name: str) -> object:
        if name not in dir(self):
            raise AttributeError(f"QLAPI has no {name}")
        return lambda argument=None: __import__("ql3_api").call(name, argument)

    def __dir__(self) -> list[str]:
        return ["notify", *os.environ.get("QL3_API", "").split()]


class _Assumed:
    """2.x comes with `requests`. A job that finds none gets ql3's own copy, and nothing else of ql3's."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        lent = name in ("requests", "urllib3", "certifi", "idna", "charset_normalizer")
        return PathFinder.find_spec(name, [os.environ.get("QL3_LIBRARIES", "")]) if lent else None


vars(builtins)["QLAPI"] = _Api()
sys.meta_path.append(_Assumed)

_hook = os.path.join(os.environ.get("dir_config", ""), "task_before.py")  # noqa: SIM112
if os.environ.pop("QL3_FIRST", None) and os.path.isfile(_hook):
    import runpy

    runpy.run_path(_hook)
