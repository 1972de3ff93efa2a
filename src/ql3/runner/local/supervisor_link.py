"""The runner's end of its two pipes to the supervisor. `supervisor.protocol` says what passes."""

import os
import signal
import time
from contextlib import ExitStack, suppress

import msgspec

from ql3.runner import children, holds, processes
from ql3.runner.processes import Process
from ql3.runner.reports import AttemptKey, Ending, Problem, cause_of
from ql3.runner.sandbox.confinement import Confinement
from ql3.runner.supervisor.protocol import PING, Launch, LineReader, Reply, decode_reply

_PRIVATE_PREFIXES = ("QL3_", "PG")
"""Variables with these names hold settings and passwords, which the supervisor has no use for."""
_PING_AFTER = 2.0
_STALLED_AFTER = 10.0
_MAX_CAUSE_SIZE = 500


class Heard:
    """What is known of the Attempts that a supervisor was sent, and no longer holds."""

    def __init__(self) -> None:
        self.ended: dict[AttemptKey, Ending] = {}
        """Those that it saw to their end, so that their receipts need not be read."""
        self.refused: dict[AttemptKey, Problem] = {}
        """Those that certainly never started, each with the reason."""
        self.stranded: dict[AttemptKey, Problem] = {}
        """Those of a supervisor that died or stalled. Receipts tell which had started."""

    def forget(self, attempt: AttemptKey) -> None:
        """Drop what is known of an Attempt."""
        self.ended.pop(attempt, None)
        self.refused.pop(attempt, None)
        self.stranded.pop(attempt, None)


class SupervisorLink:
    """Starts a supervisor when one is needed, and talks to it without ever blocking."""

    def __init__(self, spool: str, heard: Heard) -> None:
        self._spool = spool
        self._heard = heard
        self._error_log = f"{spool}/supervisor.log"
        self._error_log_start = 0
        self._process: Process | None = None
        self._requests: int | None = None
        self._replies: LineReader | None = None
        self._unsent = bytearray()
        self._heard_at = 0.0
        self._pinged_at: float | None = None
        self._last_one_failed = False
        self._last_confinement: Confinement | None = None
        """That of the last sandboxed job, which foretells what the next supervisor will need."""
        self.supervised: set[AttemptKey] = set()
        """The Attempts that the supervisor was sent, and has not released."""
        self._draining = False
        """Whether the supervisor logs the output of processes that outlived their jobs."""

    @property
    def is_open(self) -> bool:
        """Whether there is a supervisor."""
        return self._requests is not None

    @property
    def readers(self) -> list[int]:
        """The descriptor on which replies arrive, while there is a supervisor."""
        return [self._replies.descriptor] if self._replies else []

    @property
    def writers(self) -> list[int]:
        """The descriptor to wait on, while the supervisor has not taken all requests."""
        return [self._requests] if self._unsent and self._requests is not None else []

    def warm_up(self) -> None:
        """Start the supervisor, unless the last one failed: each failure would prompt the next."""
        if self._last_one_failed or self.is_open:
            return
        with suppress(OSError):
            self._open()
            if self._last_confinement:
                self._unsent += msgspec.json.encode({"warm_up": self._last_confinement}) + b"\n"
                self._flush()

    def send(self, launches: list[Launch]) -> None:
        """Have the supervisor start jobs."""
        if not launches:
            return
        try:
            self._open()
        except OSError as error:
            problem = Problem("supervisor_failed", {"cause": cause_of(error)})
            self._heard.refused |= {launch.attempt: problem for launch in launches}
            return
        if not self.supervised:
            self._note_life()
        for launch in launches:
            self.supervised.add(launch.attempt)
            self._last_confinement = launch.confinement or self._last_confinement
            self._unsent += msgspec.json.encode(launch._asdict()) + b"\n"
        self._flush()

    def stop(self, attempt: AttemptKey) -> None:
        """Have the supervisor stop a job at once, if it is one of its own."""
        if attempt in self.supervised:
            self._unsent += msgspec.json.encode(attempt) + b"\n"
            self._flush()

    def receive(self) -> None:
        """Bring the sets of Attempts up to date, and give up a supervisor that died or stalled."""
        self._flush()
        if self._replies is None:
            return
        lines = self._replies.read()
        if self._replies.at_end:
            self._give_up(self._cause_of_death())
        elif lines:
            self._take_replies([decode_reply(line) for line in lines])
        elif self.supervised:
            self._watch_silence()

    def rest(self) -> None:
        """Let the supervisor go, unless it would have to stay for a background process.

        The next job would then need another, and each Run could leave one behind.
        """
        if not self._draining:
            self.close()

    def close(self) -> None:
        """Let the supervisor go. It sees its jobs to their end first."""
        if self._requests is not None:
            os.close(self._requests)
        if self._replies is not None:
            os.close(self._replies.descriptor)
        self._requests = None
        self._replies = None
        self._unsent.clear()
        self.supervised.clear()
        self._draining = False

    def _open(self) -> None:
        """Start the supervisor, unless it runs."""
        if self.is_open:
            return
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_PRIVATE_PREFIXES)
        }
        with ExitStack() as theirs, ExitStack() as ours_on_failure:
            errors = self._open_error_log()
            theirs.callback(os.close, errors)
            their_input, requests = os.pipe()
            theirs.callback(os.close, their_input)
            ours_on_failure.callback(os.close, requests)
            replies, their_output = os.pipe()
            theirs.callback(os.close, their_output)
            ours_on_failure.callback(os.close, replies)
            self._error_log_start = os.fstat(errors).st_size
            descriptors = {0: their_input, 1: their_output, 2: errors}
            pid = children.spawn("ql3.runner.supervisor", environment, descriptors)
            ours_on_failure.pop_all()
        os.set_blocking(requests, False)
        os.set_blocking(replies, False)
        self._process = processes.find(pid)
        self._requests = requests
        self._replies = LineReader(replies)

    def _open_error_log(self) -> int:
        """Open the supervisor's standard error. Jobs must start even if that cannot be kept.

        It is not ours: the supervisor outlives us, and would hold an init system's pipe.
        """
        try:
            return os.open(self._error_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError:
            return os.open(os.devnull, os.O_WRONLY)

    def _take_replies(self, replies: list[Reply]) -> None:
        self._note_life()
        self._last_one_failed = False
        for reply in replies:
            self.supervised.difference_update(reply.released)
            self._heard.ended.update(reply.ended)
            self._heard.refused.update(reply.refused)
            self._draining = reply.draining
        if any(reply.full for reply in replies):
            self.close()  # The next job gets a new supervisor.

    def _note_life(self) -> None:
        self._heard_at = time.monotonic()
        self._pinged_at = None

    def _watch_silence(self) -> None:
        """Ping a supervisor that has been silent for a while, and replace one that stays so."""
        now = time.monotonic()
        if self._pinged_at is None:
            if now - self._heard_at >= _PING_AFTER:
                self._pinged_at = now
                self._unsent += PING + b"\n"
                self._flush()
        elif now - self._pinged_at >= _STALLED_AFTER:
            if self._process:
                # One that has jobs is spared, since it alone can learn how they end.
                has_jobs = any(holds.is_held(self._spool, attempt) for attempt in self.supervised)
                self._process.send(signal.SIGCONT if has_jobs else signal.SIGKILL)
            self._give_up(Problem("supervisor_stalled", {}))

    def _give_up(self, problem: Problem) -> None:
        self._heard.stranded |= dict.fromkeys(self.supervised, problem)
        self._last_one_failed = True
        self.close()

    def _cause_of_death(self) -> Problem:
        """Return why the supervisor ended, from the last line that it printed."""
        lines = []
        with suppress(OSError), open(self._error_log, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(self._error_log_start, size - _MAX_CAUSE_SIZE))
            lines = file.read().decode(errors="replace").strip().splitlines()
        if not lines:
            return Problem("supervisor_vanished", {})
        return Problem("supervisor_failed", {"cause": lines[-1]})

    def _flush(self) -> None:
        """Write as much of what is unsent as the pipe takes."""
        if self._unsent and self._requests is not None:
            with suppress(BlockingIOError, BrokenPipeError):
                written = os.write(self._requests, self._unsent)
                del self._unsent[:written]
