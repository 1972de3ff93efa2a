"""Which finished Runs are kept whatever the limits, and which Task pays for an excess.

A Task's newest Runs, its last failure and its last success are *protected*, with their logs. All
its other finished Runs are *spare*.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import msgspec

from ql3.model.runs.run import FAILURES, RunState

RECENT_RUNS = 3
"""How many of a Task's newest Runs are protected."""

LogRemoval = Literal["keep_logs", "log_total", "disk_space", "backup"]
"""Why a log is gone: the limit that it passed, a disk that ran short, or a restore."""


class KeptRun(msgspec.Struct, frozen=True):
    """What retention needs to know of a finished Run."""

    run_id: int
    project_id: str
    task_id: str
    state: RunState
    attempt: int
    created_at_ms: int
    retention: Literal["protected", "spare"] | None
    """None until it has been reviewed. Only then is it counted."""
    log_space: int
    """What the logs of its Attempts take, in whole disk blocks."""

    @property
    def task_key(self) -> tuple[str, str]:
        """Return the Project and the id of its Task."""
        return self.project_id, self.task_id


class Share(NamedTuple):
    """How much one Task holds of something that is limited, and the Runs that it can give up."""

    amount: int
    runs: Iterator[KeptRun]


def protected_ids(runs: list[KeptRun], standing_failures: set[int]) -> set[int]:
    """Return the ids of those to protect among the Runs of one Task.

    Where Runs overlap, the failure that stands in `status` need not be the one with the highest id.
    """
    run_ids = sorted(run.run_id for run in runs)
    protected = set(run_ids[-RECENT_RUNS:]) | standing_failures.intersection(run_ids)
    for states in (FAILURES, ("succeeded",)):
        if matching := [run.run_id for run in runs if run.state in states]:
            protected.add(max(matching))
    return protected


def excess(*, total: int, spare: int, limit: int) -> int:
    """Return how much of what is spare must go, for a total to meet its limit.

    What is protected uses up half of the limit at most. Otherwise the protected logs of one noisy
    Task would cost all other Tasks every spare log.
    """
    return min(total - limit, spare - limit // 2)


def take_from_largest(
    shares: list[Share], *, amount: int, size: Callable[[KeptRun], int], most: int
) -> list[KeptRun]:
    """Take up to `most` Runs that add up to `amount`, each from the share that is then largest."""
    largest_first = [(-share.amount, index) for index, share in enumerate(shares)]
    heapq.heapify(largest_first)
    taken: list[KeptRun] = []
    while largest_first and amount > 0 and len(taken) < most:
        negated_amount, index = heapq.heappop(largest_first)
        run = next(shares[index].runs, None)
        if run is not None:
            taken.append(run)
            amount -= size(run)
            heapq.heappush(largest_first, (negated_amount + size(run), index))
    return taken
