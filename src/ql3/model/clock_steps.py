"""Recognizes a clock that is unset, or that was set back."""

from ql3.model.units import MINUTE

CLOCK_TOLERANCE_MS = MINUTE
"""A smaller step backwards is waited out. After a larger one, cursors are computed afresh."""

EARLIEST_PLAUSIBLE_MS = 1_767_225_600_000
"""2026-01-01. A clock that shows less has not been set yet."""


def clock_stepped_back(recorded_ms: int, now_ms: int) -> bool:
    """Tell whether `recorded_ms` came from a clock that ran far ahead of one that looks right."""
    return now_ms >= EARLIEST_PLAUSIBLE_MS and recorded_ms > now_ms + CLOCK_TOLERANCE_MS
