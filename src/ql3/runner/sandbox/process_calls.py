"""Lets a sandboxed job signal, limit and schedule its own processes, and no others.

The pid lies in a register, which nothing can change while the call waits, so the kernel may go
on with the call once it is checked.
"""

import errno
import os
import select
import signal

from ql3.runner import marks, processes
from ql3.runner.sandbox import seccomp
from ql3.runner.sandbox.listener import Answer, Call, refusal

_PID_ARGUMENT = {"setpriority": 1, "ioprio_set": 1, "fcntl": 2, "fcntl64": 2}
"""For the other calls it is the first."""
_CALLS_FOR_GROUPS = ("kill", "fcntl", "fcntl64")
"""To these, a negative pid means a process group."""
_NOBODY = 0
_EVERYBODY = -1
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_EXIT_WAIT_MS = 10


def answer(call: Call) -> Answer:
    """Let a call proceed, or raise the error that it is to fail with."""
    target = call.integer(_PID_ARGUMENT.get(call.name, 0))
    if target == _NOBODY:
        return Answer.PROCEED
    if target == _EVERYBODY:
        raise refusal()
    is_group = target < 0 and call.name in _CALLS_FOR_GROUPS
    # A group lies within one session, and a job shares none. So one member speaks for all.
    pids = _members(-target) if is_group else [target]
    if not any(_are_of_one_job(call.thread, pid) for pid in pids):
        raise refusal(errno.EPERM if any(map(processes.find, pids)) else errno.ESRCH)
    if _ends_a_child(call) and seccomp.holds_signals():
        _end_child(target, signal_number=call.integer(1))
        return Answer.DONE
    return Answer.PROCEED


def _ends_a_child(call: Call) -> bool:
    if call.name != "kill" or call.integer(1) not in _ENDING_SIGNALS:
        return False
    target = processes.find(call.integer(0))
    return target is not None and target.parent == call.thread


def _end_child(pid: int, *, signal_number: int) -> None:
    """Send the signal for the caller, and give the child a moment to exit.

    A signal interrupts a call that we have not yet received. So in dash's `kill $a $b`, the
    SIGCHLD of the first child would often make the second call fail with EINTR.
    """
    child = os.pidfd_open(pid)
    try:
        signal.pidfd_send_signal(child, signal_number)
        exits = select.poll()
        exits.register(child, select.POLLIN)
        exits.poll(_EXIT_WAIT_MS)
    finally:
        os.close(child)


def _are_of_one_job(caller: int, pid: int) -> bool:
    """Compare marks, and then sessions, which serve where the system allows no marks."""
    if marks.of_same_job(marks.read(caller), marks.read(pid)):
        return True
    try:
        return os.getsid(caller) == os.getsid(pid)
    except OSError:
        return False


def _members(group: int) -> list[int]:
    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    return [pid for pid in pids if _group_of(pid) == group]


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None
