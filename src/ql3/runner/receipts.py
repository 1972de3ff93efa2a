"""An Attempt's receipt: the file through which runner and supervisor agree on what became of it.

Both append lines of `word JSON`. The supervisor holds the file's lock for as long as it watches the
job, so "is it alive?" never rests on a bare pid.

    claimed    the runner, before the Attempt commits: this boot, and the time since it
    starting   the supervisor, before it spawns: the job's mark. It refuses a receipt with anything
               but `claimed`
    started    the supervisor: the job's pid and start ticks
    stop       the runner: the intent to kill
    obstacle   whoever kills the job: which of its processes has outlasted KILL, if any
    ended      the supervisor, or the runner if it cannot launch the job: the Ending
    withdrawn  the runner, under the lock: no supervisor took it, and none can any more

A supervisor writes a receipt again that is deleted or damaged while it watches the job. Meanwhile
its hold (see `holds`) shows that the job is alive.

Nothing is synced. After a power cut the boot differs, and whatever did not end is lost.

Jobs go on during an upgrade, so one release must read what the supervisor of the last one writes.
"""

import errno
import fcntl
import json
import os
import re
import stat
import time
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from ql3.runner.reports import AttemptKey, Ending, EndState, Problem, ProblemCode

Word = Literal["claimed", "starting", "started", "stop", "obstacle", "ended", "withdrawn"]

_END_STATES = get_args(EndState)
_OPENING = b"\nclaimed "
_ONLY_A_CLAIM = re.compile(rb'\nclaimed \["([0-9a-f-]+)", ([1-9][0-9]{0,18})\]')
"""What a supervisor nearly always finds, and has no time to decode at length."""
_CLAIMED = frozenset({"claimed"})
_USUAL_SIZE = 1024
"""Only a job's messages make a receipt longer."""
_MAX_SIZE = 16 << 20


class Claim(NamedTuple):
    """When an Attempt was claimed."""

    boot: str
    uptime_ms: int


class Leader(NamedTuple):
    """A job's first process, which leads its session and its process group."""

    pid: int
    start_ticks: int | None


Value = Claim | Leader | Problem | Ending | int | None


class Receipt(NamedTuple):
    """What a receipt says."""

    words: frozenset[str] = frozenset()
    claim: Claim | None = None
    mark: int | None = None
    leader: Leader | None = None
    obstacle: Problem | None = None
    ending: Ending | None = None
    garbled: bool = False
    """Whether it has a line that cannot be understood."""


def path_of(folder: str, run_id: int, number: int) -> str:
    """Return where an Attempt's receipt lies."""
    return f"{folder}/{run_id}.{number}"


def attempts_in(folder: str) -> set[AttemptKey]:
    """Return the Attempts that have a receipt in a folder. Whatever else lies there is not ours."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    attempts = set()
    for name in names:
        run_id, _, number = name.partition(".")
        if run_id.isdecimal() and number.isdecimal():
            attempt = (int(run_id), int(number))
            if _is_receipt(path_of(folder, *attempt)):
                attempts.add(attempt)
    return attempts


def _is_receipt(path: str) -> bool:
    with suppress(OSError), open(open_to_read(path), "rb", buffering=0) as file:
        return file.read(len(_OPENING)) == _OPENING
    return False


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
    file = open_new(path)
    try:
        append(file, "claimed", Claim(boot=kernel_boot(), uptime_ms=uptime_ms()))
    except OSError:
        remove(path)
        raise
    finally:
        os.close(file)


def open_new(path: str) -> int:
    """Create an empty receipt, even if its folder is missing or its name is taken."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        with suppress(FileExistsError):
            os.mkdir(os.path.dirname(path), 0o700)
    except FileExistsError:
        if _is_receipt(path):
            os.unlink(path)  # It is of a claim that never committed.
        else:
            set_aside(path)
    return os.open(path, flags, 0o600)


def set_aside(path: str) -> None:
    """Rename something foreign that has a receipt's name."""
    os.rename(path, f"{path}.foreign-{os.urandom(4).hex()}")


def open_to_read(path: str) -> int:
    """Open a receipt for reading, or raise `OSError`."""
    return _open_file(path, os.O_RDONLY)


def open_to_append(path: str) -> int:
    """Open a receipt for reading and appending, or raise `OSError`."""
    return _open_file(path, os.O_RDWR | os.O_APPEND)


def _open_file(path: str, flags: int) -> int:
    """Open a regular file. A link is not followed, and a named pipe is not waited for."""
    file = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return file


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


def append(file: int, word: Word, value: Value = None) -> bytes:
    """Add a line to an open receipt, and return it."""
    # Starting with the newline keeps a line that a full disk cut short from spoiling the next.
    line = f"\n{word} {_encode(value)}".encode()
    if os.write(file, line) < len(line):
        raise OSError("the disk is full")
    return line


def _encode(value: Value) -> str:
    """Return a value as JSON. The two lines around a spawn skip the encoder, to save time."""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Leader) and value.start_ticks is not None:
        return f"[{value.pid}, {value.start_ticks}]"
    return json.dumps(value._asdict() if isinstance(value, Ending) else value)


def add(path: str, word: Word, value: Value = None) -> None:
    """Add a line to a receipt, or raise `OSError`."""
    file = open_to_append(path)
    try:
        append(file, word, value)
    finally:
        os.close(file)


def read_path(path: str) -> Receipt:
    """Read a receipt without its lock. One that cannot be opened says nothing."""
    try:
        file = open_to_read(path)
    except OSError:
        return Receipt()
    try:
        return read(file)
    finally:
        os.close(file)


def read(file: int) -> Receipt:
    """Read an open receipt."""
    try:
        return parse(content_of(file))
    except OSError:
        return Receipt(garbled=True)


def content_of(file: int) -> bytes:
    """Return the bytes of an open receipt, or raise `OSError`."""
    content = os.pread(file, _USUAL_SIZE, 0)
    if len(content) < _USUAL_SIZE:
        return content
    return os.pread(file, min(os.fstat(file).st_size, _MAX_SIZE), 0)


def parse(content: bytes) -> Receipt:
    """Return what a receipt says, passing over any line that was cut short or makes no sense."""
    if fresh := _ONLY_A_CLAIM.fullmatch(content):
        return Receipt(words=_CLAIMED, claim=Claim(fresh[1].decode(), int(fresh[2])))
    values = {}
    garbled = False
    for line in filter(None, content.decode(errors="replace").splitlines()):
        word, _, text = line.partition(" ")
        try:
            values[word] = _decode(word, json.loads(text))
        except (ValueError, TypeError, RecursionError):
            garbled = True
    return Receipt(
        words=frozenset(values),
        claim=values.get("claimed"),
        mark=values.get("starting"),
        leader=values.get("started"),
        obstacle=values.get("obstacle"),
        ending=values.get("ended"),
        garbled=garbled,
    )


def _decode(word: str, value: Any) -> Any:
    """Return what a line says, or raise `ValueError` or `TypeError`."""
    match word, value:
        case "claimed", [str(boot), int(uptime)]:
            return Claim(boot=boot, uptime_ms=uptime)
        case "started", [int(pid), int() | None as start_ticks]:
            return Leader(pid=pid, start_ticks=start_ticks)
        case "ended", dict():
            return _ending(value)
        case "starting", int(mark):
            return mark
        case "obstacle", ["kill_denied" | "kill_pending" as code, {"pid": int(pid)}]:
            return Problem(code, {"pid": pid})
        case "starting" | "stop" | "obstacle" | "withdrawn", _:
            return None
    raise ValueError(word)


def _ending(fields: dict[str, Any]) -> Ending:
    """Return an Ending, without the fields that a later release may have added."""
    ending = Ending(**{name: fields[name] for name in Ending._fields if name in fields})
    if isinstance(ending.error, list):
        ending = ending._replace(error=Problem(*ending.error))
    numbers = [
        ending.exit_code,
        ending.start_offset_ms,
        ending.end_offset_ms,
        ending.cpu_ms,
        ending.peak_memory_bytes,
        ending.log_bytes,
        ending.dropped_bytes,
    ]
    if ending.state not in _END_STATES or not all(isinstance(n, int | None) for n in numbers):
        raise ValueError(fields)
    if isinstance(ending.error, Problem) and ending.error.code not in get_args(ProblemCode):
        return ending._replace(error=str(ending.error.code))
    return ending


def remove(path: str) -> None:
    """Delete a receipt, if that can be done. One that stays behind does no harm."""
    with suppress(OSError):
        os.unlink(path)
