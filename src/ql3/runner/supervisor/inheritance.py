"""Sheds what the supervisor inherited from whoever started the daemon, so that no job gets it.

What confines the whole service stays, since an operator may have chosen it: hard resource limits,
a positive niceness, CPU affinity, I/O priority, the control group, and the account's groups.
A job gets its own environment, directory and session, and so no terminal, when it is spawned.
"""

import ctypes
import os
import resource
import signal
from contextlib import suppress

_UMASK = 0o022
"""As under cron. The supervisor gives each file that it makes a private mode."""
_STANDARD_ERROR = 2
_UNLIMITED = resource.RLIM_INFINITY
_USUAL_SOFT_LIMITS = {
    resource.RLIMIT_AS: _UNLIMITED,
    resource.RLIMIT_CORE: 0,
    resource.RLIMIT_CPU: _UNLIMITED,
    resource.RLIMIT_DATA: _UNLIMITED,
    resource.RLIMIT_FSIZE: _UNLIMITED,
    resource.RLIMIT_MEMLOCK: _UNLIMITED,
    resource.RLIMIT_MSGQUEUE: _UNLIMITED,
    resource.RLIMIT_NOFILE: 1024,
    resource.RLIMIT_NPROC: _UNLIMITED,
    resource.RLIMIT_RSS: _UNLIMITED,
    resource.RLIMIT_SIGPENDING: _UNLIMITED,
    resource.RLIMIT_STACK: 8 << 20,
}
IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}
"""The supervisor relies on that, and restores them in each job."""
_QUERY_PERSONALITY = 0xFFFFFFFF
_ARCHITECTURE_BITS = 0xFF


def shed() -> None:
    """Put this process in the state that a job should start in."""
    os.umask(_UMASK)
    _close_descriptors()
    _reset_signals()
    _reset_soft_limits()
    _give_up_priority()
    _reset_personality()


def _close_descriptors() -> None:
    """Close what the starter left open, such as a lock, which we would hold after it has gone."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # The listing's own descriptor is closed by now.
            if descriptor > _STANDARD_ERROR and os.get_inheritable(descriptor):
                os.close(descriptor)


def _reset_signals() -> None:
    """Undo `nohup` and a shell's `&`. A shell cannot even trap a signal that it began ignoring."""
    for number in signal.valid_signals() - IGNORED_BY_PYTHON:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _reset_soft_limits() -> None:
    """Set each soft limit to the usual one, as far as the hard limit allows.

    One that equals a finite hard limit stays: that is how systemd and Docker set a service's.
    """
    for kind, usual in _USUAL_SOFT_LIMITS.items():
        soft, hard = resource.getrlimit(kind)
        if hard == _UNLIMITED:
            resource.setrlimit(kind, (usual, hard))
        elif soft != hard:
            allowed = hard if usual == _UNLIMITED else min(usual, hard)
            resource.setrlimit(kind, (allowed, hard))


def _give_up_priority() -> None:
    """Keep jobs from running ahead of the machine's other processes because the daemon does."""
    with suppress(OSError):  # musl does not implement these calls.
        if os.sched_getscheduler(0) in (os.SCHED_FIFO, os.SCHED_RR):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    if os.getpriority(os.PRIO_PROCESS, 0) < 0:
        os.setpriority(os.PRIO_PROCESS, 0, 0)


def _reset_personality() -> None:
    """Clear flags such as `setarch -R`'s. A 32-bit container needs its architecture kept."""
    personality = ctypes.CDLL(None).personality
    current = personality(ctypes.c_ulong(_QUERY_PERSONALITY))
    if current > _ARCHITECTURE_BITS:
        personality(ctypes.c_ulong(current & _ARCHITECTURE_BITS))
