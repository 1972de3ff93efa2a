"""The duty to tell an outside monitor that scheduling works. A child process makes the request."""

import os
import signal
from collections.abc import Mapping
from contextlib import suppress

from ql3.daemon import events, faults, log
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.duties.turn import Turn
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import variable_name
from ql3.model.clock_steps import EARLIEST_PLAUSIBLE_MS
from ql3.model.errors import Ql3Error, Unavailable
from ql3.model.messages import Message
from ql3.model.runs.waiting import OVERDUE_AFTER_MS
from ql3.runner import children
from ql3.store import cursors
from ql3.store.database import Database
from ql3.store.nodes import Node

STALLED_AFTER = 30
"""The child gives a silent monitor up sooner."""
RETRY_AFTER = 15.0
"""healthchecks.io may ignore a check's requests beyond five a minute."""
WITHHELD_IS_TROUBLE_AFTER = 5.0
_LOOK_AGAIN_AFTER = 1.0
_MAX_REASON_SIZE = 120
_STANDARD_OUTPUT = 1


class Heartbeat:
    """Starts one request at a time, and fails for as long as the monitor does not hear of us."""

    def __init__(
        self, db: Database, deployment: Deployment, node: Node, dispatcher: Dispatcher
    ) -> None:
        self._db = db
        self._deployment = deployment
        self._node = node
        self._dispatcher = dispatcher
        self._every = deployment.settings.heartbeat_every / 1000
        self._due_at = 0.0
        self._request: _Request | None = None
        self._withheld_since: float | None = None
        self._is_paused = False
        self._failure: str | None = None
        """Why the last heartbeat was not sent, or not taken.

        It is stored as plain text, so the panel can translate only one that has no parameters.
        """

    def step(self, turn: Turn) -> None:
        """End a request that stalls, and start the next if it is due and scheduling works."""
        now = turn.started_at
        if self._request is None and now >= self._due_at:
            self._beat(turn)
        if self._request is None:
            turn.wake_within(self._due_at - now)
        elif now - self._request.started_at > STALLED_AFTER:
            # It keeps its place until it exits, so that children which cannot die do not pile up.
            self._request.kill()
            self._failure = Message("Its process stalled, and was ended.")
        if message := self._failure:
            raise Ql3Error(message)

    def reaped(self, exit_codes: Mapping[int, int]) -> None:
        """Note the request's result, if its process is among these."""
        request = self._request
        if request is None or request.pid not in exit_codes:
            return
        self._request = None
        failure = request.finish(exit_codes[request.pid])
        if not request.was_killed:
            self._failure = failure
        if failure:
            self._due_at = min(self._due_at, request.started_at + RETRY_AFTER)

    def _beat(self, turn: Turn) -> None:
        now = turn.started_at
        if self._node.draining:
            self._pause(now)
            return
        self._is_paused = False
        if hindrance := self._hindrance(turn):
            self._withhold(hindrance, now)
            return
        self._withheld_since = None
        self._request = _Request(self._deployment.settings.heartbeat_url, now)
        self._due_at = now + self._every

    def _pause(self, now: float) -> None:
        """Be silent, since this node starts nothing. Somebody asked for that, so it is no fault."""
        if not self._is_paused:
            log.write(events.HEARTBEAT_PAUSED)
        self._is_paused = True
        self._withheld_since = None
        self._failure = None
        self._due_at = now + _LOOK_AGAIN_AFTER

    def _withhold(self, hindrance: str, now: float) -> None:
        """Put the request off. A hindrance that passes in a moment is routine."""
        if self._withheld_since is None:
            self._withheld_since = now
        if now - self._withheld_since >= WITHHELD_IS_TROUBLE_AFTER:
            self._failure = hindrance
        self._due_at = now + _LOOK_AGAIN_AFTER

    def _hindrance(self, turn: Turn) -> str | None:
        """Return what shows that scheduling does not work at present, if anything does."""
        if not turn.is_working:
            return Message("It is withheld, because no work can start.")
        if self._dispatcher.stuck or self._dispatcher.held_up:
            return Message("It is withheld, because a Run cannot be started or recorded.")
        if turn.began_ms < EARLIEST_PLAUSIBLE_MS:  # Every cursor then lies in the future.
            return Message("It is withheld, because the clock shows a date before 2026.")
        try:
            due_ms = cursors.next_due_ms(self._db)
            if due_ms is not None and due_ms < turn.began_ms - OVERDUE_AFTER_MS:
                return Message("It is withheld, because the daemon is over a minute behind.")
            return self._hindrance_to_writing()
        except (Unavailable, OSError) as error:
            if faults.fault_of(error, self._deployment) == "locked":
                return Message("It is withheld, because another process keeps the database locked.")
            return Message("It is withheld for an error: {error}.", error=faults.summary(error))

    def _hindrance_to_writing(self) -> str | None:
        """Find what the next Run would meet. An idle daemon writes nothing, and neither does this.

        In a cluster, the lease's renewals show that the database takes writes.
        """
        for folder in (self._deployment.spool, self._deployment.receipts):
            disk = os.statvfs(folder)
            if disk.f_blocks and not disk.f_bavail:
                return Message("It is withheld, because the disk is full.")
            if not os.access(folder, os.W_OK):
                return Message("It is withheld, because the deployment's folder is read-only.")
        with self._db.transaction():  # On SQLite, this takes the write lock.
            return None


class _Request:
    """A child that requests the URL. If it fails, it prints why."""

    def __init__(self, url: str, started_at: float) -> None:
        self.started_at = started_at
        self.was_killed = False
        self._output, their_output = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        environment = {**os.environ, variable_name("heartbeat_url"): url}
        try:
            self.pid = children.spawn(
                "ql3.notify.heartbeat", environment, {_STANDARD_OUTPUT: their_output}
            )
        except OSError:
            os.close(self._output)
            raise
        finally:
            os.close(their_output)

    def kill(self) -> None:
        """End the child."""
        os.kill(self.pid, signal.SIGKILL)
        self.was_killed = True

    def finish(self, exit_code: int) -> str | None:
        """Return why the child that has exited failed, or None if it succeeded."""
        reason = ""
        with suppress(BlockingIOError):
            reason = os.read(self._output, _MAX_REASON_SIZE).decode(errors="ignore").strip()
        os.close(self._output)
        if exit_code == 0:
            return None
        return reason or Message("Its process failed with code {code}.", code=exit_code)
