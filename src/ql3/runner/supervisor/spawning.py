"""Starts a job's first process at the right instant, or says why that failed."""

import errno
import os
import subprocess
import time
from contextlib import suppress
from functools import cache, partial

from ql3.runner import processes
from ql3.runner.receipts import Leader
from ql3.runner.reports import Ending, Problem, cause_of
from ql3.runner.sandbox.confinement import CannotConfine, Confinement
from ql3.runner.supervisor import births
from ql3.runner.supervisor.descriptors import DescriptorLimit
from ql3.runner.supervisor.inheritance import IGNORED_BY_PYTHON
from ql3.runner.supervisor.protocol import Identity, Launch

_LONGEST_WAIT = 0.05
"""A clock that is set back while a job waits for its instant holds it up no longer than this."""
_POLLED_WAIT = 0.0005
_MAX_PATH_LENGTH = 900

# The exit codes that a shell gives in the same cases.
_NOT_FOUND = 127
_NOT_EXECUTABLE = 126


def seconds_until(instant_ms: int) -> float:
    """Return how long a job has to wait for an instant. It is negative if that has passed."""
    return min(_LONGEST_WAIT, instant_ms / 1000 - time.time())


def spawn(
    launch: Launch,
    environment: dict[bytes, bytes],
    *,
    output: int,
    inherited: list[int],
    limit: DescriptorLimit,
) -> Leader:
    """Start the job in a session of its own and in its sandbox, as soon as its instant has come."""
    argv = [word.encode() for word in launch.argv]
    needs_more = launch.identity or launch.confinement or inherited or limit.is_raised
    if not needs_more and b"/" in argv[0]:
        # Portable builds of Python, such as conda-forge's, cannot start a session that way.
        with suppress(NotImplementedError):
            return _spawn_plainly(launch, argv, environment, output)

    def start(identity: Identity | None) -> int:
        _wait_for(launch.not_before_ms)
        with limit.usual():
            process = subprocess.Popen(
                argv,
                env=environment,
                pass_fds=inherited,
                cwd=launch.folder.encode(),
                stdout=output,
                stderr=output,
                user=identity.uid if identity else None,
                group=identity.gid if identity else None,
                extra_groups=identity.groups if identity else None,
                start_new_session=True,
            )
        process.returncode = 0  # The loop reaps it. Otherwise `subprocess` would try that too.
        return process.pid

    if launch.confinement:
        from ql3.runner.sandbox.entering import Sandbox  # Other jobs should not wait for this.

        # The thread has the job's ids already.
        pid = Sandbox(launch.confinement, launch.identity).run(partial(start, identity=None))
    else:
        pid = start(launch.identity)
    return Leader(pid=pid, start_ticks=processes.start_ticks(pid))


def _spawn_plainly(
    launch: Launch, argv: list[bytes], environment: dict[bytes, bytes], output: int
) -> Leader:
    """Use `posix_spawn`, which takes less CPU than `Popen`, and one sleep fewer.

    It cannot change ids, search the job's PATH, or pass on a descriptor above the usual limit.
    Nor can it choose a working directory, so we enter that for a moment.
    """
    our_folder = _our_folder()
    os.chdir(launch.folder.encode())
    try:
        _wait_for(launch.not_before_ms)
        ticks_before = births.ticks_now()
        pid = os.posix_spawn(
            argv[0],
            argv,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)],
            setsid=True,
            setsigdef=IGNORED_BY_PYTHON,
        )
    finally:
        os.fchdir(our_folder)
    return Leader(pid=pid, start_ticks=births.start_ticks(pid, ticks_before))


@cache
def _our_folder() -> int:
    """Open the working directory that we began with, or the root if we may not enter that."""
    try:
        return os.open(".", os.O_PATH)
    except PermissionError:
        return os.open("/", os.O_PATH)


def warm_up(confinement: Confinement) -> None:
    """Get ready for sandboxed jobs, so that the first of them starts on time."""
    from ql3.runner.sandbox import entering

    entering.warm_up(confinement)


def clean_up(launch: Launch) -> None:
    """Remove the temporary folder of a job that started, once all its processes have ended."""
    if launch.confinement:
        from ql3.runner.sandbox import temporary

        temporary.remove(launch.confinement.temporary)


def _wait_for(instant_ms: int | None) -> None:
    """Wait exactly. A sleep may overrun, so the end is polled."""
    if not instant_ms:
        return
    seconds = seconds_until(instant_ms)
    until = time.monotonic() + seconds
    if seconds > _POLLED_WAIT:
        time.sleep(seconds - _POLLED_WAIT)
    while time.monotonic() < until:
        pass


def failure(launch: Launch, error: OSError | ValueError) -> Ending:
    """Return the Ending of a job that could not be started."""
    if isinstance(error, ValueError):  # Its command or environment cannot be passed to `exec`.
        problem = Problem("spawn_failed", {"cause": cause_of(error)})
        return Ending(state="failed", exit_code=_NOT_EXECUTABLE, error=problem)
    exit_code = _NOT_FOUND if error.errno == errno.ENOENT else _NOT_EXECUTABLE
    return Ending(state="failed", exit_code=exit_code, error=_problem(launch, error))


def _problem(launch: Launch, error: OSError) -> Problem:
    if isinstance(error, CannotConfine):
        return Problem("sandbox_failed", {"cause": str(error)[:_MAX_PATH_LENGTH]})
    if error.errno == errno.E2BIG:
        size, name = max((len(value.encode()), name) for name, value in launch.environment.items())
        return Problem("value_too_large", {"name": name, "size": size})
    cause = str(error.strerror)
    if not error.filename:
        return Problem("spawn_failed", {"cause": cause})
    path = os.fsdecode(error.filename)
    parameters: dict[str, str | int] = {"path": path[:_MAX_PATH_LENGTH], "cause": cause}
    return Problem("folder_unusable" if path == launch.folder else "program_unusable", parameters)
