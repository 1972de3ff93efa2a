"""An Attempt's receipt: the file through which the daemon and the supervisor agree on what became of it.

Both append lines of `word JSON`. The supervisor holds the file's lock for as long as it supervises the
job, so "is it alive?" never rests on a bare pid.

    claimed    the daemon, before the Attempt commits: this boot, and the time since it
    starting   the supervisor, before it spawns; it refuses a receipt with anything but `claimed`
    started    the supervisor: the job's pid and start ticks
    stop       the daemon: the intent to kill
    ended      the supervisor: the outcome
    withdrawn  the daemon, under the lock: no supervisor took it, and now none can

Nothing is synced. After a power cut the boot differs, and whatever did not end is lost.
"""

import fcntl
import json
import os
import time
from contextlib import suppress
from functools import cache
from typing import Any

Receipt = dict[str, Any]


def path_of(folder: str, run_id: int, number: int) -> str:
    return f"{folder}/{run_id}.{number}"


def uptime_ms() -> int:
    """A clock that nobody can set, and that counts suspended time."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000


@cache
def kernel_boot() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def start_ticks(pid: int) -> int | None:
    """When a process started. With the boot and the pid, that names it for good."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return int(file.read(1024).rpartition(b")")[2].split()[19])
    except (OSError, IndexError):
        return None


def create(path: str) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        append(file, "claimed", [kernel_boot(), uptime_ms()])
    finally:
        os.close(file)


def open_existing(path: str) -> int | None:
    try:
        return os.open(path, os.O_RDWR | os.O_APPEND)
    except FileNotFoundError:
        return None


def try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def append(file: int, word: str, value: object = None) -> None:
    # Starting with the newline keeps a line that a full disk cut short from spoiling the next.
    line = f"\n{word} {json.dumps(value)}".encode()
    if os.write(file, line) < len(line):
        raise OSError("the disk is full")


def add(path: str, word: str, value: object = None) -> None:
    if (file := open_existing(path)) is not None:
        try:
            append(file, word, value)
        finally:
            os.close(file)


def read(file: int) -> Receipt:
    receipt = {}
    for line in os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace").splitlines()[1:]:
        word, _, value = line.partition(" ")
        with suppress(ValueError):
            receipt[word] = json.loads(value)
    return receipt


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
