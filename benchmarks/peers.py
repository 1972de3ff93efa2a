"""Measure ql3 beside its peers, as real processes. Machines vary, so only the ratios of one run count."""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import chart
import cluster_contenders
import psutil
from contenders import APScheduler, Dbos, Huey, Ql3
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


def lateness(kind, folder, rounds, count=1, period=1):
    """From the due second to the first instruction of the last of the jobs, which are due every `period` seconds."""
    contender, stamps, wanted = kind(folder), folder / "stamps", rounds * max(2, 8 // period)
    stamps.touch()
    contender.load(count, f"*/{period} * * * * *", f"date +%s.%N >> {stamps}")
    with running(contender):
        first = int(time.time() + 1) // period + 2  # Earlier firings catch up on the start.
        time.sleep((first + wanted) * period - 0.3 - time.time())
    firings = defaultdict(list)
    for stamp in map(float, stamps.read_text().split()):
        firings[stamp // period].append(1000 * (stamp % period))
    if short := [
        len(firings[turn]) for turn in range(first, first + wanted) if len(firings[turn]) != count
    ]:
        raise RuntimeError(f"{kind.name} started {short[0]} of {count} jobs within {period} s")
    return [max(firings[turn]) for turn in range(first, first + wanted)]


def _family_mib(process):
    return anonymous_mib([process, *process.children(recursive=True)])


def memory(kind, folder, rounds, count=100_000):
    """Of all the product's processes together, with nothing due."""
    contender, readings = kind(folder), []
    contender.load(count, daily_at(time.time() - 3600), "true")
    for _ in range(rounds):
        with running(contender) as (process,):
            time.sleep(SETTLING_SECONDS)
            readings.append(_family_mib(process))
    return readings


def memory_after_burst(kind, folder, rounds, count=10_000):
    """Once all the jobs have run, and the product has had time to come to rest."""
    contender, due, stamps = kind(folder), int(time.time()) + 2 * kind.lead, folder / "stamps"
    stamps.touch()
    contender.load(count, daily_at(due), f"echo >> {stamps}")
    with running(contender) as (process,):
        until(lambda: stamps.stat().st_size == count, every=0.2)
        time.sleep(2 * SETTLING_SECONDS)
        return [_family_mib(process)]


def start(kind, folder, rounds, count=100_000):
    contender, samples = kind(folder), []
    contender.load(count, daily_at(time.time() - 3600), "true")
    for _ in range(3 * rounds):
        started = time.perf_counter()
        with running(contender):
            samples.append(1000 * (time.perf_counter() - started))
    return samples


def creation(kind, folder, rounds, count=10_000):
    return [count / kind(Path(tempfile.mkdtemp(dir=folder))).create(count) for _ in range(rounds)]


class Measure(NamedTuple):
    title: str
    take: Callable
    goal: str
    contenders: list
    more_is_better: bool = False
    setting: Callable = nullcontext


_RUNNING = [Ql3, APScheduler, Huey]
MEASURES = {
    "admission": Measure(
        "Admissions a second on SQLite, 10,000 due at once",
        *(admission, "10x APScheduler, 3x Huey", [*_RUNNING, Dbos], True),
    ),
    "cluster": Measure(
        "Admissions a second on PostgreSQL, 10,000 due at once",
        *(
            admission,
            "4x the best",
            cluster_contenders.CONTENDERS,
            True,
            cluster_contenders.postgres,
        ),
    ),
    "lateness": Measure("Lateness of one job, ms", lateness, "2x APScheduler", _RUNNING),
    **{
        f"lateness-{count}": Measure(
            f"Lateness of the last of {count:,} jobs, ms",
            *(partial(lateness, count=count, period=period), "1.5x APScheduler", _RUNNING),
        )
        for count, period in ((100, 2), (1000, 5))
    },
    "memory": Measure(
        "Idle anonymous memory at 100,000 schedules, MiB", memory, "2x APScheduler", _RUNNING
    ),
    "burst": Measure(
        "Anonymous memory after 10,000 jobs, MiB", memory_after_burst, "as when idle", _RUNNING[:2]
    ),
    "start": Measure(
        "Start to ready at 100,000 schedules, ms", start, "1x APScheduler", _RUNNING[:2]
    ),
    "creation": Measure(
        "Schedules created a second, 10,000 at once",
        creation,
        "2x DBOS",
        [Ql3, APScheduler, Dbos],
        True,
    ),
}


def compare(measure, rounds):
    """Prints a line for each contender, and returns their medians."""
    print(f"\n{measure.title} (goal: {measure.goal})", flush=True)
    medians = {}
    for kind in measure.contenders:
        with tempfile.TemporaryDirectory(prefix="ql3-bench-") as folder:
            samples = measure.take(kind, Path(folder), rounds)
        middle = medians[kind.name] = median(samples)
        spread = f"{min(samples):,.1f} to {max(samples):,.1f}, n={len(samples)}"
        line = f"  {kind.name:12} median {middle:9,.1f}   {spread:30}"
        if not kind.name.startswith("ql3"):
            ratio = medians[ours := measure.contenders[0].name] / middle
            line += f"{ours} is {ratio if measure.more_is_better else 1 / ratio:.2f}x as good"
        print(line.rstrip(), flush=True)
    return medians


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "measures",
        nargs="*",
        metavar="MEASURE",
        help=f"any of {', '.join(MEASURES)}; by default all",
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="samples of each; several times as many of short ones"
    )
    parser.add_argument("--only", metavar="NAME", help="only ql3 and the peer with this name")
    parser.add_argument("--chart", type=Path, help="draw the medians into this SVG file")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed product has its bytecode.
    for kind in (*_RUNNING, Dbos, cluster_contenders.PgQueuer):
        print(f"{kind.name}: {kind.__doc__.splitlines()[0]}")
    results = {}
    for measure in (MEASURES[name] for name in options.measures or MEASURES):
        ours, *others = measure.contenders
        chosen = measure._replace(
            contenders=[ours, *(kind for kind in others if options.only in (None, kind.name))]
        )
        with measure.setting():
            better = "more" if measure.more_is_better else "less"
            results[f"{measure.title} ({better} is better)"] = compare(chosen, options.rounds)
    if options.chart:
        options.chart.write_text(chart.svg(results))


if __name__ == "__main__":
    main()
