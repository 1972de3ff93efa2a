"""What the person who adopts a crontab says about it."""

from typing import NamedTuple

from ql3.model.adoption import DialectName


class Format(NamedTuple):
    """What a crontab does not say about itself."""

    timezone: str
    system: bool
    """Whether each line has a user column."""
    local: bool = True
    """Whether the jobs will run on this machine, so that its accounts can be checked."""
    dialect: DialectName | None = None
    """The cron that ran it, if that is known."""
