"""What needs a person, a module for each subject. Each has a function `find`."""

from typing import Literal

from ql3.model.findings import Finding

SHOWN = 10
"""How many problems of each kind are listed."""


Listing = Literal["failing", "missed", "stopped", "running", "waiting", "backfills"]
"""The list that shows all problems of a kind: a filter of Tasks or of Runs, or the Backfills."""


def with_remainder(
    shown: list[Finding], total: int, listing: Listing | None = None
) -> list[Finding]:
    """Return the problems of one kind that are listed, and then how many of `total` are not."""
    if total <= len(shown):
        return shown
    return [*shown, Finding.of("more", count=total - len(shown), listing=listing)]
