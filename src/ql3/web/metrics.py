"""A Project's figures in Prometheus's text format."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import get_args

from ql3.model.runs.run import FAILURES, SkipReason
from ql3.operations.health.status import Metrics
from ql3.store.counters import LATENESS_BOUNDS_MS

Samples = Iterable[tuple[str, float]]


def exposition(figures: Metrics) -> str:
    return "".join(
        f"# HELP ql3_{name} {meaning}\n# TYPE ql3_{name} {kind}\n"
        + "".join(f"ql3_{name}{suffix} {value}\n" for suffix, value in samples)
        for name, kind, meaning, samples in _families(figures)
    )


def _by(label: str, values: Iterable[str], counts: dict[str, int], prefix: str = "") -> Samples:
    return ((f'{{{label}="{value}"}}', counts.get(prefix + value, 0)) for value in values)


def _families(figures: Metrics) -> Iterator[tuple[str, str, str, Samples]]:
    tallies = figures.tallies
    yield "daemons", "gauge", "Daemons that are serving.", [("", figures.serving)]
    unfinished = _by("state", ("queued", "retry_wait", "running"), figures.unfinished)
    yield "runs_unfinished", "gauge", "Runs that wait or run.", unfinished
    yield (
        "runs_total",
        "counter",
        "Runs that ended after starting.",
        _by("state", ("succeeded", "cancelled", *FAILURES), tallies, "runs "),
    )
    skips = _by("reason", get_args(SkipReason)[:3], tallies, "skips ")
    yield "skips_total", "counter", "Decisions that passed over due times.", skips
    yield (
        "triggers_stale",
        "gauge",
        "Triggers that wait for a repin.",
        [("", figures.stopped.get("stale", 0))],
    )
    yield (
        "triggers_damaged",
        "gauge",
        "Triggers that are parked as damaged.",
        [("", figures.stopped.get("damaged", 0))],
    )

    counts = list(
        accumulate(tallies.get(f"lateness {bound}", 0) for bound in (*LATENESS_BOUNDS_MS, "over"))
    )
    bounds = (*(bound / 1000 for bound in LATENESS_BOUNDS_MS), "+Inf")
    lateness: list[tuple[str, float]] = [
        (f'_bucket{{le="{le}"}}', n) for le, n in zip(bounds, counts, strict=True)
    ]
    lateness += [("_sum", tallies.get("lateness sum", 0) / 1000), ("_count", counts[-1])]
    yield (
        "lateness_seconds",
        "histogram",
        "From a due time, after any random delay, to its job's start.",
        lateness,
    )

    escapes = {ord("\\"): r"\\", ord('"'): r"\""}
    successes = (
        (f'{{task="{task.translate(escapes)}"}}', ms / 1000)
        for task, ms in figures.last_success_ms.items()
    )
    yield (
        "last_success_timestamp_seconds",
        "gauge",
        "When each enabled Task last succeeded; 0 for never.",
        successes,
    )
