"""The daemon: one thread, one loop, one connection, and no timer per Trigger."""

import os
import select
import signal
import time

from ql3.daemon import events, log
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.duties.admit import RETRY_LOCK_AFTER, Admit
from ql3.daemon.duties.attend import Attend
from ql3.daemon.duties.clock import WatchClock
from ql3.daemon.duties.dispatch import CollectAndDispatch, RunLog
from ql3.daemon.duties.notify import Notify
from ql3.daemon.duties.rest import Rest
from ql3.daemon.duties.retain import Retain
from ql3.daemon.duties.turn import Duty, Turn
from ql3.daemon.node import this_node
from ql3.daemon.panel_port import PanelPort
from ql3.daemon.punctuality import StartOnTime
from ql3.daemon.retention import Retention
from ql3.daemon.scheduler import Scheduler
from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.model.errors import Busy, Unavailable
from ql3.model.tasks.definitions import Schemas
from ql3.runner import children
from ql3.store.database import Database
from ql3.store.dialects.sqlite import Sqlite

LONGEST_SLEEP = 5.0
_SHORTEST_SLEEP = 0.0001
_RETRY_OUTAGE_AFTER = 1.0


class Daemon:
    """Takes its duties in turn, and sleeps until one of them has work again."""

    def __init__(
        self, db: Database, deployment: Deployment, schemas: Schemas, port: PanelPort | None = None
    ) -> None:
        settings = deployment.settings
        log.configure(settings.log_level)
        self._db = db
        self._port = port
        self._stopping = False
        self._trouble: str | None = None
        """What has kept the duties from working since the last good turn."""

        node = this_node(deployment, db.now_ms(), port.url if port else None)
        scheduler = Scheduler(db, schemas, node, settings.misfire_grace)
        dispatcher = Dispatcher(db, deployment, schemas, node, observer=RunLog())
        self._node = node
        self._dispatcher = dispatcher
        self._membership = None
        if deployment.clustered:
            from ql3.daemon.membership import ClusterMembership  # A lone daemon saves the memory.

            self._membership = ClusterMembership(db, deployment, schemas, node, dispatcher)

        self._admit = Admit(scheduler)
        self._notify = Notify(db, settings)
        self._duties: list[Duty] = [
            WatchClock(scheduler),
            Attend(db, settings, node, self._membership),
            self._admit,
            CollectAndDispatch(db, dispatcher, clustered=deployment.clustered),
            self._notify,
        ]
        if isinstance(db, Sqlite):
            self._duties.append(StartOnTime(db, scheduler, dispatcher))
        self._duties += [
            Retain(Retention(db, deployment, node.name), time.monotonic()),
            Rest(db, dispatcher.runner),
        ]

    def run(self) -> None:
        """Serve until TERM or INT. Running jobs then go on, and the next daemon collects them."""
        signals = self._catch_signals()
        while not self._stopping:
            if self._membership and self._port:
                self._port.keep_up()
            seconds = self._guarded_step()
            log.flush()
            self._sleep(seconds, signals)
        if self._membership and self._trouble is None:
            self._membership.leave()
        log.write(events.STOPPED, running_jobs=self._dispatcher.running)

    def step(self) -> float:
        """Do a bounded piece of each duty, and return how many seconds to sleep."""
        self._db.woken()  # This turn answers every wake-up so far.
        turn = Turn(self._db, self._node, time.monotonic())
        for duty in self._duties:
            duty.step(turn)
        if turn.hurried or self._db.woken():
            return 0
        if self._membership:
            turn.wake_within(self._membership.longest_sleep)
        return max(_SHORTEST_SLEEP, min(turn.longest_sleep, LONGEST_SLEEP))

    def _guarded_step(self) -> float:
        """Step, and ride out a locked database, an outage and a full disk. Each is logged once."""
        started_at = time.monotonic()
        try:
            seconds = self.step()
        except Busy:
            self._admit.fall_behind(started_at)
            return RETRY_LOCK_AFTER
        except (Unavailable, OSError) as error:
            self._note_trouble(str(error))
            return _RETRY_OUTAGE_AFTER
        if self._trouble is not None:
            log.write(events.RECOVERED)
            self._trouble = None
        return seconds

    def _note_trouble(self, cause: str) -> None:
        if cause != self._trouble:
            log.write(events.BLOCKED, cause=cause)
        self._trouble = cause
        self._admit.forget_wait()
        if self._membership:
            self._membership.lose_touch()

    def _catch_signals(self) -> int:
        """Handle TERM, INT and children's exits. Return the descriptor that they make readable."""
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        return reader

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _sleep(self, seconds: float, signals: int) -> None:
        """Sleep until the time is up or something happens, and see to children and the port."""
        readers = [signals]
        writers = []
        # In trouble no step gets as far as emptying these, so they would wake us without end.
        if self._trouble is None:
            readers += [self._db.fileno(), *self._dispatcher.runner.readers]
            writers = self._dispatcher.runner.writers
        listener = self._port.unattended if self._port else None
        if listener is not None:
            readers.append(listener)

        readable, _, _ = select.select(readers, writers, [], seconds)
        if wake.drain(signals):
            self._reap()
        if self._port and listener in readable:
            self._port.answer()

    def _reap(self) -> None:
        exit_codes = children.reap()
        self._notify.reaped(exit_codes)
        panel_exit_code = self._port.reaped(exit_codes) if self._port else None
        if panel_exit_code:
            log.write(events.PANEL_FAILED, exit_code=panel_exit_code)
