"""Lays a chain out as a list with lanes beside it, so that it needs no width to be read.

Each step has a row. A lane runs down from a step to the last of its followers.
"""

from typing import NamedTuple

from ql3.operations.runs.chain_steps import Step

_MARGIN = 13
_LANE_WIDTH = 24
_MOST_WIDTH = 96
"""Lanes move closer together rather than take more pixels than this from the text."""


class Row(NamedTuple):
    """What is drawn beside one step. Positions are pixels from the left."""

    step: Step
    x: int
    passing: list[int]
    """The lanes that go on to later steps."""
    joining: list[tuple[int, bool]]
    """The lanes of the Tasks that it follows, and whether it follows their failure."""
    is_followed: bool


class Picture(NamedTuple):
    """A chain's rows, and the width of their lanes."""

    rows: list[Row]
    width: int


def lay_out(steps: list[Step]) -> Picture:
    """Return the picture of steps that each come after all that they follow."""
    lanes, ends = _assign_lanes(steps)
    last_lane = max(lanes.values(), default=0)
    spacing = min(_LANE_WIDTH, _MOST_WIDTH / max(last_lane, 1))
    x = {task_id: _MARGIN + round(lane * spacing) for task_id, lane in lanes.items()}
    rows = []
    for number, step in enumerate(steps):
        above = [earlier.task_id for earlier in steps[:number]]
        joining = [
            (x[task_id], link.on == "failure")
            for link in step.follows
            for task_id in link.task_ids
            if task_id in above
        ]
        rows.append(
            Row(
                step=step,
                x=x[step.task_id],
                passing=[x[task_id] for task_id in above if ends[task_id] > number],
                joining=joining,
                is_followed=ends[step.task_id] > number,
            )
        )
    return Picture(rows=rows, width=2 * _MARGIN + round(last_lane * spacing))


def _assign_lanes(steps: list[Step]) -> tuple[dict[str, int], dict[str, int]]:
    """Return the lane of each Task, which is the first free one, and the row where that ends."""
    ends = {}
    for number, step in enumerate(steps):
        ends[step.task_id] = number
        ends.update(dict.fromkeys(step.upstream_ids(), number))
    lanes: dict[str, int] = {}
    for number, step in enumerate(steps):
        taken = {lane for task_id, lane in lanes.items() if ends[task_id] > number}
        lanes[step.task_id] = min(set(range(len(taken) + 1)) - taken)
    return lanes, ends
