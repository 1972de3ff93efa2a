"""The daemon: one thread, one loop, one connection, and no timer per Trigger."""

import os
import select
import signal
import sys
import time
from contextlib import suppress

from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.membership import ClusterMembership
from ql3.daemon.panel_port import PanelPort
from ql3.daemon.punctuality import LEAD_MS, start_on_time
from ql3.daemon.retention import Retention
from ql3.daemon.scheduler import Scheduler
from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.errors import Busy, Unavailable
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import format_duration
from ql3.runner import children, receipts
from ql3.store import attempts, cursors, nodes, notices
from ql3.store.database import Database
from ql3.store.dialects.sqlite import Sqlite
from ql3.store.nodes import Node

LONGEST_SLEEP = 5.0
_WARM_UP = 1.0
"""How long before a due time the supervisor is started, so that the job need not wait for Python."""
_RETRY = 0.01
_SUPERVISOR_LINGER = 10.0
_SWEEP_EVERY = 60.0
_SWEEP_AFTER_WORK = 5.0


def log(message: str) -> None:
    with suppress(OSError):  # A full disk or a closed pipe must not stop the schedule.
        print(time.strftime("%Y-%m-%d %H:%M:%S"), message, file=sys.stderr, flush=True)


def this_node(deployment: Deployment, now_ms: int, url: str | None = None) -> Node:
    # A container shares the kernel's boot, but has its own PID 1.
    boot = f"{receipts.kernel_boot()} {receipts.start_ticks(1)}"
    return Node(
        deployment.node_name,
        boot,
        deployment.settings.node_labels,
        deployment.settings.concurrency,
        now_ms,
        url,
    )


class Daemon:
    def __init__(
        self, db: Database, deployment: Deployment, schemas: Schemas, port: PanelPort | None = None
    ) -> None:
        self._db, self._deployment, self._port = db, deployment, port
        self._node = this_node(deployment, db.now_ms(), port.url if port else None)
        self._scheduler = Scheduler(db, schemas, self._node, deployment.settings.misfire_grace)
        self._dispatcher = Dispatcher(db, deployment, schemas, self._node)
        self._retention = Retention(db, deployment, self._node.name)
        self._member = (
            ClusterMembership(db, deployment, schemas, self._node, self._dispatcher)
            if deployment.clustered
            else None
        )
        self._joined = self._stopping = False
        self._clock_offset_ms: int | None = None
        self._behind_since: float | None = None
        self._worked_at: float | None = None
        self._sweep_at = time.monotonic() + _SWEEP_AFTER_WORK
        self._prepared_ms: int | None = None
        self._notifier: int | None = None
        self._notify_at = 0.0
        self._trouble = ""

    def run(self) -> None:
        """Serve until TERM or INT. Jobs that are running then go on, and the next daemon collects them."""
        signals, ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        supervisor = self._dispatcher.supervisor
        while not self._stopping:
            if self._member and self._port:
                self._port.keep_up()
            pause = self._guarded_step()
            sources = (
                [signals] if self._trouble else [signals, self._db.fileno(), supervisor.replies]
            )
            sinks = [] if self._trouble else [supervisor.congested]
            port = self._port.unattended if self._port else None
            ready, _, _ = select.select(
                [*filter(None, [*sources, port])], [*filter(None, sinks)], [], pause
            )
            if wake.drain(signals):
                self._reap()
            if self._port and port in ready:
                self._port.answer()
        if self._member and not self._trouble:
            self._member.leave()
        log(
            f"stopped; {self._dispatcher.running} jobs go on"
            if self._dispatcher.running
            else "stopped"
        )

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _reap(self) -> None:
        ended = children.reap()
        if self._notifier in ended:
            self._notifier = None
        if self._port and (code := self._port.reaped(ended)):
            log(f"the panel process failed with code {code}")

    def _guarded_step(self) -> float:
        """Ride out a locked database, an outage and a full disk. Each is logged once."""
        started = time.monotonic()
        try:
            pause = self.step()
        except Busy:
            self._behind_since = self._behind_since or started
            return _RETRY
        except (Unavailable, OSError) as error:
            if str(error) != self._trouble:
                log(f"{error}; trying again every second")
            self._trouble, self._behind_since = str(error), None
            if self._member:
                self._member.lose_touch()
            return 1.0
        if self._trouble:
            log("working again")
            self._trouble = ""
        return pause

    def step(self) -> float:
        """Do a bounded piece of each duty, and return how many seconds to sleep."""
        db, started = self._db, time.monotonic()
        db.woken()
        began_ms = db.now_ms()
        self._watch_clock(began_ms)
        if not self._joined:
            self._join()
        scheduler, admitted = self._scheduler, self._scheduler.admitted
        for name in self._member.step(began_ms) if self._member else ():
            log(f"the lease of {name} ran out; its Runs are lost")
        more = scheduler.step(int((started - (self._behind_since or started)) * 1000))
        self._behind_since = (self._behind_since or started) if more or scheduler.held_up else None
        if self._dispatcher.step() or scheduler.admitted > admitted:
            if self._member:  # What was admitted or has ended here may be work for another node.
                db.wake_daemons()
            self._worked_at = started
            self._sweep_at = min(self._sweep_at, started + _SWEEP_AFTER_WORK)
        if more:
            return 0
        self._notify(started, began_ms)
        gap = self._gap(began_ms)
        if 0 < gap * 1000 < LEAD_MS + 2 and self._start_on_time():
            self._worked_at = started
            return 0
        if started >= self._sweep_at and (gap > 0.2 or started >= self._sweep_at + _SWEEP_EVERY):
            # Writers that wait for the lock poll for it, so a long sweep leaves room between its batches.
            self._sweep_at = started + (0.05 if self._retention.step() else _SWEEP_EVERY)
            gap = self._gap(began_ms)
        return 0 if db.woken() else self._pause(gap, started)

    def _start_on_time(self) -> bool:
        db, due_ms = self._db, cursors.next_due_ms(self._db)
        if (
            not isinstance(db, Sqlite)
            or due_ms is None
            or due_ms == self._prepared_ms
            or due_ms - db.now_ms() > LEAD_MS + 2
        ):
            return False
        self._prepared_ms = due_ms
        return start_on_time(db, self._scheduler, self._dispatcher, due_ms)

    def _join(self) -> None:
        with self._db.transaction():
            if self._member:
                self._member.claim_name()
            nodes.join(self._db, self._node)
        self._joined = True
        settings = self._deployment.settings
        panel = f" at {self._node.url}" if self._node.url else ""
        served = self._node.name if self._member else settings.root
        log(
            f"ready: serving {served}{panel} ({settings.profile}, {settings.concurrency} jobs at once)"
        )

    def _watch_clock(self, now_ms: int) -> None:
        offset_ms = now_ms - int(time.monotonic() * 1000)
        jump_ms = None if self._clock_offset_ms is None else offset_ms - self._clock_offset_ms
        if jump_ms is None or abs(jump_ms) > CLOCK_TOLERANCE_MS:
            if rewound := self._scheduler.rewind():
                log(f"the clock had run ahead; {rewound} Triggers are scheduled afresh")
            if jump_ms:
                log(
                    f"the clock jumped {'ahead' if jump_ms > 0 else 'back'} by {format_duration(abs(jump_ms), 2)}"
                )
        self._clock_offset_ms = offset_ms

    def _notify(self, now: float, now_ms: int) -> None:
        if (
            self._notifier is None
            and now >= self._notify_at
            and notices.due_channels(self._db, now_ms)
        ):
            self._notifier = children.spawn("ql3.notify", self._deployment.settings.for_child(), {})
            self._notify_at = now + 1

    def _gap(self, began_ms: int) -> float:
        """Seconds until a Trigger falls due or a waiting Run may start."""
        db = self._db
        times = cursors.next_due_ms(db), attempts.next_start_ms(db, self._node.answers_to, began_ms)
        return (
            min((ms for ms in times if ms is not None), default=float("inf")) - db.now_ms()
        ) / 1000

    def _pause(self, gap: float, now: float) -> float:
        dispatcher = self._dispatcher
        if gap <= _WARM_UP:
            dispatcher.supervisor.open()
        elif (
            gap > _SUPERVISOR_LINGER
            and not dispatcher.supervisor.supervised
            and now > (self._worked_at or 0) + _WARM_UP
        ):
            self._rest()
        # A timeout slips by a thousandth of its length, so sleep most of the gap, and then the rest.
        # The clock is read in whole milliseconds, so the last of them is polled.
        pause = gap - next(
            (lead for lead in (_WARM_UP, LEAD_MS / 1000, 0.001) if lead < gap - 0.0005), gap
        )
        if self._scheduler.held_up:
            pause = _RETRY
        if dispatcher.unattended or dispatcher.held_up:
            pause = min(pause, 0.2)
        if self._member:
            pause = min(pause, self._member.pause)
        if self._sweep_at > now:
            pause = min(pause, self._sweep_at - now)
        return max(0.0001, min(pause, LONGEST_SLEEP))

    def _rest(self) -> None:
        self._dispatcher.supervisor.close()
        if self._worked_at:
            self._db.rest()
            self._worked_at = None
