"""Measures the memory and CPU time of a whole job against its limits, by polling /proc.

The kernel's own limits cannot do that. They hold for each process alone, and the one on memory
counts address space, of which Node reserves gigabytes that it never uses.
"""

import os
import time
from contextlib import suppress

from ql3.runner import processes
from ql3.runner.census import Census
from ql3.runner.job_processes import JobProcesses
from ql3.runner.process_settings import ProcessSettings
from ql3.runner.processes import Identity, Process
from ql3.runner.reports import Problem
from ql3.runner.termination import tick_after

_KIB = 1024
_MS_PER_TICK = 1000 / os.sysconf("SC_CLK_TCK")
_CORES = os.cpu_count() or 1
_FASTEST_GROWTH = 2 << 30
"""About how many bytes a process can fill in a second."""
_LONGEST_PAUSE = 0.2
_REST_PER_MEASUREMENT = 20
"""A job that is costly to measure is left alone for this many times the cost."""

# Pages of files are left out, since the kernel can drop them whenever it needs the room.
_WHOLE_PAGES = (b"RssAnon", b"RssShmem", b"VmSwap")
_SHARES_OF_PAGES = (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")
_SHARES_BEFORE_LINUX_5_3 = (b"Pss", b"SwapPss")


class UsageLimits:
    """The limits of one job. The nearer it is to one, the more often it is measured."""

    def __init__(self, job: JobProcesses, settings: ProcessSettings) -> None:
        self.deadline = tick_after(time.monotonic())
        """When `check` is next due."""
        self.cpu_ms = 0
        self.excess_memory_bytes = 0
        """What the job held when it was found over its limit."""
        self._job = job
        self._settings = settings
        self._started_at = time.monotonic()
        self._listed_at = 0.0
        self._members: list[Process] = []
        self._ticks_by_process: dict[Identity, int] = {}
        self._ticks_of_departed = 0

    def check(self, census: Census, *, reaped_cpu_ms: int) -> Problem | None:
        """Return the limit that the job has passed, if any. `reaped_cpu_ms` is its orphans'."""
        # Whatever comes of this, a job that is being killed is not measured at every turn.
        self.deadline = tick_after(time.monotonic())
        listing = census.recent()
        if listing.begun_at < self._started_at:
            listing = census.fresh()
        cpu_before = time.process_time()
        if listing.begun_at > self._listed_at:
            self._listed_at = listing.begun_at
            self._members = self._job.find(listing)
        members = _current(self._members)
        pause = _LONGEST_PAUSE
        if limit := self._settings.memory_bytes:
            used = _memory_bytes(members, exact_above=limit)
            if used > limit:
                self.excess_memory_bytes = max(used, self.excess_memory_bytes)
                return Problem("memory_limit", {"limit": limit, "used": used})
            pause = min(pause, (limit - used) / _FASTEST_GROWTH)
        if limit := self._settings.cpu_time_ms:
            self._count_cpu(members, reaped_cpu_ms)
            if self.cpu_ms > limit:
                return Problem("cpu_limit", {"limit": limit})
            pause = min(pause, (limit - self.cpu_ms) / 1000 / _CORES)
        rest = (time.process_time() - cpu_before) * _REST_PER_MEASUREMENT
        self.deadline = tick_after(time.monotonic() + max(pause, rest))
        return None

    def _count_cpu(self, members: list[Process], reaped_cpu_ms: int) -> None:
        """Take the higher of two sums, neither of which counts anything twice.

        The kernel adds a child's time to the parent that waits for it, however short its life.
        Where a parent ignores its children's ends, only what we saw of them is known.
        """
        waited_ticks = sum(member.cpu_ticks + member.children_cpu_ticks for member in members)
        ticks = {member.identity: member.cpu_ticks for member in members}
        departed = self._ticks_by_process.keys() - ticks.keys()
        self._ticks_of_departed += sum(self._ticks_by_process[key] for key in departed)
        self._ticks_by_process = ticks
        seen_ticks = self._ticks_of_departed + sum(ticks.values())
        self.cpu_ms = max(
            self.cpu_ms,
            round(waited_ticks * _MS_PER_TICK) + reaped_cpu_ms,
            round(seen_ticks * _MS_PER_TICK),
        )


def _current(members: list[Process]) -> list[Process]:
    """Look processes up again. Parents go first, or a child could be counted in both."""
    return list(filter(None, (member.current() for member in members)))


def _memory_bytes(members: list[Process], *, exact_above: int) -> int:
    """Return the memory that processes hold. Dividing shared pages is slow, so it is done last."""
    at_most = sum(map(_whole_bytes, members))
    if at_most <= exact_above:
        return at_most
    used = _divided_bytes(members)
    if used <= exact_above:
        return used
    # A fork or an exit in the middle of one reading shifts the shares.
    return min(used, _divided_bytes(_current(members)))


def _divided_bytes(members: list[Process]) -> int:
    """Add up memory so that a page which several processes share counts once."""
    pages = {member.pid: member.resident_pages for member in members}
    # Between `vfork` and `exec`, a child shows its parent's very memory as its own.
    return sum(
        _share_bytes(member)
        for member in members
        if not member.resident_pages or member.resident_pages != pages.get(member.parent)
    )


def _whole_bytes(process: Process) -> int:
    return _sum_of(_read(process, "status"), _WHOLE_PAGES)


def _share_bytes(process: Process) -> int:
    sizes = _read(process, "smaps_rollup")
    if not sizes:  # It takes the right to trace the process.
        return _whole_bytes(process)
    return _sum_of(sizes, _SHARES_OF_PAGES if b"Pss_Anon" in sizes else _SHARES_BEFORE_LINUX_5_3)


def _sum_of(sizes: bytes, names: tuple[bytes, ...]) -> int:
    """Add up some of the lines like `Name: 12 kB`, in bytes."""
    total_kib = 0
    for name in names:
        _, _, rest = sizes.partition(b"\n%s:" % name)
        kib, _, _ = rest.partition(b"kB")
        total_kib += int(kib or 0)
    return total_kib * _KIB


def _read(process: Process, file: str) -> bytes:
    """Return one of the files that describe a process's memory."""
    thread = str(process.pid)
    if not process.resident_pages:  # Its first thread has ended, and shows no memory.
        with suppress(OSError, IndexError):
            thread = os.listdir(f"/proc/{process.pid}/task")[-1]
    return processes.read(f"{process.pid}/task/{thread}/{file}")
