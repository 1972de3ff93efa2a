"""Causes real trouble on a machine, and notes in the facts when it did."""

import errno
import fcntl
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

from troubles.facts import Trouble

_BLOCK = bytes(4096)
_REFILL_EVERY = 0.1


class Causes:
    """The troubles of one machine. Each lasts as long as its `with` block."""

    def __init__(self, machine, facts, random):
        self._machine = machine
        self._facts = facts
        self._random = random

    @contextmanager
    def disk_full(self):
        """Fill the disk, and take whatever is freed on it."""
        path = self._machine.disk / "filler"
        over = threading.Event()

        def keep_full(file):
            while not over.wait(_REFILL_EVERY):
                _fill(file)

        with self._noted("disk_full"):
            with path.open("wb", buffering=0) as file:
                _fill(file)
                filler = threading.Thread(target=keep_full, args=[file])
                filler.start()
                try:
                    yield
                finally:
                    over.set()
                    filler.join()
            path.unlink()

    @contextmanager
    def read_only(self):
        """Mount the deployment's folder over itself, read-only.

        Linux refuses to remount a disk on which files are open for writing. So those stay writable.
        """
        root = self._machine.root
        with self._noted("read_only"):
            self._machine.run("mount", "--bind", root, root)
            self._machine.run("mount", "-o", "remount,bind,ro", root)
            yield
            self._machine.run("umount", "--lazy", root)

    @contextmanager
    def locked(self):
        """Hold the database's write lock, as a stalled writer does."""
        path = self._machine.root / "ql3.sqlite"
        with self._noted("locked"), closing(sqlite3.connect(path, timeout=30)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def frozen(self):
        """Stop the daemon with SIGSTOP."""
        with self._noted("frozen"):
            self._machine.freeze_daemon()
            yield
            self._machine.thaw_daemon()

    @contextmanager
    def down(self):
        """End the daemon, by TERM or by KILL. Its jobs go on."""
        with self._noted("down"):
            signal_number = self._random.choice([signal.SIGTERM, signal.SIGKILL])
            with self._noted("kill" if signal_number == signal.SIGKILL else "term"):
                self._machine.stop_daemon(signal_number)
            yield
            self._machine.start_daemon()

    @contextmanager
    def rebooting(self):
        """End every process and boot again. The daemon starts when the block ends."""
        with self._noted("down"):
            with self._noted("reboot"):
                self._machine.cut_power()
            self._machine.boot()
            yield
            self._machine.start_daemon()

    @contextmanager
    def hanging(self, task):
        """Make a Task's jobs wait for a lock."""
        path = self._machine.folder / f"hang.{task}"
        with self._noted("hanging"), path.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
            path.unlink()

    @contextmanager
    def failing(self, task):
        """Make a Task's jobs exit with an error."""
        path = self._machine.folder / f"fail.{task}"
        with self._noted("failing"):
            path.touch()
            yield
            path.unlink()

    def edit(self, task):
        """Change nothing but a Task's description."""
        with self._noted("edit"):
            self._machine.ql3("task", "edit", task, "--description", str(time.time()), "--repin")

    @contextmanager
    def _noted(self, kind):
        trouble = Trouble(kind=kind, start=time.time())
        self._facts.troubles.append(trouble)
        yield
        trouble.end = time.time()


def _fill(file):
    try:
        while True:
            file.write(_BLOCK)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
