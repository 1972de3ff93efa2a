"""Measure ql3 beside its peers, or beside another installed ql3, as real processes.

Machines vary, so only the ratios of one run count. The contenders take turns within each round,
so that a drift in the machine's speed hits all alike.
"""

import argparse
import importlib
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import chart
import contenders
import peer_measures
from harness import allow_bytecode, describe_spread, parse_with_measures


class Measure(NamedTuple):
    """A figure to compare, and who competes for it."""

    title: str
    rounds: Callable
    """One of the generators in peer_measures.py."""
    count: int
    goal: str
    peers: tuple = ("APScheduler", "Huey")
    peer_module: str = "sqlite_peers"
    ours: tuple = (contenders.Ql3,)
    """The forms of ql3. Peers are compared with the first."""
    has_limit: bool = False
    """Whether the bare loop takes part."""
    more_is_better: bool = False


MEASURES = {
    "admission": Measure(
        title="Admissions a second on SQLite, {count:,} due at once",
        rounds=peer_measures.admission,
        count=10_000,
        goal="20x APScheduler",
        peers=("APScheduler", "Huey", "DBOS"),
        more_is_better=True,
    ),
    "cluster": Measure(
        title="Admissions a second on PostgreSQL, {count:,} due at once",
        rounds=peer_measures.admission,
        count=10_000,
        goal="8x the best",
        peers=("APScheduler", "DBOS", "PgQueuer"),
        peer_module="postgres_peers",
        ours=(contenders.OneNode, contenders.TwoNodes, contenders.ThreeNodes),
        more_is_better=True,
    ),
    "lateness": Measure(
        title="Lateness of one job, ms",
        rounds=partial(peer_measures.lateness, period=1, firings=8),
        count=1,
        goal="2x APScheduler",
        peers=("APScheduler", "Huey", "Temporal"),
        has_limit=True,
    ),
    "lateness-100": Measure(
        title="Lateness of the last of {count:,} jobs, ms",
        rounds=partial(peer_measures.lateness, period=2, firings=4),
        count=100,
        goal="2x APScheduler",
        has_limit=True,
    ),
    "lateness-1000": Measure(
        title="Lateness of the last of {count:,} jobs, ms",
        rounds=partial(peer_measures.lateness, period=5, firings=2),
        count=1000,
        goal="within 1.3x of the bare loop, 1.6x every peer",
        has_limit=True,
    ),
    "backfill": Measure(
        title="A backfill of {count:,} due times, one at a time, ms",
        rounds=peer_measures.backfill,
        count=200,
        goal="within 5x of the bare loop, 10x Temporal",
        peers=("Temporal",),
        has_limit=True,
    ),
    "chain": Measure(
        title="From one step to the next in a chain of {count:,}, ms",
        rounds=peer_measures.chain,
        count=30,
        goal="10x Temporal",
        peers=("Temporal",),
        has_limit=True,
    ),
    "memory": Measure(
        title="Idle anonymous memory at {count:,} schedules, MiB",
        rounds=peer_measures.idle_memory,
        count=100_000,
        goal="2x APScheduler",
    ),
    "burst": Measure(
        title="Anonymous memory after {count:,} jobs, MiB",
        rounds=peer_measures.memory_after_burst,
        count=10_000,
        goal="as when idle",
        peers=("APScheduler",),
    ),
    "start": Measure(
        title="Start to ready at {count:,} schedules, ms",
        rounds=peer_measures.start,
        count=100_000,
        goal="1x APScheduler",
        peers=("APScheduler",),
    ),
    "creation": Measure(
        title="Schedules created a second, {count:,} at once",
        rounds=peer_measures.creation,
        count=10_000,
        goal="2x DBOS",
        peers=("APScheduler", "DBOS"),
        more_is_better=True,
    ),
}


def choose_contenders(measure, options):
    """Return each kind of contender, with the form of ql3 to compare it with, or None."""
    baselines = {}
    for kind in measure.ours:
        baselines[kind] = None
        if options.beside:
            baselines[contenders.beside(kind, options.beside.absolute())] = kind
    if measure.has_limit:
        baselines[contenders.BareLoop] = measure.ours[0]
    if options.no_peers:
        return baselines
    # Imported only here, so that ql3 can be measured where no peer is installed.
    for kind in importlib.import_module(measure.peer_module).PEERS:
        if kind.name in measure.peers and options.only in (None, kind.name):
            baselines[kind] = measure.ours[0]
    return baselines


def take_samples(measure, kinds, *, count, rounds):
    """Return the samples of each kind of contender, taken in turns, and the errors of any.

    One that fails has no samples, and the others go on.
    """
    samples = {kind: [] for kind in kinds}
    errors = {}
    with tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch:
        turns = []
        for kind in kinds:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            turns.append((kind, measure.rounds(kind, folder, count)))
        for _ in range(rounds):
            for kind, remaining_rounds in turns:
                try:
                    samples[kind] += next(remaining_rounds, [])
                except (contenders.NotInstalled, RuntimeError, TimeoutError) as error:
                    errors[kind] = error
            # Nobody should always go first.
            turns.reverse()
    return {kind: samples[kind] for kind in kinds if kind not in errors}, errors


def print_comparison(measure, baselines, samples):
    """Print a line for each contender."""
    for kind in samples:
        baseline = baselines[kind]
        middle = median(samples[kind])
        line = f"  {kind.name:18} median {middle:9,.1f}   {describe_spread(samples[kind]):30}"
        if baseline in samples:
            ratio = median(samples[baseline]) / middle
            advantage = ratio if measure.more_is_better else 1 / ratio
            if kind is contenders.BareLoop:
                line += f"{baseline.name} takes {ratio:.2f}x as long"
            else:
                line += f"{baseline.name} is {advantage:.2f}x as good"
        print(line.rstrip(), flush=True)


def print_legend(kinds):
    """Print what each contender does for a due time."""
    descriptions = [f"{kind.name}: {kind.__doc__.splitlines()[0]}" for kind in kinds]
    for description in dict.fromkeys(descriptions):
        print(description)


def parse_options():
    """Return the command line's options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=1, help="samples of each; several times as many of short ones"
    )
    parser.add_argument(
        "--beside", type=Path, metavar="PROGRAM", help="also measure this other installed ql3"
    )
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--only", metavar="NAME", help="only ql3 and the peer with this name")
    peers.add_argument("--no-peers", action="store_true", help="only ql3 and the bare loop")
    parser.add_argument(
        "--at-most", type=int, metavar="COUNT", help="cap the schedules, for a quick trial"
    )
    parser.add_argument("--chart", type=Path, help="draw the medians into this SVG file")
    options = parse_with_measures(parser, MEASURES)
    if options.beside and not options.beside.is_file():
        parser.error(f"there is no program {options.beside}")
    return options


def main():
    """Take the chosen measures, and print them."""
    options = parse_options()
    allow_bytecode()
    lineups = {name: choose_contenders(MEASURES[name], options) for name in options.measures}
    print_legend([kind for lineup in lineups.values() for kind in lineup])
    results = {}
    has_failed = False
    for name, baselines in lineups.items():
        measure = MEASURES[name]
        count = min(measure.count, options.at_most or measure.count)
        title = measure.title.format(count=count)
        print(f"\n{title} (goal: {measure.goal})", flush=True)
        started = time.monotonic()
        samples, errors = take_samples(measure, list(baselines), count=count, rounds=options.rounds)
        print_comparison(measure, baselines, samples)
        for kind, error in errors.items():
            print(f"  {kind.name:18} not measured: {error}")
            has_failed |= not isinstance(error, contenders.NotInstalled)
        print(f"  Measured in {time.monotonic() - started:.0f} s", flush=True)
        better = "more" if measure.more_is_better else "less"
        medians = {kind.name: median(values) for kind, values in samples.items()}
        results[f"{title} ({better} is better)"] = medians
    if options.chart:
        options.chart.write_text(chart.svg(results))
    sys.exit(1 if has_failed else 0)


if __name__ == "__main__":
    main()
