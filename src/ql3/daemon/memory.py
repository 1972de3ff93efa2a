"""Keeps the idle daemon small."""

import ctypes
import gc
import sys
from importlib import import_module

_C_LIBRARY = ctypes.CDLL(None)


def import_msgspec_alone() -> None:
    """Import msgspec as if typing_extensions were not installed. Call this before its first use.

    msgspec does not need that package, but imports it if it can, and `inspect` and `ast` with it.
    """
    if "typing_extensions" in sys.modules:
        return
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    try:
        import_module("msgspec")
    finally:
        del sys.modules["typing_extensions"]


def give_back() -> None:
    """Return to the kernel the memory that start-up or a burst of work has left free."""
    gc.collect()
    # glibc keeps freed memory unless it is asked. musl has no such call, and needs none.
    if hasattr(_C_LIBRARY, "malloc_trim"):
        _C_LIBRARY.malloc_trim(0)
