"""The duty to have the outbox delivered. A child process does it, with its heavy libraries."""

from collections.abc import Mapping

from ql3.daemon.duties.turn import Turn
from ql3.deployment.settings import Settings
from ql3.runner import children
from ql3.store import notices
from ql3.store.database import Database

_START_AT_MOST_EVERY = 1.0


class Notify:
    """Starts one notifier at a time."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._notifier_pid: int | None = None
        self._next_start_at = 0.0

    def step(self, turn: Turn) -> None:
        """Start the notifier if a channel has something due."""
        if turn.hurried or self._notifier_pid is not None or turn.started_at < self._next_start_at:
            return
        if notices.due_channels(self._db, turn.began_ms):
            self._notifier_pid = children.spawn("ql3.notify", self._settings.for_child(), {})
            self._next_start_at = turn.started_at + _START_AT_MOST_EVERY

    def reaped(self, exit_codes: Mapping[int, int]) -> None:
        """Note the notifier's exit, if it is among these."""
        if self._notifier_pid in exit_codes:
            self._notifier_pid = None
