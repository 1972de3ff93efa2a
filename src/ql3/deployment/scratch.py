"""Scratch folders for copies of a database, which no failure or signal leaves behind.

A folder is locked for as long as it is in use. So one whose process was killed can be told from a
live one, and whoever next works there removes it.
"""

import fcntl
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

PREFIX = ".ql3-backup-"


class _Terminated(BaseException):
    """A signal asked this process to end."""

    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Have TERM and HUP unwind the block, as INT does, before they end the process.

    A signal that is ignored, as under `nohup`, or that has a handler already is left alone.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    caught = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]

    def unwind(received: int, _: object) -> None:
        for number in caught:  # A second signal must not cut the cleaning short.
            signal.signal(number, signal.SIG_IGN)
        raise _Terminated(received)

    try:
        for number in caught:
            signal.signal(number, unwind)
        yield
    except _Terminated as terminated:
        if terminated.number not in caught:
            raise
        signal.signal(terminated.number, signal.SIG_DFL)
        signal.raise_signal(terminated.number)
        sys.exit(128 + terminated.number)  # Process 1 of a container outlives that signal.
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def folder(parent: str, *, noted_in: str | None = None) -> Iterator[str]:
    """Yield a new private folder in `parent`, and remove it afterwards.

    A link to it is kept in the folder `noted_in`, so that sweeping there finds it too.
    """
    sweep(parent)
    with unwinding_on_signals(), ExitStack() as cleanup:
        path = _make_locked(parent, cleanup)
        if noted_in:
            sweep(noted_in)
            link = os.path.join(noted_in, os.path.basename(path))
            # A full or read-only disk is the best of reasons to back up to another.
            with suppress(OSError):
                os.symlink(os.path.abspath(path), link)
                cleanup.callback(_remove_link, link)
        yield path


def _make_locked(parent: str, cleanup: ExitStack) -> str:
    """Make a folder and lock it. Try again if another process sweeps it away in between."""
    while True:
        path = tempfile.mkdtemp(prefix=PREFIX, dir=parent)
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            cleanup.callback(shutil.rmtree, path, ignore_errors=True)
            with suppress(OSError):  # Where there are no locks, nothing is swept either.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.path.isdir(path):
                return path


def _remove_link(link: str) -> None:
    with suppress(OSError):
        os.unlink(link)


def sweep(parent: str) -> None:
    """Remove this user's abandoned scratch folders that lie in a folder, or are noted there."""
    try:
        names = [name for name in os.listdir(parent) if name.startswith(PREFIX)]
    except OSError:
        return
    for name in names:
        with suppress(OSError):  # It is in use, or has just gone.
            _remove_abandoned(os.path.join(parent, name))


def _remove_abandoned(path: str) -> None:
    if os.lstat(path).st_uid != os.geteuid():
        return
    if os.path.islink(path):
        target = os.readlink(path)
        if os.path.basename(target) == os.path.basename(path) and not os.path.islink(target):
            with suppress(FileNotFoundError):
                _remove_abandoned(target)
            os.unlink(path)
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(path)
    finally:
        os.close(descriptor)
