"""The daemon's account of the times in which it could not work."""

import os
from contextlib import suppress

from msgspec.structs import replace

from ql3.daemon import events, log
from ql3.deployment import daemon_state
from ql3.deployment.daemon_state import DaemonState
from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error
from ql3.model.outages import Outage, OutageCause, Trouble
from ql3.model.units import SECOND, format_duration
from ql3.runner import processes
from ql3.store import cursors, nodes, outages
from ql3.store.database import Database
from ql3.store.nodes import Node

_MAX_UNRECORDED = 16
"""The state file has room for this many."""


class Journal:
    """Keeps Outages in the state file until the database takes them."""

    def __init__(self, db: Database, deployment: Deployment, node: Node) -> None:
        """Take over the last daemon's account. Call it before the node joins."""
        self._deployment = deployment
        self._node = node.name
        self._start_ticks = processes.start_ticks(os.getpid())
        self._accounted_until_ms = node.started_at_ms
        """Up to here the daemon has done all that was due, or an Outage says why not."""
        self._saved_at_ms = 0
        self.ongoing: Outage | None = None
        self.ended: list[Outage] = []
        """The Outages that are over, and that the database may not have yet."""
        self.troubles: list[Trouble] = []

        last_state = daemon_state.read(deployment)
        if last_state:
            self.ended = last_state.unrecorded
        with suppress(Ql3Error):  # Its misses are then put down to no cause.
            self._add(self._absence(db, last_state, node.started_at_ms))
        self._save(node.started_at_ms, sync=True)

    def unrecorded(self, now_ms: int) -> list[Outage]:
        """Return the Outages that the database may lack, with the ongoing one up to now."""
        if self.ongoing is None:
            return self.ended
        return [*self.ended, replace(self.ongoing, ended_ms=now_ms)]

    def note_turn(self, troubles: list[Trouble], now_ms: int, *, caught_up: bool) -> None:
        """Begin or end an Outage by what failed in a turn. `caught_up` says that nothing is due."""
        blocking = next((trouble for trouble in troubles if trouble.blocks), None)
        if self.ongoing and (blocking is None or blocking.cause != self.ongoing.cause):
            self._end_ongoing(now_ms)
        if blocking and self.ongoing is None:
            self.ongoing = Outage(
                node=self._node,
                began_ms=min(self._accounted_until_ms, now_ms),
                ended_ms=now_ms,
                cause=blocking.cause,
                error=blocking.error if blocking.cause == "failed" else None,
            )
        if caught_up:
            self._accounted_until_ms = now_ms

        # During an Outage the file shows how long it lasted, in case this daemon is killed.
        is_outdated = self.ongoing is not None and abs(now_ms - self._saved_at_ms) >= SECOND
        if troubles != self.troubles or is_outdated:
            self.troubles = troubles
            self._save(now_ms)

    def note_gap(self, cause: OutageCause, *, began_ms: int, ended_ms: int) -> None:
        """Note time that passed between two turns without the daemon."""
        if self.ongoing:
            if cause == "stalled" and self.ongoing.cause == "unreachable":
                return  # It was waiting for the database to answer.
            self._end_ongoing(began_ms)
        self._add(Outage(node=self._node, began_ms=began_ms, ended_ms=ended_ms, cause=cause))
        self._accounted_until_ms = ended_ms
        self._save(ended_ms)
        log.write(events.INTERRUPTED, cause=cause, duration=format_duration(ended_ms - began_ms, 2))

    def forget_future(self, now_ms: int) -> None:
        """Take back what was noted about times that, by a corrected clock, are still to come."""
        self.ended = [
            replace(outage, ended_ms=min(outage.ended_ms, now_ms))
            for outage in self.ended
            if outage.began_ms < now_ms
        ]
        if self.ongoing:
            self.ongoing.began_ms = min(self.ongoing.began_ms, now_ms)
        self._accounted_until_ms = min(self._accounted_until_ms, now_ms)

    def mark_recorded(self, now_ms: int) -> None:
        """Forget the Outages that are over, since the database has them."""
        self.ended = []
        self._save(now_ms)

    def close(self, now_ms: int) -> None:
        """Note that the daemon leaves."""
        self._save(now_ms, stopped=True, sync=True)

    def _end_ongoing(self, ended_ms: int) -> None:
        if self.ongoing:
            self._add(replace(self.ongoing, ended_ms=ended_ms))
        self.ongoing = None
        self._accounted_until_ms = ended_ms

    def _add(self, outage: Outage | None) -> None:
        if outage and outage.began_ms < outage.ended_ms:
            self.ended = [*self.ended, outage][-_MAX_UNRECORDED:]

    def _absence(self, db: Database, last_state: DaemonState | None, now_ms: int) -> Outage | None:
        """Return the stretch since the last daemon ended, or else since the first due time."""
        absence = Outage(node=self._node, began_ms=now_ms, ended_ms=now_ms, cause="not_running")
        if last_state and last_state.stopped:
            return replace(absence, began_ms=last_state.alive_at_ms)

        first_due_ms = cursors.next_due_ms(db)
        alive_at_ms = self._last_sign_of_life_ms(db)
        had_predecessor = bool(alive_at_ms or last_state)
        # A cluster's due times say nothing of a node that is new, or that was forgotten.
        was_responsible = alive_at_ms or not self._deployment.clustered
        if was_responsible and first_due_ms is not None and first_due_ms <= (alive_at_ms or now_ms):
            alive_at_ms = first_due_ms - 1  # A daemon that worked would have reached that time.
        if last_state:
            alive_at_ms = max(alive_at_ms, last_state.alive_at_ms)
        if not alive_at_ms:
            return None
        return replace(absence, began_ms=alive_at_ms, start_known=not had_predecessor)

    def _last_sign_of_life_ms(self, db: Database) -> int:
        """Return when the database last saw this node's daemon, or 0. An idle one leaves none."""
        earlier = nodes.find(db, self._node)
        if earlier is None:
            return 0
        if self._deployment.clustered:
            renewed_at_ms = earlier.lease_until_ms - self._deployment.settings.lease
            return max(earlier.started_at_ms, renewed_at_ms)
        return max(earlier.started_at_ms, outages.last_decision_ms(db))

    def _save(self, now_ms: int, *, stopped: bool = False, sync: bool = False) -> None:
        state = DaemonState(
            pid=os.getpid(),
            start_ticks=self._start_ticks,
            alive_at_ms=now_ms,
            stopped=stopped,
            troubles=self.troubles,
            unrecorded=self.unrecorded(now_ms),
        )
        daemon_state.write(self._deployment, state, sync=sync)
        self._saved_at_ms = now_ms
