"""Every event of the daemon's log. People filter by the keys, so those never change."""

from logging import ERROR, INFO, WARNING
from typing import NamedTuple


class Event(NamedTuple):
    """A kind of line in the log."""

    key: str
    level: int
    sentence: str | None = None
    """A template for the event's values. Without one, they are listed as `name=value`."""


READY = Event("daemon.ready", INFO, "serving {served} ({profile}, {slots} jobs at once)")
READY_WITH_PANEL = Event(
    "daemon.ready", INFO, "serving {served} at {url} ({profile}, {slots} jobs at once)"
)
STOPPED = Event("daemon.stopped", INFO)
BLOCKED = Event("daemon.blocked", ERROR, "{cause}; trying again every second")
RECOVERED = Event("daemon.recovered", INFO, "working again")

RUN_STARTED = Event("run.started", INFO)
RUN_ENDED = Event("run.ended", INFO)

CLOCK_JUMPED_AHEAD = Event("clock.jumped_ahead", WARNING, "the clock jumped ahead by {duration}")
CLOCK_JUMPED_BACK = Event("clock.jumped_back", WARNING, "the clock jumped back by {duration}")
TRIGGERS_REWOUND = Event(
    "triggers.rewound", WARNING, "the clock had run ahead; {count} Triggers are scheduled afresh"
)

NODE_LOST = Event("node.lost", WARNING, "the lease of {node} ran out; its Runs are lost")
PANEL_FAILED = Event("panel.failed", ERROR, "the panel process failed with code {exit_code}")
LINES_DROPPED = Event("log.dropped", WARNING, "{count} lines could not be written")
