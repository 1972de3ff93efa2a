"""The daemon: one thread, one loop, one connection, and no timer per Trigger."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from ql3.daemon import events, log, sleep
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.duties.admit import Admit, ReportStuckTriggers
from ql3.daemon.duties.attend import Attend
from ql3.daemon.duties.clock import WatchClock
from ql3.daemon.duties.dispatch import CollectAndDispatch, ReportStuck, RunLog
from ql3.daemon.duties.notify import Notify
from ql3.daemon.duties.record import RecordOutages
from ql3.daemon.duties.release_holds import ReleaseHolds
from ql3.daemon.duties.rest import Rest
from ql3.daemon.duties.retain import Retain
from ql3.daemon.duties.turn import Duty, Turn
from ql3.daemon.duties.watch_alerts import WatchAlerts
from ql3.daemon.duties.watch_expectations import WatchExpectations
from ql3.daemon.duties.watch_queue import WatchQueue
from ql3.daemon.guard import RETRY_AFTER, RETRY_LOCK_AFTER, Guard
from ql3.daemon.journal import Journal
from ql3.daemon.node import this_node
from ql3.daemon.panel_port import PanelPort
from ql3.daemon.punctuality import StartOnTime
from ql3.daemon.retention import Retention
from ql3.daemon.scheduler import Scheduler
from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error, Unavailable
from ql3.model.outages import HEARTBEAT_DUTY, Fault
from ql3.model.tasks.definitions import Schemas
from ql3.runner import children
from ql3.store.database import Database
from ql3.store.dialects.sqlite import Sqlite

if TYPE_CHECKING:
    from ql3.daemon.service_manager import ServiceManager

LONGEST_SLEEP = 5.0
_SHORTEST_SLEEP = 0.0001
_SLOW_CLOCK_READING = 1.0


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
        self._deployment = deployment
        self._guards: dict[str, Guard] = {}

        node = this_node(deployment, db.now_ms(), port.url if port else None)
        self._clock_offset_ms = node.started_at_ms - int(time.monotonic() * 1000)
        """Tells the database's time from the monotonic clock, even while it does not answer."""
        self._journal = Journal(db, deployment, node)
        scheduler = Scheduler(db, schemas, node, settings.misfire_grace, self._journal)
        # In a cluster, a follower's admission could wait for a lock while results are held up.
        admit_followers = None if deployment.clustered else scheduler.admit_followers
        dispatcher = Dispatcher(
            db, deployment, schemas, node, observer=RunLog(), admit_followers=admit_followers
        )
        self._node = node
        self._dispatcher = dispatcher
        self._membership = None
        if deployment.clustered:
            from ql3.daemon.membership import ClusterMembership  # A lone daemon saves the memory.

            self._membership = ClusterMembership(db, deployment, schemas, node, dispatcher)

        self._clock = WatchClock(db, scheduler, self._journal)
        self._attend = Attend(db, settings, node, self._membership, dispatcher)
        self._admit = Admit(scheduler, dispatcher)
        self._dispatch = CollectAndDispatch(db, dispatcher, clustered=deployment.clustered)
        self._record = RecordOutages(db, deployment, self._journal)
        self._start_on_time = None
        if isinstance(db, Sqlite):
            self._start_on_time = StartOnTime(db, scheduler, dispatcher)
        self._notify = Notify(db, settings)
        self._reports: dict[str, Duty] = {
            "admit every Trigger": ReportStuckTriggers(scheduler),
            "move every Run on": ReportStuck(dispatcher),
            "release fan-ins": ReleaseHolds(db),
            "watch the queue": WatchQueue(db, deployment),
            "watch expectations": WatchExpectations(db, deployment, schemas),
            "watch alerts": WatchAlerts(db, schemas),
            "notify": self._notify,
        }
        self._upkeep: dict[str, Duty] = {
            "retain": Retain(Retention(db, deployment, node.name), time.monotonic()),
            "rest": Rest(db, dispatcher.runner),
        }
        self._heartbeat = None
        if settings.heartbeat_url:
            from ql3.daemon.duties.heartbeat import Heartbeat  # Other daemons save the memory.

            self._heartbeat = Heartbeat(db, deployment, node, dispatcher)
            self._upkeep = {HEARTBEAT_DUTY: self._heartbeat, **self._upkeep}

    def run(self, manager: "ServiceManager | None" = None) -> None:
        """Serve until TERM or INT. Running jobs then go on, and the next daemon collects them."""
        signals = sleep.catch_signals(self._stop)
        while not self._stopping:
            if self._port:
                self._port.end_if_stalled()
            if self._membership and self._port:
                self._port.keep_up()
            seconds = self.step()
            log.flush()
            if manager:
                manager.note_turn(time.monotonic(), self._journal.ongoing)
                seconds = min(seconds, manager.longest_sleep)
            self._sleep(seconds, signals)
        if manager:
            manager.note_stopping()
        self._leave()

    def _leave(self) -> None:
        self._journal.close(self._clock.finish(time.monotonic()) or self._now_ms())
        if self._membership and not self._is_failing("connect") and not self._is_failing("attend"):
            self._membership.leave()
        log.write(events.STOPPED, running_jobs=self._dispatcher.running)

    def step(self) -> float:
        """Do a bounded piece of each duty, and return how many seconds to sleep."""
        connection = self._guard("connect", blocks=True)
        try:
            turn = self._begin_turn()
        except Exception as error:
            self._note_failure(connection, error)
            self._admit.forget_wait()
            self._clock.forget_reading()
            self._update_journal(self._now_ms(), caught_up=False)
            return RETRY_AFTER
        connection.succeed()
        self._take_turn(turn)
        seconds = self._sleep_after(turn)
        self._clock.expect_sleep(seconds)
        return seconds

    def _begin_turn(self) -> Turn:
        self._db.woken()  # This turn answers every wake-up so far.
        turn = Turn(self._db, self._node, time.monotonic())
        if time.monotonic() - turn.started_at > _SLOW_CLOCK_READING:
            # The delay between the two clocks' readings would pass for a step of one of them.
            turn = Turn(self._db, self._node, time.monotonic())
        self._clock_offset_ms = turn.began_ms - int(turn.started_at * 1000)
        return turn

    def _take_turn(self, turn: Turn) -> None:
        """Give each duty its step, whatever becomes of the others."""
        self._try("watch the clock", self._clock.step, turn)
        attended = self._try("attend", self._attend.step, turn, blocks=True, may_end_daemon=True)
        joined = self._attend.joined
        admitted = joined and self._try("admit", self._admit.step, turn, blocks=True)
        if not admitted:
            turn.held_up = True
            if not (self._is_locked_out("admit") or self._is_locked_out("attend")):
                turn.blocked = True
                self._admit.forget_wait()
        dispatched = joined and self._try("dispatch", self._dispatch.step, turn, blocks=True)
        is_working = admitted and dispatched
        turn.is_working = attended and is_working
        self._update_journal(turn.began_ms, caught_up=is_working and not turn.hurried)

        if joined:
            self._try("record Outages", self._record.step, turn)
        for name, duty in self._reports.items():
            self._try(name, duty.step, turn)
        if self._start_on_time and is_working:
            self._try("start on time", self._start_on_time.step, turn)
        else:
            # The error of a duty that is not tried would outlive its cause.
            self._guards.pop("start on time", None)
        for name, duty in self._upkeep.items():
            self._try(name, duty.step, turn)
        self._update_journal(turn.began_ms, caught_up=False)

    def _try(
        self,
        name: str,
        step: Callable[[Turn], None],
        turn: Turn,
        *,
        blocks: bool = False,
        may_end_daemon: bool = False,
    ) -> bool:
        """Step a duty unless it pauses after a failure, and tell whether it worked.

        With `may_end_daemon`, a refusal is final, as when another node has taken this one's name.
        """
        guard = self._guard(name, blocks=blocks)
        if turn.started_at < guard.retry_at:
            turn.wake_within(guard.retry_at - turn.started_at)
            return False
        try:
            step(turn)
        except Exception as error:
            is_refusal = isinstance(error, Ql3Error) and not isinstance(error, Unavailable)
            if may_end_daemon and is_refusal:
                raise
            is_lock = self._note_failure(guard, error) == "locked"
            if is_lock:
                self._admit.fall_behind(turn.started_at)
            turn.wake_within(RETRY_LOCK_AFTER if is_lock else RETRY_AFTER)
            return False
        # In a hurried turn the duties that can wait do nothing, which shows no recovery.
        if blocks or not turn.hurried:
            guard.succeed()
        return True

    def _guard(self, name: str, *, blocks: bool) -> Guard:
        if name not in self._guards:
            self._guards[name] = Guard(self._deployment, name, blocks=blocks)
        return self._guards[name]

    def _is_failing(self, name: str) -> bool:
        return name in self._guards and self._guards[name].failing

    def _is_locked_out(self, name: str) -> bool:
        return name in self._guards and self._guards[name].locked_out

    def _note_failure(self, guard: Guard, error: Exception) -> Fault:
        cause = guard.fail(error, now=time.monotonic(), now_ms=self._now_ms())
        if self._membership and cause != "locked" and isinstance(error, Unavailable):
            self._membership.lose_touch()
        return cause

    def _update_journal(self, now_ms: int, *, caught_up: bool) -> None:
        troubles = [guard.trouble for guard in self._guards.values() if guard.trouble]
        self._journal.note_turn(troubles, now_ms, caught_up=caught_up)

    def _now_ms(self) -> int:
        return self._clock_offset_ms + int(time.monotonic() * 1000)

    def _sleep_after(self, turn: Turn) -> float:
        try:
            if turn.hurried or self._db.woken():
                return 0
        except (Unavailable, OSError):
            return 0  # The next turn meets the same failure, and reports it.
        if self._membership:
            turn.wake_within(self._membership.longest_sleep)
        return max(_SHORTEST_SLEEP, min(turn.longest_sleep, LONGEST_SLEEP))

    def _stop(self) -> None:
        self._stopping = True
        self._db.stop_waiting()

    def _sleep(self, seconds: float, signals: int) -> None:
        """Sleep until the time is up or something happens, and see to children and the port."""
        readers = [signals]
        writers = []
        # A step that fails may not empty these, so they would wake us without end.
        if not self._is_failing("connect"):
            with suppress(Exception):  # A lost connection has no descriptor.
                readers.append(self._db.fileno())
            if not self._is_failing("dispatch"):
                readers += self._dispatcher.runner.readers
                writers = self._dispatcher.runner.writers
        listener = self._port.unattended if self._port else None
        if listener is not None:
            readers.append(listener)

        readable = sleep.until_ready(readers, writers, seconds)
        if wake.drain(signals):
            self._reap()
        if self._port and listener in readable:
            self._port.answer()

    def _reap(self) -> None:
        exit_codes = children.reap()
        self._notify.reaped(exit_codes)
        if self._heartbeat:
            self._heartbeat.reaped(exit_codes)
        panel_exit_code = self._port.reaped(exit_codes) if self._port else None
        if panel_exit_code:
            log.write(events.PANEL_FAILED, exit_code=panel_exit_code)
