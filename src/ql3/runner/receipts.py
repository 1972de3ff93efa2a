"""An Attempt's receipt: the file through which runner and supervisor agree on what became of it.

Both append lines of `word JSON`. The supervisor holds the file's lock for as long as it watches the
job, so "is it alive?" never rests on a bare pid.

    claimed    the runner, before the Attempt commits: this boot, and the time since it
    starting   the supervisor, before it spawns; it refuses a receipt with anything but `claimed`
    started    the supervisor: the job's pid and start ticks
    stop       the runner: the intent to kill
    ended      the supervisor, or the runner if it cannot launch the job: the Ending
    withdrawn  the runner, under the lock: no supervisor took it, and none can any more

Nothing is synced. After a power cut the boot differs, and whatever did not end is lost.

Jobs go on during an upgrade, so one release must read what the supervisor of the last one writes.
"""

import fcntl
import json
import os
import time
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple

from ql3.runner.reports import AttemptKey, Ending, Problem

Word = Literal["claimed", "starting", "started", "stop", "ended", "withdrawn"]


class Claim(NamedTuple):
    """When an Attempt was claimed."""

    boot: str
    uptime_ms: int


class Leader(NamedTuple):
    """A job's first process, which leads its session and its process group."""

    pid: int
    start_ticks: int | None


class Receipt(NamedTuple):
    """What a receipt says."""

    words: frozenset[str] = frozenset()
    claim: Claim | None = None
    leader: Leader | None = None
    ending: Ending | None = None


def path_of(folder: str, run_id: int, number: int) -> str:
    """Return where an Attempt's receipt lies."""
    return f"{folder}/{run_id}.{number}"


def attempts_in(folder: str) -> set[AttemptKey]:
    """Return the Attempts that have a receipt in a folder."""
    attempts = set()
    for name in os.listdir(folder):
        run_id, _, number = name.partition(".")
        if run_id.isdecimal() and number.isdecimal():
            attempts.add((int(run_id), int(number)))
    return attempts


def uptime_ms() -> int:
    """Read a clock that nobody can set, and that counts suspended time."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000


@cache
def kernel_boot() -> str:
    """Return the id of this boot of the kernel."""
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def create(path: str) -> None:
    """Write a new receipt, which says that its Attempt was claimed at this moment."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        append(file, "claimed", Claim(boot=kernel_boot(), uptime_ms=uptime_ms()))
    finally:
        os.close(file)


def open_existing(path: str) -> int | None:
    """Open a receipt for reading and appending, or return None if there is none."""
    try:
        return os.open(path, os.O_RDWR | os.O_APPEND)
    except FileNotFoundError:
        return None


def lock(file: int) -> None:
    """Wait for a receipt's lock, which holds until the file is closed."""
    fcntl.flock(file, fcntl.LOCK_EX)


def try_lock(file: int) -> bool:
    """Take a receipt's lock if it is free, and tell whether it was."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def append(file: int, word: Word, value: Claim | Leader | Ending | None = None) -> None:
    """Add a line to an open receipt."""
    text = json.dumps(value._asdict() if isinstance(value, Ending) else value)
    # Starting with the newline keeps a line that a full disk cut short from spoiling the next.
    line = f"\n{word} {text}".encode()
    if os.write(file, line) < len(line):
        raise OSError("the disk is full")


def add(path: str, word: Word, value: Ending | None = None) -> None:
    """Add a line to a receipt, if that exists."""
    file = open_existing(path)
    if file is None:
        return
    try:
        append(file, word, value)
    finally:
        os.close(file)


def read(file: int) -> Receipt:
    """Read an open receipt, passing over any line that was cut short."""
    text = os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")
    values = {}
    for line in text.splitlines():
        word, _, value = line.partition(" ")
        if value:
            with suppress(ValueError):
                values[word] = json.loads(value)
    return Receipt(
        words=frozenset(values),
        claim=Claim(*values["claimed"]) if "claimed" in values else None,
        leader=Leader(*values["started"]) if "started" in values else None,
        ending=_ending(values["ended"]) if "ended" in values else None,
    )


def _ending(fields: dict[str, Any]) -> Ending:
    if isinstance(fields.get("error"), list):
        fields["error"] = Problem(*fields["error"])
    return Ending(**fields)


def remove(path: str) -> None:
    """Delete a receipt, if it exists."""
    with suppress(FileNotFoundError):
        os.unlink(path)
