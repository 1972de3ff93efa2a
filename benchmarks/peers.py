"""Measure ql3 beside its peers, as real processes. Machines vary, so only the ratios of one run count."""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cluster_contenders
import contenders
import psutil
from harness import anonymous_mib, until

SETTLING_SECONDS = 6
"""Longer than ql3's longest sleep, so that its periodic work has happened once."""


@contextmanager
def running(contender, **options):
    processes = []
    try:
        for process in contender.start(**options):
            processes.append(process)
        yield processes
    finally:
        children = [child for process in processes for child in process.children(recursive=True)]
        for process in processes:
            process.terminate()
        psutil.wait_procs(processes)
        psutil.wait_procs(children, timeout=10)


def daily_at(instant):
    return time.strftime("%S %M %H * * *", time.gmtime(instant))


def admission(kind, folder, rounds, count=10_000):
    """From the due second until the last of the schedules is durably dealt with."""
    rates, lead = [], kind.lead
    while len(rates) < rounds:
        contender = kind(Path(tempfile.mkdtemp(dir=folder)))
        due = int(time.time()) + lead
        contender.load(count, daily_at(due), "sleep 2")
        with running(contender, admit_only=True):
            if (spare := due - time.time()) < 1:  # It must be at rest when the second comes.
                lead += int(3 - spare)
                continue
            time.sleep(spare)
            until(lambda: contender.admitted(due), every=0.005)  # noqa: B023
            rates.append(count / (time.time() - due))
    return rates


def lateness(kind, folder, rounds):
    """From the due second to the first instruction of the job."""
    contender, stamps, wanted = kind(folder), folder / "stamps", 5 * rounds
    stamps.touch()
    contender.load(1, "* * * * * *", f"date +%s.%N >> {stamps}")
    with running(contender):
        settled = int(time.time()) + 2  # Earlier firings catch up on the start.
        time.sleep(settled + wanted - 0.5 - time.time())
    return [1000 * (stamp % 1) for stamp in map(float, stamps.read_text().split()) if stamp >= settled]


def memory(kind, folder, rounds, count=100_000):
    """Of all the product's processes together, with nothing due."""
    contender, readings = kind(folder), []
    contender.load(count, daily_at(time.time() - 3600), "true")
    for _ in range(rounds):
        with running(contender) as (process,):
            time.sleep(SETTLING_SECONDS)
            readings.append(anonymous_mib([process, *process.children(recursive=True)]))
    return readings


class Measure(NamedTuple):
    title: str
    take: Callable
    more_is_better: bool
    goal: float
    contenders: list = contenders.CONTENDERS
    setting: Callable = nullcontext
    rounds: int = 3


MEASURES = {
    "admission": Measure("Admissions a second, 10,000 due at once", admission, True, 10),
    "lateness": Measure("Lateness of one job, ms", lateness, False, 2),
    "memory": Measure("Idle anonymous memory at 100,000 schedules, MiB", memory, False, 2),
    "cluster": Measure(
        "Admissions a second on PostgreSQL, 10,000 due at once",
        *(admission, True, 4),
        contenders=cluster_contenders.CONTENDERS,
        setting=cluster_contenders.postgres,
        rounds=2,
    ),
}


def compare(measure, rounds):
    print(f"\n{measure.title} (goal: {measure.goal}x better)", flush=True)
    ours = None
    for kind in measure.contenders:
        with tempfile.TemporaryDirectory(prefix="ql3-bench-") as folder:
            samples = measure.take(kind, Path(folder), rounds)
        middle = median(samples)
        spread = f"{min(samples):,.1f} to {max(samples):,.1f}, n={len(samples)}"
        line = f"  {kind.name:12} median {middle:9,.1f}   {spread:30}"
        if ours is None:
            ours = middle
        elif not kind.name.startswith("ql3"):
            ratio = ours / middle if measure.more_is_better else middle / ours
            line += f"{measure.contenders[0].name} is {ratio:.2f}x as good"
        print(line.rstrip(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}; by default all")
    parser.add_argument(
        "--rounds", type=int, help="samples of each (3, or 2 of cluster); five times as many of lateness"
    )
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}")
    for name in options.measures or MEASURES:
        with MEASURES[name].setting():
            compare(MEASURES[name], options.rounds or MEASURES[name].rounds)


if __name__ == "__main__":
    main()
