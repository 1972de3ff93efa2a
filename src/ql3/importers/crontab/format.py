"""What the person who adopts a crontab says about it."""

from typing import NamedTuple


class Format(NamedTuple):
    """What a crontab does not say about itself."""

    timezone: str
    system: bool
    """Whether each line has a user column."""
    local: bool = True
    """Whether the jobs will run on this machine, so that its accounts can be checked."""
