"""The duty to be ready just before a due time, and small in between."""

import math

from ql3.daemon import memory
from ql3.daemon.duties.turn import Turn
from ql3.daemon.punctuality import LEAD_MS
from ql3.runner.interface import BURST, Runner
from ql3.store import cursors
from ql3.store.database import Database

_WARM_UP = 1.0
"""How long before a due time the runner gets ready."""
_SHORTEST_REST = 10.0
_QUIET_BEFORE_REST = 1.0
_WAKE_UPS = (_WARM_UP, LEAD_MS / 1000, 0.001)
"""How long before a due time the daemon wakes.

A timeout slips by a thousandth of its length, so it sleeps most of the gap, and then the rest.
The clock is read in whole milliseconds, so the last of them is polled.
"""
_WAKE_UP_TOLERANCE = 0.0005


class Rest:
    """Sets the sleep by the next due time, and gives memory back when that is far off."""

    def __init__(self, db: Database, runner: Runner) -> None:
        self._db = db
        self._runner = runner
        self._worked_at = -math.inf
        self._rested = False

    def step(self, turn: Turn) -> None:
        """Warm the runner up or let it go, and ask to be woken in time."""
        if turn.worked:
            self._worked_at = turn.started_at
            self._rested = False
        if turn.hurried or turn.held_up:
            return
        gap = turn.gap()
        if gap <= _WARM_UP:
            self._runner.warm_up(self._count_imminent())
        elif gap > _SHORTEST_REST and self._is_quiet(turn.started_at):
            self._rest()
        leads = [lead for lead in _WAKE_UPS if lead < gap - _WAKE_UP_TOLERANCE]
        turn.wake_within(gap - max(leads) if leads else 0)

    def _count_imminent(self) -> int:
        return cursors.count_coming(
            self._db, now_ms=self._db.now_ms(), within_ms=round(_WARM_UP * 1000), limit=BURST
        )

    def _is_quiet(self, now: float) -> bool:
        return not self._runner.watched and now > self._worked_at + _QUIET_BEFORE_REST

    def _rest(self) -> None:
        self._runner.rest()
        if not self._rested:
            self._db.rest()
            memory.give_back()
            self._rested = True
