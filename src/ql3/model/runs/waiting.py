"""The rule for when an admitted Run may start. The dispatcher obeys it, and `why` reports it."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec

from ql3.model.runs.run import Run
from ql3.model.units import MINUTE

OVERDUE_AFTER_MS = MINUTE
"""Due work that has not started for this long is a problem, whatever the reason."""

Hindrance = Literal[
    "too_early",
    "no_daemon",
    "no_node_with_label",
    "unsupported",
    "draining",
    "task_running",
    "no_free_slot",
    "reserved_slots",
]


class Capacity(NamedTuple):
    """What one serving node can take."""

    node: str
    labels: Collection[str]
    """Its name and its labels, any of which a Task may ask for."""
    draining: bool
    free_slots: int
    reserved_slots: int
    """The last free slots go only to Tasks with no running Run, so one Task cannot take all."""

    @property
    def has_spare_slot(self) -> bool:
        """Whether it has room for a further Run of a Task that is running."""
        return self.free_slots > self.reserved_slots


def reserved_slots(concurrency: int) -> int:
    """Return how many of a node's slots are reserved: a quarter, and at least one of several."""
    return max(1, concurrency // 4) if concurrency > 1 else 0


class WaitingRun(msgspec.Struct, kw_only=True):
    """A Run that is queued or between retries, with the facts that its start depends on."""

    run_id: int
    project_id: str
    task_id: str
    not_before_ms: int
    exclusive: bool
    node_label: str | None
    running_run_id: int | None
    """A Run of the same Task that is running."""
    declined_by: Collection[str] = ()
    """The nodes that do not understand its Task revision."""

    @property
    def task_key(self) -> tuple[str, str]:
        """Return the Project and the id of its Task."""
        return self.project_id, self.task_id


def hindrance(run: WaitingRun, nodes: Sequence[Capacity], now_ms: int) -> Hindrance | None:
    """Return what keeps a Run from starting on any of these nodes, or None if one may start it."""
    if run.not_before_ms > now_ms:
        return "too_early"
    if not nodes:
        return "no_daemon"
    nodes = [node for node in nodes if has_label(node, run.node_label)]
    if not nodes:
        return "no_node_with_label"
    nodes = [node for node in nodes if node.node not in run.declined_by]
    if not nodes:
        return "unsupported"
    nodes = [node for node in nodes if not node.draining]
    if not nodes:
        return "draining"
    if run.exclusive and run.running_run_id is not None:
        return "task_running"
    if all(node.free_slots <= 0 for node in nodes):
        return "no_free_slot"
    if run.running_run_id is not None and not any(node.has_spare_slot for node in nodes):
        return "reserved_slots"
    return None


def has_label(node: Capacity, label: str | None) -> bool:
    """Tell whether a node is one of those that a Task asks for."""
    return label is None or label in node.labels


def is_overdue(run: Run, now_ms: int) -> bool:
    """Tell whether a waiting Run should have started a while ago."""
    if was_withdrawn(run):  # Each start that comes to nothing puts `not_before_ms` off again.
        waits_since_ms = run.created_at_ms
    elif run.not_before_ms == run.scheduled_for_ms:  # It may have been admitted long after that.
        waits_since_ms = max(run.created_at_ms, run.not_before_ms)
    else:
        waits_since_ms = run.not_before_ms
    return now_ms - waits_since_ms > OVERDUE_AFTER_MS


def was_withdrawn(run: Run) -> bool:
    """Tell whether a Run is back in the queue, because its last Attempt never started."""
    return run.state == "queued" and run.attempt > 0
