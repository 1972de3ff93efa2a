"""Finds and signals this machine's processes, through /proc."""

import os
from typing import NamedTuple

# Places in /proc/PID/stat, counted from the field after the program's name.
_STATE = 0
_PARENT = 1
_SESSION = 3
_START_TICKS = 19


class Process(NamedTuple):
    """A process, as it was when it was looked up."""

    pid: int
    parent: int
    session: int
    start_ticks: int
    """When it started. With the boot and the pid, that names it for good."""
    zombie: bool

    def is_alive(self) -> bool:
        """Tell whether this very process still runs, rather than another with its pid."""
        current = find(self.pid)
        if current is None or current.zombie:
            return False
        return current.start_ticks == self.start_ticks

    def send(self, signal_number: int) -> bool:
        """Signal the process, and tell whether it was there to be signalled."""
        return self.is_alive() and _kill(self.pid, signal_number)


def find(pid: int) -> Process | None:
    """Look a process up by its pid."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            _, _, after_name = file.read(1024).rpartition(b")")
        fields = after_name.split()
        return Process(
            pid=pid,
            parent=int(fields[_PARENT]),
            session=int(fields[_SESSION]),
            start_ticks=int(fields[_START_TICKS]),
            zombie=fields[_STATE] == b"Z",
        )
    except (OSError, IndexError):
        return None


def start_ticks(pid: int) -> int | None:
    """Return when a process started, or None if there is none with that pid."""
    process = find(pid)
    return process.start_ticks if process else None


def descendants(pid: int) -> list[Process]:
    """Return a process's children, their children, and so on."""
    children: dict[int, list[Process]] = {}
    for name in os.listdir("/proc"):
        process = find(int(name)) if name.isdigit() else None
        if process:
            children.setdefault(process.parent, []).append(process)
    found = []
    parents = [pid]
    while parents:
        for child in children.pop(parents.pop(), []):
            found.append(child)
            parents.append(child.pid)
    return found


def comes_from_session(process: Process, session: int) -> bool:
    """Tell whether a process, or one of its ancestors, belongs to a session."""
    ancestor: Process | None = process
    while ancestor and ancestor.session != session:
        ancestor = find(ancestor.parent)
    return ancestor is not None


def signal_group(group: int, signal_number: int) -> bool:
    """Signal a process group, and tell whether any of it was there to be signalled."""
    return _kill(-group, signal_number)


def _kill(target: int, signal_number: int) -> bool:
    try:
        os.kill(target, signal_number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
