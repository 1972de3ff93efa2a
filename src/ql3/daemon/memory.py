"""Keeps the idle daemon small."""

import ctypes
import gc
import os
import re
import sys
from importlib import import_module

_C_LIBRARY = ctypes.CDLL(None)


def import_msgspec_alone() -> None:
    """Import msgspec without the large modules that come along with it, and are of no use here.

    Call this before anything else imports msgspec.
    """
    # msgspec does not need typing_extensions, but imports it if it can, with `inspect` and `ast`.
    loaded = sys.modules.get("typing_extensions")
    sys.modules["typing_extensions"] = loaded  # type: ignore[assignment]
    try:
        import_module("msgspec")
    finally:
        if loaded is None:
            del sys.modules["typing_extensions"]

    # msgspec needs `uuid`, which uses `platform` only while it is being imported.
    vars(import_module("uuid")).pop("platform", None)
    sys.modules.pop("platform", None)
    re.purge()
    gc.collect()


def import_zoneinfo_alone() -> None:
    """Import zoneinfo without Python's build settings, in which it looks up the host's zones.

    Our zones come from the tzdata package. Call this before anything else imports zoneinfo.
    """
    if "PYTHONTZPATH" not in os.environ:
        os.environ["PYTHONTZPATH"] = ""
        import_module("zoneinfo")
        del os.environ["PYTHONTZPATH"]


def give_back() -> None:
    """Return to the kernel the memory that start-up or a burst of work has left free."""
    gc.collect()
    # glibc keeps freed memory unless it is asked. musl has no such call, and needs none.
    if hasattr(_C_LIBRARY, "malloc_trim"):
        _C_LIBRARY.malloc_trim(0)
