"""The duty to notice a success that is overdue, and a Run that takes too long."""

import math

from ql3.daemon.duties.turn import Turn
from ql3.deployment.folder import Deployment
from ql3.model.clock_steps import clock_stepped_back
from ql3.model.errors import Busy
from ql3.model.tasks.definitions import Schemas
from ql3.store import expectations
from ql3.store.database import Database
from ql3.store.expectations import Outlook

_LOOK_AT_MOST_EVERY = 1.0
_LONGEST_STINT = 0.08
_BETWEEN_STINTS = 0.02
"""Writers that wait for the lock poll for it, so a storm's pages leave room now and then."""
_SMALLEST_GAP = 0.2
_LONGEST_DELAY = 10.0
"""A daemon that never has a gap between due times must still look."""
_LONGEST_DELAY_BETWEEN_PAGES = 0.25
"""And it must come to the end of a storm."""


class WatchExpectations:
    """Reads one row in turns that happen anyway, and looks closer only when a time has come."""

    def __init__(self, db: Database, deployment: Deployment, schemas: Schemas) -> None:
        self._db = db
        self._deployment = deployment
        self._schemas = schemas
        self._look_at = -math.inf
        self._put_off_since: float | None = None
        self._is_awaited = False
        """Whether the next look must be woken for, as a Run has started or a deadline is near."""
        self._is_failing = False
        self._stint_ends_at: float | None = None
        """While pages are left, when the next pause is due."""

    def step(self, turn: Turn) -> None:
        """Look, unless that was just done or a job is about to start."""
        now = turn.started_at
        self._is_awaited |= turn.worked
        if now >= self._look_at and self._has_time(turn):
            self._put_off_since = None
            try:
                self._look(turn)
            except Exception as error:
                self._is_failing = not isinstance(error, Busy)
                raise
            self._is_failing = False
        elif self._is_awaited:
            turn.wake_within(max(self._look_at - now, _SMALLEST_GAP))

    def _has_time(self, turn: Turn) -> bool:
        if self._put_off_since is None:
            self._put_off_since = turn.started_at
        waited = turn.started_at - self._put_off_since
        if waited >= _LONGEST_DELAY:
            return True
        if self._stint_ends_at is not None and waited >= _LONGEST_DELAY_BETWEEN_PAGES:
            return not turn.hurried
        # A hurried turn may not have collected every success yet. A step that waited for a gap
        # after a failure would pass for a recovery.
        return not turn.hurried and (self._is_failing or turn.gap() > _SMALLEST_GAP)

    def _look(self, turn: Turn) -> None:
        now_ms = turn.began_ms
        outlook = expectations.outlook(self._db)
        has_more = self._announce(outlook, turn)

        pause = self._pause(turn.started_at, has_more=has_more)
        self._look_at = turn.started_at + pause
        times_ms = [ms for ms in (outlook.next_deadline_ms, outlook.first_limit_ms) if ms]
        # A limit must be passed, and not only reached.
        waits = [(ms + 1 - now_ms) / 1000 for ms in times_ms if ms >= now_ms]
        wait = 0 if has_more else min(waits, default=math.inf)
        self._is_awaited = wait <= _LONGEST_DELAY
        turn.wake_within(max(wait, pause))

    def _pause(self, now: float, *, has_more: bool) -> float:
        """Return the least time until the next look. A storm gets a page in each turn."""
        if not has_more:
            self._stint_ends_at = None
            return _LOOK_AT_MOST_EVERY
        if self._stint_ends_at is not None and now < self._stint_ends_at:
            return 0
        self._stint_ends_at = now + _BETWEEN_STINTS + _LONGEST_STINT
        return _BETWEEN_STINTS

    def _announce(self, outlook: Outlook, turn: Turn) -> bool:
        """Deal with a page of what is due, and tell whether to look again at once.

        A daemon whose Tasks do what is expected saves the memory of these imports.
        """
        now_ms = turn.began_ms
        if outlook.long_run_id or (outlook.first_limit_ms or now_ms) < now_ms:
            from ql3.daemon.long_run_alerts import LongRunAlerts

            turn.forget_gap()
            LongRunAlerts(self._db, self._deployment, self._schemas).announce(now_ms)
        is_ahead = clock_stepped_back(outlook.last_written_ms or 0, now_ms)
        is_due = outlook.next_deadline_ms is not None and outlook.next_deadline_ms <= now_ms
        if not (is_ahead or is_due):
            return False
        from ql3.daemon.absence_alerts import AbsenceAlerts

        turn.forget_gap()
        overdue = AbsenceAlerts(self._db, self._deployment, self._schemas)
        return overdue.rewind(now_ms) if is_ahead else overdue.announce(now_ms)
