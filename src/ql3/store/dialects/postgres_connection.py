"""A connection to PostgreSQL that gives up on a backend which has stopped answering.

The kernel of a frozen backend still acknowledges packets, so keepalives notice nothing, and the
server's timeouts are the frozen process's to enforce. A slow statement is just as silent. So after
a few seconds a second connection asks the server whether the backend is at work.
"""

import math
import select
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple, TypeVar

import psycopg
from psycopg.conninfo import make_conninfo

from ql3.store.database import Row

_ASK_EVERY = 3.0
_MOST_UNANSWERED_QUESTIONS = 5
_ANSWER_IN_FLIGHT_MS = 500
_SILENCE_WHEN_LEAVING = 2.0

_Activity = Literal["working", "idle", "server_silent", "unknown"]
_T = TypeVar("_T")


class Stalled(psycopg.OperationalError):
    """The connection was closed for want of an answer. Its statement may have taken effect."""


class Backend(NamedTuple):
    """A server process. Its id alone may since have become another's."""

    pid: int
    started_at: str


class Tolerance:
    """How long a statement may be silent. It outlasts the connections that obey it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        """For a backend that is at work, since one that froze in mid-statement looks the same."""
        self.leaving = False
        """Whether this process has been told to stop."""

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        """Wait, within the block, for as long as the server shows the backend at work."""
        usual = self.seconds
        self.seconds = math.inf
        try:
            yield
        finally:
            self.seconds = usual


class _Silence:
    """A stretch of time in which the server has sent nothing."""

    def __init__(self) -> None:
        self.began_at = time.monotonic()
        self.ask_at = self.began_at + _ASK_EVERY
        self.unanswered = 0
        """How many questions in a row the server has not answered either."""


class WatchedConnection(psycopg.Connection[Row]):
    """Raises `Stalled` where psycopg would wait for good."""

    _tolerance = Tolerance(_ASK_EVERY)
    _target: Mapping[str, Any] = {}
    _backend: Backend | None = None

    def watch(self, target: Mapping[str, Any], tolerance: Tolerance) -> None:
        """Learn which backend serves this connection, and how to reach its server again."""
        cursor = self.execute(
            """
            SELECT pid, extract(epoch FROM backend_start)::text
            FROM pg_stat_get_activity(pg_backend_pid())
            """
        )
        ((pid, started_at),) = cursor
        # After SET ROLE an account may not see even its own sessions.
        self._backend = Backend(pid=pid, started_at=started_at) if started_at else None
        info = self.info
        self._target = {**target, "host": info.host, "hostaddr": info.hostaddr, "port": info.port}
        self._tolerance = tolerance

    def wait(self, gen: Generator[Any, Any, _T], *args: Any, **kwargs: Any) -> _T:
        """Drive one exchange with the server. All of psycopg's waiting goes through here."""
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except Stalled:
            self.close()
            raise

    def _watched(self, exchange: Generator[Any, Any, _T]) -> Generator[Any, Any, _T]:
        """Pass an exchange through. Ten times a second psycopg tells it that nothing is ready."""
        silence = None
        try:
            awaited = next(exchange)
            while True:
                ready = yield awaited
                if ready:
                    silence = None
                else:
                    silence = silence or _Silence()
                    self._check(silence)
                awaited = exchange.send(ready)
        except StopIteration as stop:
            result: _T = stop.value
            return result

    def _check(self, silence: _Silence) -> None:
        """Raise `Stalled` if no answer is to be expected any more."""
        now = time.monotonic()
        silent_for = now - silence.began_at
        if self._tolerance.leaving and silent_for > _SILENCE_WHEN_LEAVING:
            raise Stalled
        if now < silence.ask_at:
            return

        activity = self._activity()
        silence.ask_at = time.monotonic() + _ASK_EVERY
        silence.unanswered = silence.unanswered + 1 if activity == "server_silent" else 0
        is_overlong = silent_for > self._tolerance.seconds
        is_stuck = activity == "idle" or silence.unanswered >= _MOST_UNANSWERED_QUESTIONS
        if not (is_stuck or is_overlong) or self._answer_arrives():
            return
        if activity == "working":
            self._tolerance.seconds *= 2  # If it was only slow, a later try finishes.
        if activity != "server_silent":
            self._end_backend()
        raise Stalled

    def _answer_arrives(self) -> bool:
        """Tell whether the backend finished just as it was asked about."""
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(_ANSWER_IN_FLIGHT_MS))

    def _activity(self) -> _Activity:
        """Ask the server what the backend is doing. One that is gone counts as idle."""
        if self._backend is None:
            return "unknown"
        try:
            working = self._ask_about_backend(
                """
                SELECT 1 FROM pg_stat_get_activity(%(pid)s)
                WHERE extract(epoch FROM backend_start)::text = %(started_at)s
                    AND state NOT LIKE 'idle%%'
                """
            )
        except (psycopg.errors.ConnectionTimeout, Stalled):
            return "server_silent"
        except psycopg.Error:  # A server with no connection to spare may still be at work.
            return "unknown"
        return "working" if working else "idle"

    def _end_backend(self) -> None:
        """Have the backend drop its statement and its locks, as soon as it runs again."""
        with suppress(psycopg.Error):
            self._ask_about_backend(
                """
                SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(%(pid)s)
                WHERE extract(epoch FROM backend_start)::text = %(started_at)s
                """
            )

    def _ask_about_backend(self, statement: str) -> list[Row]:
        """Run a statement on a second connection, which itself waits only a few seconds."""
        if self._backend is None:
            return []
        with WatchedConnection.connect(make_conninfo(**self._target), autocommit=True) as second:
            return second.execute(statement, self._backend._asdict()).fetchall()
