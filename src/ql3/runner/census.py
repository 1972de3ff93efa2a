"""Lists all the machine's processes, at most once in a turn however many jobs ask."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable

from ql3.runner import marks, processes
from ql3.runner.processes import Process

_RECENT_FOR = 0.1
_RECENT_WITHOUT_FORKS_FOR = 1.0
_MAX_NEW_PIDS = 200
_REST_PER_SCAN = 20
"""On a machine with very many processes, a listing is recent for this many times its cost."""


class Listing:
    """The processes that one pass over /proc found."""

    def __init__(self) -> None:
        self.begun_at = time.monotonic()
        self.by_pid: dict[int, Process] = {}
        self._by_parent: dict[int, list[Process]] = defaultdict(list)
        self._by_session: dict[int, list[Process]] = defaultdict(list)
        self._by_mark: dict[int, list[Process]] = defaultdict(list)
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            if process := processes.find(pid):
                self.by_pid[pid] = process
                self._by_parent[process.parent].append(process)
                self._by_session[process.session].append(process)
                self._by_mark[marks.read(pid)].append(process)

    def marked(self, wanted: Iterable[int]) -> list[Process]:
        """Return the processes that bear any of some marks."""
        return [process for mark in wanted for process in self._by_mark.get(mark, ())]

    def in_session(self, session: int) -> list[Process]:
        """Return the processes of a session."""
        return self._by_session.get(session, [])

    def still_there(self, earlier: Iterable[Process]) -> list[Process]:
        """Return those of some processes that are listed, and not merely their pids."""
        return [
            listed
            for process in earlier
            if (listed := self.by_pid.get(process.pid))
            and listed.start_ticks == process.start_ticks
        ]

    def with_descendants(self, roots: Iterable[Process]) -> list[Process]:
        """Return some processes, their children and so on, with the oldest first."""
        found: dict[int, Process] = {}
        pending = list(roots)
        while pending:
            process = pending.pop()
            if process.pid not in found:
                found[process.pid] = process
                pending += self._by_parent.get(process.pid, ())
        return sorted(found.values(), key=lambda process: process.identity)


class Census:
    """Makes a Listing only when one is asked for, and shares it."""

    def __init__(self) -> None:
        self._listing: Listing | None = None
        self._is_fresh = False
        self._last_pid = 0
        self._made_at = 0.0
        self._recent_for = _RECENT_FOR

    def begin_turn(self) -> None:
        """Have `fresh` look again."""
        self._is_fresh = False

    def fresh(self) -> Listing:
        """Return a Listing that was made in this turn."""
        if self._listing is None or not self._is_fresh:
            cpu_before = time.process_time()
            self._last_pid = processes.last_pid()
            self._listing = Listing()
            self._is_fresh = True
            self._made_at = time.monotonic()
            self._recent_for = max(_RECENT_FOR, (time.process_time() - cpu_before) * _REST_PER_SCAN)
        return self._listing

    def recent(self) -> Listing:
        """Return a Listing that lacks only the newest processes. Its figures may be out of date."""
        age = time.monotonic() - self._made_at
        if self._listing and age < self._recent_for:
            return self._listing
        if self._listing and age < _RECENT_WITHOUT_FORKS_FOR and not self._may_a_job_have_forked():
            return self._listing
        return self.fresh()

    def _may_a_job_have_forked(self) -> bool:
        """Look for a mark among the pids given out since we last looked, which is cheap."""
        last_pid = processes.last_pid()
        if not 0 <= last_pid - self._last_pid <= _MAX_NEW_PIDS:
            return True
        new_pids = range(self._last_pid + 1, last_pid + 1)
        self._last_pid = last_pid
        return any(marks.is_mark(marks.read(pid)) for pid in new_pids)
