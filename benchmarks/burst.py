"""Show where the CPU of one burst goes, for ql3, the bare loop and the peers in turn.

Each gets a single due time after its start, so nothing has been warmed by an earlier burst.
"""

import argparse
import importlib
import math
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import contenders
from harness import allow_bytecode, daily_at, read_stamps, stop, until

_LEAD_SECONDS = 2
"""For loading the schedules and starting. More is taken if that is too little."""
_SHORTEST_WAIT = 0.5
_READ_CPU_AHEAD = 0.1
_STAMP_SIZE = len("1800000000.123456789\n")


class Cpu(NamedTuple):
    """Milliseconds of CPU time."""

    scheduler: float
    supervisors: float
    jobs: float


class Burst(NamedTuple):
    """What one burst took, in milliseconds."""

    last_start: float
    cpu: Cpu


def read_cpu(scheduler):
    """Return the CPU time so far of a scheduler that runs no job at the moment."""
    own = scheduler.cpu_times()
    helpers = [child.cpu_times() for child in scheduler.children()]
    return Cpu(
        scheduler=1000 * (own.user + own.system),
        supervisors=1000 * sum(times.user + times.system for times in helpers),
        jobs=1000 * sum(times.children_user + times.children_system for times in [own, *helpers]),
    )


def watch(scheduler, stamps, *, due, count):
    """Wait for a burst, and return what it took."""
    time.sleep(due - _READ_CPU_AHEAD - time.time())
    before = read_cpu(scheduler)
    until(lambda: stamps.stat().st_size >= count * _STAMP_SIZE)
    time.sleep(_READ_CPU_AHEAD)
    used = [later - earlier for later, earlier in zip(read_cpu(scheduler), before, strict=True)]
    return Burst(last_start=1000 * (max(read_stamps(stamps)) - due), cpu=Cpu(*used))


def measure(kind, count, lead_seconds=_LEAD_SECONDS):
    """Give a kind of contender one burst."""
    with tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch:
        stamps = Path(scratch, "stamps")
        stamps.touch()
        contender = kind(Path(scratch))
        due = math.ceil(time.time()) + lead_seconds
        contender.load(count, daily_at(due), f"date +%s.%N >> {stamps}")
        [scheduler] = contender.start(admit_only=False)
        try:
            if due - time.time() > _SHORTEST_WAIT:
                return watch(scheduler, stamps, due=due, count=count)
        finally:
            stop([scheduler])
    return measure(kind, count, 2 * lead_seconds)


def report(bursts):
    """Print the medians of each contender, and its last start as a multiple of ql3's."""
    ours = median(burst.last_start for burst in bursts[contenders.Ql3])
    print(f"{'Median, ms':14}last start   of ql3's   CPU: scheduler  supervisors       jobs")
    for kind, samples in bursts.items():
        last = median(burst.last_start for burst in samples)
        cpu = Cpu(*map(median, zip(*(burst.cpu for burst in samples), strict=True)))
        print(
            f"{kind.name:14}{last:10,.0f}{last / ours:11.2f}"
            f"{cpu.scheduler:17,.0f}{cpu.supervisors:13,.0f}{cpu.jobs:11,.0f}"
        )


def main():
    """Measure the contenders in turns."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="how many are due at once")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="only ql3 and the bare loop")
    options = parser.parse_args()
    allow_bytecode()
    kinds = [contenders.Ql3, contenders.BareLoop]
    if not options.no_peers:
        peers = importlib.import_module("sqlite_peers")
        kinds += [peers.APScheduler, peers.Huey]
    bursts = {kind: [] for kind in kinds}
    for _ in range(options.rounds):
        for kind in kinds:
            bursts[kind].append(measure(kind, options.jobs))
        kinds.reverse()  # Nobody should always go first.
    report(bursts)


if __name__ == "__main__":
    main()
