"""Finds and signals this machine's processes, through /proc."""

import os
from typing import NamedTuple

# Places in /proc/PID/stat, counted from the field after the program's name.
_STATE = 0
_PARENT = 1
_GROUP = 2
_SESSION = 3
_USER_TICKS = 11
_SYSTEM_TICKS = 12
_CHILDREN_USER_TICKS = 13
_CHILDREN_SYSTEM_TICKS = 14
_THREADS = 17
_START_TICKS = 19
_RESIDENT_PAGES = 21


class Identity(NamedTuple):
    """What names a process for good, within one boot. The older of two sorts first."""

    start_ticks: int
    pid: int


class Process(NamedTuple):
    """A process, as it was when it was looked up."""

    pid: int
    parent: int
    group: int
    session: int
    start_ticks: int
    zombie: bool
    suspended: bool
    cpu_ticks: int
    children_cpu_ticks: int
    """The CPU time of the children that it has waited for, and of theirs."""
    resident_pages: int

    @property
    def identity(self) -> Identity:
        """What tells it from a later process with the same pid."""
        return Identity(start_ticks=self.start_ticks, pid=self.pid)

    def current(self) -> "Process | None":
        """Look this very process up again, rather than another with its pid."""
        found = find(self.pid)
        return found if found and found.start_ticks == self.start_ticks else None

    def is_alive(self) -> bool:
        """Tell whether this very process still runs."""
        current = self.current()
        return current is not None and not current.zombie

    def send(self, signal_number: int) -> bool:
        """Signal the process, and tell whether it was there and ours to signal."""
        return self.is_alive() and kill(self.pid, signal_number)


def find(pid: int) -> Process | None:
    """Look a process up by its pid."""
    fields = _stat_fields(pid)
    if not fields:
        return None
    return Process(
        pid=pid,
        parent=int(fields[_PARENT]),
        group=int(fields[_GROUP]),
        session=int(fields[_SESSION]),
        start_ticks=int(fields[_START_TICKS]),
        # A process whose first thread has ended looks like a zombie while the others work on.
        zombie=fields[_STATE] in (b"Z", b"X") and int(fields[_THREADS]) <= 1,
        suspended=fields[_STATE] == b"T",
        cpu_ticks=int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS]),
        children_cpu_ticks=int(fields[_CHILDREN_USER_TICKS]) + int(fields[_CHILDREN_SYSTEM_TICKS]),
        resident_pages=int(fields[_RESIDENT_PAGES]),
    )


def _stat_fields(pid: int) -> list[bytes]:
    _, _, after_name = read(f"{pid}/stat").rpartition(b")")
    return after_name.split(maxsplit=_RESIDENT_PAGES + 1)


def read(path: str) -> bytes:
    """Return a small file under /proc, or nothing if it is gone or closed to us."""
    try:
        file = os.open(f"/proc/{path}", os.O_RDONLY)
        try:
            return os.read(file, 8192)
        finally:
            os.close(file)
    except OSError:
        return b""


def start_ticks(pid: int) -> int | None:
    """Return when a process started, or None if there is none with that pid."""
    fields = _stat_fields(pid)
    return int(fields[_START_TICKS]) if fields else None


def last_pid() -> int:
    """Return the pid that was given out last, or 0 if that is not known."""
    _, _, pid = read("loadavg").rpartition(b" ")
    return int(pid or 0)


def kill(target: int, signal_number: int) -> bool:
    """Signal a pid, or a group by its negative, and tell whether that reached any process."""
    try:
        os.kill(target, signal_number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
