"""Runs first in a job's Python, which may be of any version.

It provides the large values, `QLAPI` and `requests`, adapts imports and pip to the sandbox, and
then runs the user's own `sitecustomize` and hook.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

_LARGEST_EXPORTED_VALUE = 32_768
_LENT_PACKAGES = ("requests", "urllib3", "certifi", "idna", "charset_normalizer", "pip")
_PRELOADED = """
    base64 bisect bz2 calendar collections contextlib copy copyreg datetime email encodings enum
    fnmatch functools hashlib heapq hmac http ipaddress json keyword linecache locale logging lzma
    math mimetypes operator pathlib pkgutil queue quopri random re reprlib select selectors
    shutil signal smtplib socket ssl string stringprep struct subprocess tempfile textwrap threading
    token tokenize traceback types typing unicodedata urllib warnings weakref zipfile zlib
"""
"""2.x imports these before a script starts, so a file of such a name beside it does no harm."""

_OURS = os.path.dirname(os.path.abspath(__file__))
_SCRIPTS = os.environ.get("dir_scripts")  # noqa: SIM112
_IS_FIRST = bool(os.environ.pop("QL3_FIRST", None))
"""Whether `task` started this process for its script."""


class _Api:
    """`QLAPI`. Each method takes one dict, and returns one with `code`, and `data` or `message`."""

    def notify(self, *arguments: object, **overrides: object) -> None:
        """Send a message, as `notify.send` does."""
        from runpy import run_path

        # By its path, since a `notify` of the user's may be anything.
        run_path(os.path.join(_OURS, "notify.py"))["send"](*arguments, **overrides)

    def __getattr__(self, name: str) -> object:
        if name not in dir(self):
            raise AttributeError(f"QLAPI has no {name}")

        def method(argument: object = None) -> object:
            return import_module("ql3_api").call(name, argument)

        return method

    def __dir__(self) -> list[str]:
        return ["notify", *os.environ.get("QL3_API", "").split()]


class _LibraryFinder:
    """Keeps the user's files from standing in for common libraries, and lends some of ql3's.

    2.x has `requests` and `pip`, so a job that has none gets those, and nothing else.
    """

    def __init__(self) -> None:
        self._names = {*_LENT_PACKAGES, "usercustomize"}
        self._skipped = {_SCRIPTS}
        if _IS_FIRST:
            self._names.update(_PRELOADED.split())
            script, *_ = getattr(sys, "argv", ["./script"])  # Python 3.7 sets it later.
            self._skipped.add(os.path.dirname(os.path.realpath(script)))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Look for a common library on the path, but not among the scripts."""
        if name not in self._names:
            return None
        folders = [folder for folder in sys.path if folder not in self._skipped]
        if name in _LENT_PACKAGES:
            folders.append(os.environ.get("QL3_LIBRARIES", _OURS))
        spec = PathFinder.find_spec(name, folders)
        if (
            spec is None and name == "usercustomize"
        ):  # The next finder would look among the scripts.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def _run_next_sitecustomize() -> None:
    """Run the `sitecustomize` that ours hides, such as one on the user's PYTHONPATH."""
    folders = [folder for folder in sys.path if folder not in (_OURS, _SCRIPTS)]
    spec = PathFinder.find_spec("sitecustomize", folders)
    if spec is None or spec.origin is None:
        return
    try:
        with open(spec.origin, "rb") as file:
            code = compile(file.read(), spec.origin, "exec")
        exec(code, {"__name__": spec.name, "__file__": spec.origin})
    except Exception as error:
        print(f"task: {spec.origin} failed: {error!r}", file=sys.stderr)


def _put_our_folders_last() -> None:
    """End the path with the top of the scripts, and then with our own folder.

    So a folder among the scripts cannot stand in for a library, and any `notify` comes before ours.
    """
    sys.path[:] = [folder for folder in sys.path if folder != _OURS]
    if _SCRIPTS:
        sys.path.append(_SCRIPTS)
    sys.path.append(_OURS)


def _adapt_to_sandbox() -> None:
    if os.environ.get("QL3_SANDBOXED"):
        import_module("ql3_sandbox").adapt()


def _read_large_values() -> None:
    """Add the values that `task` could not export to `os.environ`."""
    descriptor = os.environ.pop("QL3_VALUES_FD", None)
    if descriptor is None:
        return
    try:
        with open(int(descriptor), "rb") as file:
            *pairs, _ = file.read().split(b"\0")
    except OSError:
        return  # A program between `task` and us has closed it.
    for pair in pairs:
        name, _, value = pair.partition(b"=")
        os.environb[name] = value
    _hold_back_large_values()


def _hold_back_large_values() -> None:
    """Take large values out of the real environment, where they keep programs from starting."""
    for name, value in os.environb.items():
        if len(value) > _LARGEST_EXPORTED_VALUE:
            os.unsetenv(name)


def _run_hook() -> None:
    """Run `task_before.py`, which may import the files beside it."""
    config = os.environ["dir_config"]  # noqa: SIM112
    hook = os.path.join(config, "task_before.py")
    if not os.path.isfile(hook):
        return
    import runpy

    sys.path.append(config)
    try:
        runpy.run_path(hook, run_name="task_before")
    except SystemExit as request:
        _end_in_hook(request.code)
    except Exception:
        print("task: task_before.py failed. The script runs all the same.", file=sys.stderr)
        import_module("traceback").print_exc()
    finally:
        sys.path[:] = [folder for folder in sys.path if folder != config]
    _hold_back_large_values()


def _end_in_hook(code: object) -> None:
    """Exit as `sys.exit` would. So early in its start, Python takes that for a crash."""
    if not isinstance(code, (int, type(None))):
        print(code, file=sys.stderr)
        code = 1
    print("task: the job ended in task_before.py, so its command did not run", file=sys.stderr)
    os._exit(code or 0)


_adapt_to_sandbox()
_put_our_folders_last()
_read_large_values()
vars(builtins)["QLAPI"] = _Api()
sys.meta_path.insert(sys.meta_path.index(PathFinder), _LibraryFinder())
_run_next_sitecustomize()
if _IS_FIRST:
    _run_hook()
