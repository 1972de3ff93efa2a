"""A Project's figures in Prometheus's text format."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ql3.model.runs.run import FAILURES
from ql3.model.units import SECOND
from ql3.operations.health.status import Metrics
from ql3.store.counters import LATENESS_BOUNDS_MS

Samples = dict[str, float]
"""Values by what follows the metric's name, such as `{state="queued"}` or `_sum`."""

_STOPPED_TRIGGERS = {
    "stale": "Triggers that wait for a repin.",
    "stranded": "Triggers that follow a Task which cannot fire.",
    "damaged": "Triggers that are parked as damaged.",
    "unsupported": "Triggers that wait for a newer daemon.",
}
_UNFINISHED_STATES = ("queued", "retry_wait", "running")
_FINISHED_STATES = ("succeeded", "cancelled", *FAILURES)
_SKIP_REASONS = ("missed", "overlap", "backlog", "blackout")


class _Family(NamedTuple):
    """One metric, with all its samples."""

    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str
    samples: Samples


def exposition(figures: Metrics) -> str:
    """Return the text that `/metrics` answers with."""
    lines = []
    for family in _families(figures):
        lines.append(f"# HELP {family.name} {family.help}")
        lines.append(f"# TYPE {family.name} {family.type}")
        lines.extend(f"{family.name}{suffix} {value}" for suffix, value in family.samples.items())
    return "\n".join(lines) + "\n"


def _families(figures: Metrics) -> Iterator[_Family]:
    yield _Family(
        name="ql3_daemons",
        type="gauge",
        help="Daemons that are serving.",
        samples={"": figures.serving},
    )
    yield _Family(
        name="ql3_runs_unfinished",
        type="gauge",
        help="Runs that wait or run.",
        samples={
            _label("state", state): figures.unfinished.get(state, 0) for state in _UNFINISHED_STATES
        },
    )
    yield _Family(
        name="ql3_runs_total",
        type="counter",
        help="Runs that ended after starting.",
        samples={
            _label("state", state): figures.tallies.get(f"runs {state}", 0)
            for state in _FINISHED_STATES
        },
    )
    yield _Family(
        name="ql3_skips_total",
        type="counter",
        help="Decisions that passed over due times.",
        samples={
            _label("reason", reason): figures.tallies.get(f"skips {reason}", 0)
            for reason in _SKIP_REASONS
        },
    )
    yield _Family(
        name="ql3_blackouts_active",
        type="gauge",
        help="Blackouts with a window that is open.",
        samples={"": figures.active_blackouts},
    )
    for state, help_text in _STOPPED_TRIGGERS.items():
        yield _Family(
            name=f"ql3_triggers_{state}",
            type="gauge",
            help=help_text,
            samples={"": figures.stopped.get(state, 0)},
        )
    yield _Family(
        name="ql3_lateness_seconds",
        type="histogram",
        help="From a due time, after any random delay, to its job's start.",
        samples=_lateness(figures.tallies),
    )
    yield _Family(
        name="ql3_last_success_timestamp_seconds",
        type="gauge",
        help="When each enabled Task last succeeded; 0 for never.",
        samples={
            _label("task", task_id): ms / SECOND for task_id, ms in figures.last_success_ms.items()
        },
    )


def _lateness(counters: dict[str, int]) -> Samples:
    """Return the histogram of lateness. Each of Prometheus's buckets includes those below it."""
    samples: Samples = {}
    count = 0
    for bound_ms in LATENESS_BOUNDS_MS:
        count += counters.get(f"lateness {bound_ms}", 0)
        samples["_bucket" + _label("le", str(bound_ms / SECOND))] = count
    count += counters.get("lateness over", 0)
    samples["_bucket" + _label("le", "+Inf")] = count
    samples["_sum"] = counters.get("lateness sum", 0) / SECOND
    samples["_count"] = count
    return samples


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"")
    return f'{{{name}="{escaped}"}}'
