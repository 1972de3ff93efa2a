"""Keeps the idle daemon small."""

import ctypes
import gc
import re
import sys
from importlib import import_module

from ql3 import lean_start

_C_LIBRARY = ctypes.CDLL(None)


def import_libraries() -> None:
    """Import msgspec and zoneinfo, and keep nothing else. Call this before any other import."""
    lean_start.import_msgspec_alone()
    # msgspec needs `uuid`, which uses `platform` only while it is being imported.
    vars(import_module("uuid")).pop("platform", None)
    sys.modules.pop("platform", None)
    re.purge()
    gc.collect()
    lean_start.import_zoneinfo_alone()


def give_back() -> None:
    """Return to the kernel the memory that start-up or a burst of work has left free."""
    gc.collect()
    # glibc keeps freed memory unless it is asked. musl has no such call, and needs none.
    if hasattr(_C_LIBRARY, "malloc_trim"):
        _C_LIBRARY.malloc_trim(0)
