"""Spares a starting process the work that libraries and the collector would do in vain.

Each function must be called before anything else imports the library in question. So a program's
entry point imports only this module, and the rest of the program afterwards.
"""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_NEW_OBJECTS_BEFORE_COLLECTING = 100_000
"""More than a command's imports make. They leave no garbage, so a collection would find none."""


def prepare_command() -> None:
    """Prepare a process that does one thing and ends."""
    gc.set_threshold(_NEW_OBJECTS_BEFORE_COLLECTING)
    # Python's exit collects several times, whatever the threshold, but passes over what is frozen.
    atexit.register(gc.freeze)
    import_msgspec_alone()
    import_zoneinfo_alone()


@contextmanager
def importing() -> Iterator[None]:
    """Keep the collector away from what a process that stays imports, now and later."""
    gc.disable()
    import_msgspec_alone()
    yield
    gc.freeze()
    gc.enable()


def import_msgspec_alone() -> None:
    """Import msgspec without the large modules that come along with it."""
    # msgspec does not need typing_extensions, but imports it if it can, with `inspect` and `ast`.
    loaded = sys.modules.get("typing_extensions")
    sys.modules["typing_extensions"] = loaded  # type: ignore[assignment]
    try:
        import_module("msgspec")
    finally:
        if loaded is None:
            del sys.modules["typing_extensions"]


def import_zoneinfo_alone() -> None:
    """Import zoneinfo without Python's build settings, in which it looks up the host's zones.

    Our zones come from the tzdata package.
    """
    if "PYTHONTZPATH" not in os.environ:
        os.environ["PYTHONTZPATH"] = ""
        import_module("zoneinfo")
        del os.environ["PYTHONTZPATH"]
