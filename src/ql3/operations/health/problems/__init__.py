"""What needs a person, a module for each subject. Each has a function `find`."""

from ql3.model.findings import Finding

SHOWN = 10
"""How many problems of each kind are listed."""


def with_remainder(shown: list[Finding], total: int) -> list[Finding]:
    """Return the problems of one kind that are listed, and then how many of `total` are not."""
    if total <= len(shown):
        return shown
    return [*shown, Finding.of("more", count=total - len(shown))]
