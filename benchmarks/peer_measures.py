"""What peers.py measures.

Each measure is a generator that takes a kind of contender, a folder and a number of schedules. It
yields a list of samples for each round, and leaves no process running between rounds. So
contenders can take turns.
"""

import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from harness import (
    HOUR_SECONDS,
    SETTLING_SECONDS,
    daily_at,
    family_mib,
    read_stamps,
    stop,
    until,
)

_STARTS_PER_ROUND = 3
_CATCH_UP_FIRINGS = 2
"""The firings after a start that are not counted, since they catch up on it."""


@contextmanager
def running(contender, admit_only=False):
    """Start a contender, and give its processes."""
    processes = []
    try:
        for process in contender.start(admit_only=admit_only):
            processes.append(process)
        yield processes
    finally:
        stop(processes)


def _new_folder(parent):
    return Path(tempfile.mkdtemp(dir=parent))


def _new_stamps(folder):
    """Return an empty file, and a shell line that appends the time to it."""
    stamps = folder / "stamps"
    stamps.touch()
    return stamps, f"date +%s.%N >> {stamps}"


def _with_nothing_due(kind, folder, count):
    contender = kind(folder)
    contender.load(count, daily_at(time.time() - HOUR_SECONDS), "true")
    return contender


def admission(kind, folder, count):
    """Yield the rate from the due second until the last schedule is durably dealt with."""
    lead_seconds = kind.lead_seconds
    while True:
        contender = kind(_new_folder(folder))
        due = int(time.time()) + lead_seconds
        contender.load(count, daily_at(due), "sleep 2")
        with running(contender, admit_only=True):
            spare_seconds = due - time.time()
            if spare_seconds < 1:
                # It must be at rest when the second comes, so try again with a longer lead.
                lead_seconds += int(3 - spare_seconds)
                continue
            seconds = _time_admission(contender, due)
        yield [count / seconds]


def _time_admission(contender, due):
    time.sleep(due - time.time())
    until(lambda: contender.has_admitted(due), every=0.005)
    return time.time() - due


def lateness(kind, folder, count, *, period, firings):
    """Yield the milliseconds from the due second to the first instruction of the last job.

    The jobs are due every `period` seconds, and a round watches that many `firings`.
    """
    while True:
        round_folder = _new_folder(folder)
        stamps, line = _new_stamps(round_folder)
        contender = kind(round_folder)
        contender.load(count, f"*/{period} * * * * *", line)
        with running(contender):
            first = int(time.time() + 1) // period + _CATCH_UP_FIRINGS
            watched = range(first, first + firings)
            # Stop just short of the next firing.
            time.sleep(watched.stop * period - 0.3 - time.time())
        delays = _delays_by_firing(stamps, period)
        for firing in watched:
            started = len(delays[firing])
            if started != count:
                raise RuntimeError(f"{kind.name} started {started} of {count} jobs in {period} s")
        yield [max(delays[firing]) for firing in watched]


def _delays_by_firing(stamps, period):
    """Return the jobs' delays in milliseconds, by the number of periods since 1970."""
    delays = defaultdict(list)
    for stamp in read_stamps(stamps):
        firing, seconds = divmod(stamp, period)
        delays[firing].append(1000 * seconds)
    return delays


def backfill(kind, folder, count):
    """Yield the milliseconds from the first job's start to the last's."""
    while True:
        first, *_, last = _run_in_a_row(kind, kind.load_backfill, _new_folder(folder), count)
        yield [1000 * (last - first)]


def chain(kind, folder, count):
    """Yield the milliseconds from each job's start to the next one's."""
    while True:
        starts = _run_in_a_row(kind, kind.load_chain, _new_folder(folder), count)
        yield [1000 * (later - earlier) for earlier, later in pairwise(starts)]


def _run_in_a_row(kind, load, folder, count):
    """Return when each job of a backfill or a chain started."""
    stamps, line = _new_stamps(folder)
    contender = kind(folder)
    load(contender, count, line)
    with running(contender):
        contender.set_off()
        until(lambda: len(read_stamps(stamps)) >= count, every=0.2)
    return read_stamps(stamps)


def idle_memory(kind, folder, count):
    """Yield the memory of all the product's processes together, with nothing due."""
    contender = _with_nothing_due(kind, folder, count)
    while True:
        with running(contender) as [process]:
            time.sleep(SETTLING_SECONDS)
            mib = family_mib(process)
        yield [mib]


def memory_after_burst(kind, folder, count):
    """Yield the memory once all jobs have run and the product has come to rest.

    It is slow and varies little, so it has a single round.
    """
    stamps = folder / "stamps"
    stamps.touch()
    contender = kind(folder)
    due = int(time.time()) + 2 * kind.lead_seconds
    contender.load(count, daily_at(due), f"echo >> {stamps}")
    with running(contender) as [process]:
        until(lambda: stamps.stat().st_size == count, every=0.2)
        time.sleep(2 * SETTLING_SECONDS)
        mib = family_mib(process)
    yield [mib]


def start(kind, folder, count):
    """Yield the milliseconds from starting the product until it is ready."""
    contender = _with_nothing_due(kind, folder, count)
    while True:
        yield [_time_start(contender) for _ in range(_STARTS_PER_ROUND)]


def _time_start(contender):
    started = time.perf_counter()
    with running(contender):
        return 1000 * (time.perf_counter() - started)


def creation(kind, folder, count):
    """Yield the schedules that are created a second."""
    while True:
        contender = kind(_new_folder(folder))
        yield [count / contender.create(count)]
