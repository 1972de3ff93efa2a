"""What keeps a wait from hanging: its timeout, the check for a daemon, and its warnings."""

import logging
import math
import time
from datetime import timedelta

from ql3.client import following
from ql3.model import hints
from ql3.model.errors import Unavailable
from ql3.operations.operation import Operation, R, Result
from ql3.operations.runs.backfills import BackfillDetail
from ql3.operations.runs.run_details import RunDetail
from ql3.sdk._connection import Connection
from ql3.sdk._errors import NoDaemon, WaitTimeout
from ql3.sdk._values import seconds

log = logging.getLogger("ql3.sdk")

_LAST_LOOK_SECONDS = 2
"""How long past the timeout a call may take, so that even a timeout of 0 gets one look."""
_WARN_AFTER_SECONDS = 10
_NO_OBSTACLES = {"backfill_running", "backfill_revised"}


class Wait:
    """One wait for a Run or a Backfill. It serves `following` as its caller and its pause."""

    def __init__(
        self, connection: Connection, subject: str, timeout: timedelta | float | None
    ) -> None:
        self._connection = connection
        self._subject = subject
        now = time.monotonic()
        self._deadline = math.inf if timeout is None else now + seconds("timeout", timeout)
        self._no_daemon_since: float | None = None
        self._standing = ""
        self._obstacle: object = None
        self._warn_at = math.inf

    @property
    def is_overdue(self) -> bool:
        """Whether the timeout has passed."""
        return time.monotonic() >= self._deadline

    def call(self, operation: Operation[R, Result], request: R) -> Result:
        """Run an operation, but let no silent server outlast the timeout."""
        if self._deadline == math.inf:
            return self._connection.call(operation, request)
        limit = max(self._deadline, time.monotonic() + _LAST_LOOK_SECONDS)
        try:
            return self._connection.call(operation, request, limit)
        except Unavailable as error:
            if not self.is_overdue:
                raise
            raise WaitTimeout(
                "the time to wait for {subject} is over, and how it stands is not known: {cause}",
                subject=self._subject,
                cause=error.message,
            ) from error

    def note_run(self, detail: RunDetail) -> None:
        """Take in how a Run stands."""
        obstacle = detail.finding.code if detail.state == "queued" else None
        self._note(detail.finding.sentence, obstacle)

    def note_backfill(self, detail: BackfillDetail) -> None:
        """Take in how a Backfill stands. Each Run that ends counts as a step forward."""
        codes = {finding.code for finding in (detail.finding, *detail.details)} - _NO_OBSTACLES
        is_held_up = codes and detail.state == "running"
        obstacle = (codes, detail.succeeded + detail.failed) if is_held_up else None
        self._note(following.backfill_progress(detail), obstacle)

    def _note(self, standing: str, obstacle: object) -> None:
        """Warn once if one obstacle stays for long. Its sentence may change meanwhile."""
        self._standing = standing
        now = time.monotonic()
        if obstacle != self._obstacle:
            self._obstacle = obstacle
            self._warn_at = now + _WARN_AFTER_SECONDS if obstacle else math.inf
        if now >= self._warn_at:
            self._warn_at = math.inf
            log.warning("Still waiting for %s. %s", self._subject, standing)

    def pause(self, length: float) -> None:
        """Pass the time between two looks, or raise why the wait ends here."""
        self._check_daemon()
        if self.is_overdue:
            raise WaitTimeout(
                "{subject} has not ended in the time given, and goes on. {standing}",
                subject=self._subject,
                standing=self._standing,
            )
        time.sleep(max(0, min(length, self._deadline - time.monotonic())))

    def _check_daemon(self) -> None:
        """Give a missing daemon the time to restart that a server gets, within the timeout."""
        if not self._connection.lacks_daemon:
            self._no_daemon_since = None
            return
        now = time.monotonic()
        with hints.aimed_at(self._connection.target):
            problem = NoDaemon(
                "no daemon serves {root}, so {subject} cannot end until `ql3 serve` runs",
                root=self._connection.place,
                subject=self._subject,
            )
        if self._no_daemon_since is None:
            self._no_daemon_since = now
            log.warning("%s", problem)
        if self.is_overdue or now - self._no_daemon_since >= self._connection.retry_seconds:
            raise problem
