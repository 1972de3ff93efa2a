"""Tells whether anything has changed in some folders, at the cost of one system call."""

import errno
import os
import select
from contextlib import suppress

from ql3.runner.sandbox import kernel

_IN_ATTRIB = 0x4
_IN_MOVED_FROM = 0x40
_IN_MOVED_TO = 0x80
_IN_CREATE = 0x100
_IN_DELETE = 0x200
_EVENTS = _IN_ATTRIB | _IN_MOVED_FROM | _IN_MOVED_TO | _IN_CREATE | _IN_DELETE
_READ_SIZE = 65_536


class Changes:
    """Watches the names and modes in folders, and the table of mounts."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._inotify: int = kernel.C_LIBRARY.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._blind = self._inotify < 0
        if not self._blind:
            self._poll.register(self._inotify, select.POLLIN)
        self._poll.register(os.open("/proc/self/mounts", os.O_RDONLY), select.POLLPRI)

    def watch(self, folder: str) -> None:
        """Watch a folder from now on. Call this before reading it, so that no change is missed."""
        try:
            path = os.fsencode(folder)
            kernel.checked(kernel.C_LIBRARY.inotify_add_watch(self._inotify, path, _EVENTS))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
                self._blind = True

    def happened(self) -> bool:
        """Tell whether there may have been a change since the last call.

        That is always so once the account has run out of inotify's instances or watches.
        """
        if self._blind:
            return True
        if not self._poll.poll(0):
            return False
        with suppress(BlockingIOError):
            while os.read(self._inotify, _READ_SIZE):
                pass
        return True
