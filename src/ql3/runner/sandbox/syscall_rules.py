"""The system calls that a sandboxed job is refused, because Landlock does not cover them.

Constants that differ between architectures come from Python's modules, which were built for
this one. Each error is the one after which programs carry on in another way, if they have one.
"""

import errno
import fcntl
import os
import stat
import termios

# `socket` has these too, but would cost the daemon memory and the supervisor time.
from _socket import AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM

from ql3.runner.sandbox.bpf import ALLOW, ASK_SUPERVISOR, Condition, Rule, fail

# The versions of Landlock that take over from the filter.
_ABI_WITH_TRUNCATION = 3
_ABI_WITH_SIGNALS = 6
_ABI_WITH_LOCAL_SOCKETS = 9

_FORBIDDEN = fail(errno.EPERM)
_DENIED = fail(errno.EACCES)
_NOT_SUPPORTED = fail(errno.EOPNOTSUPP)
_INVALID = fail(errno.EINVAL)
NO_SUCH_CALL = fail(errno.ENOSYS)
_NO_EFFECT = fail(0)

_CLONE_NEWUSER = 0x1000_0000
_RLIMIT_LOCKS = 10
_IOPRIO_WHO_PROCESS = 1
_F_SETOWN_EX = 15
_NETLINK_ROUTE = 0
_SOCK_TYPE_MASK = 0xF
_SYS_SOCKET = 1
_SYS_SOCKETPAIR = 8
NEW_LISTENER = 1 << 3
"""The flag with which a filter gets a descriptor for the calls that it passes on."""
_SELF = 0
"""As a pid."""
STARTING_THREAD = 0x7A5C_3E1D
"""Stands for the id of the supervisor's thread that installs the filter. No pid is this high."""

_IOCTL_TYPE_MASK = 0xFF00
_FILE_SYSTEM_IOCTL_TYPES = (
    ord("f") << 8,  # Attribute flags, encryption, verity, and ext4's own.
    ord("v") << 8,  # Inode generations.
    ord("X") << 8,  # Extended flags, and XFS.
    ord("r") << 8,  # FAT.
    0x94 << 8,  # Btrfs, whose subvolumes are made and removed so.
    0xF5 << 8,  # F2FS.
)
_DESCRIPTOR_IOCTLS = (termios.FIONBIO, termios.FIOASYNC, termios.FIOCLEX, termios.FIONCLEX)
"""On MIPS these share the type `f`."""
_SET_OWNER_IOCTLS = (0x8901, 0x8902, 0x8004_7308)
"""FIOSETOWN, SIOCSPGRP, and the SIOCSPGRP of MIPS, whose FIOSETOWN is of the type `f`."""


def rules_for(abi: int) -> list[Rule]:
    """Return the rules that complete a version of Landlock."""
    rules = [*_FILES, *_KERNEL_OBJECTS, *_OTHER_PROCESSES]
    if abi < _ABI_WITH_TRUNCATION:
        rules += _TRUNCATION
    rules += _SIGNALS if abi < _ABI_WITH_SIGNALS else _SIGNALS_TO_STARTING_THREAD
    if abi < _ABI_WITH_LOCAL_SOCKETS:
        rules += _LOCAL_SOCKETS
    return rules + _SOCKET_FAMILIES


def _rule(calls: str, action: int, *conditions: Condition) -> Rule:
    return Rule(calls=calls, action=action, conditions=conditions)


def _is(index: int, *values: int) -> Condition:
    """Match an argument that has one of some values. Arguments count from 0."""
    return Condition(argument=index, values=values)


def _has(index: int, flag: int) -> Condition:
    return Condition(argument=index, values=(flag,), mask=flag)


def _is_null(index: int) -> list[Condition]:
    return [_is(index, 0), Condition(argument=index, values=(0,), upper_half=True)]


def _creates(index: int) -> Condition:
    """Match the flags of an `open` that makes a file. For any other, the mode means nothing."""
    unnamed = os.O_TMPFILE & ~os.O_DIRECTORY
    return Condition(argument=index, values=(os.O_CREAT, unnamed), mask=os.O_CREAT | unnamed)


def _sets_id(index: int) -> Condition:
    both = stat.S_ISUID | stat.S_ISGID
    return Condition(argument=index, values=(stat.S_ISUID, stat.S_ISGID, both), mask=both)


def _truncates_without_writing(index: int) -> Condition:
    """Match the flags of an `open` that empties a file although Landlock sees no write."""
    no_access = os.O_ACCMODE
    values = (os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | no_access)
    return Condition(argument=index, values=values, mask=os.O_TRUNC | os.O_ACCMODE)


_FILES = [
    _rule("chmod fchmod fchmodat fchmodat2", ASK_SUPERVISOR),
    # As uid 0, tar and cp restore owners, and fail if they cannot.
    _rule("chown lchown fchown fchownat chown32 lchown32 fchown32", _NO_EFFECT),
    # A file that is born setuid would give the job's account to whoever runs it.
    _rule("open", _FORBIDDEN, _creates(1), _sets_id(2)),
    _rule("openat", _FORBIDDEN, _creates(2), _sets_id(3)),
    _rule("creat mknod", _FORBIDDEN, _sets_id(1)),
    _rule("mknodat", _FORBIDDEN, _sets_id(2)),
    _rule("openat2", NO_SUCH_CALL),  # Its flags lie in memory, which a filter cannot read.
    _rule("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", _NOT_SUPPORTED),
    _rule("getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr", _NOT_SUPPORTED),
    # A file system takes many changes through a descriptor that is open only for reading.
    _rule("ioctl", ALLOW, _is(1, *_DESCRIPTOR_IOCTLS)),
    _rule("ioctl", _NOT_SUPPORTED, Condition(1, _FILE_SYSTEM_IOCTL_TYPES, mask=_IOCTL_TYPE_MASK)),
    # A lease holds up whoever else opens the file.
    _rule("fcntl fcntl64", _DENIED, _is(1, fcntl.F_SETLEASE)),
    # These keep a pipe locked while they wait for a socket. If that is the job's output, even a
    # non-blocking read of it would hold the supervisor, and so every job's timeout and Stop.
    _rule("splice sendfile sendfile64", _INVALID),
    _rule("open_by_handle_at fanotify_init quotactl quotactl_fd", _FORBIDDEN),
]

_KERNEL_OBJECTS = [
    # Its operations pass no filter.
    _rule("io_uring_setup io_uring_enter io_uring_register", NO_SUCH_CALL),
    # These are shared by everything that runs under the account.
    _rule("add_key request_key keyctl", NO_SUCH_CALL),
    _rule("ipc shmget shmat shmctl msgget msgsnd msgrcv msgctl mq_open mq_unlink", NO_SUCH_CALL),
    _rule("semget semop semtimedop semtimedop_time64 semctl", NO_SUCH_CALL),
    # A user namespace brings capabilities, which every other kind of namespace needs.
    _rule("clone unshare", _FORBIDDEN, _has(0, _CLONE_NEWUSER)),
    _rule("clone3", NO_SUCH_CALL),  # Its flags lie in memory.
    _rule("setns bpf perf_event_open userfaultfd syslog", _FORBIDDEN),
    # Once the supervisor has gone, a job could otherwise answer its own calls.
    _rule("seccomp", _FORBIDDEN, _has(1, NEW_LISTENER)),
]

_SCHEDULING = "sched_setaffinity sched_setattr sched_setparam sched_setscheduler"

_OTHER_PROCESSES = [
    _rule("ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp", _FORBIDDEN),
    _rule("process_madvise process_mrelease", _FORBIDDEN),
    # These name a signal's target by a descriptor or in memory, which can change once checked.
    _rule("pidfd_send_signal", NO_SUCH_CALL),
    _rule("fcntl fcntl64", _FORBIDDEN, _is(1, _F_SETOWN_EX)),
    _rule("migrate_pages move_pages get_robust_list", ALLOW, _is(0, _SELF)),
    _rule("migrate_pages move_pages get_robust_list", _FORBIDDEN),
    _rule("ioctl", _FORBIDDEN, _is(1, termios.TIOCSTI, termios.TIOCLINUX)),  # Typing for others.
    # The limit on locks is the mark by which a job's processes are found.
    _rule("setrlimit", _FORBIDDEN, _is(0, _RLIMIT_LOCKS)),
    _rule("prlimit64", ALLOW, *_is_null(2)),  # It only reads.
    _rule("prlimit64", _FORBIDDEN, _is(1, _RLIMIT_LOCKS)),
    _rule(f"prlimit64 {_SCHEDULING}", ALLOW, _is(0, _SELF)),
    _rule(f"prlimit64 {_SCHEDULING}", ASK_SUPERVISOR),
    _rule("setpriority", ALLOW, _is(0, os.PRIO_PROCESS, os.PRIO_PGRP), _is(1, _SELF)),
    _rule("setpriority", ASK_SUPERVISOR, _is(0, os.PRIO_PROCESS)),
    _rule("ioprio_set", ALLOW, _is(0, _IOPRIO_WHO_PROCESS), _is(1, _SELF)),
    _rule("ioprio_set", ASK_SUPERVISOR, _is(0, _IOPRIO_WHO_PROCESS)),
    _rule("setpriority ioprio_set", _FORBIDDEN),
]

_TRUNCATION = [
    _rule("open", _DENIED, _truncates_without_writing(1)),
    _rule("openat", _DENIED, _truncates_without_writing(2)),
    _rule("truncate truncate64", ASK_SUPERVISOR),
]

_SIGNALS = [
    # That is the caller's group, and no group reaches beyond the job's own sessions.
    _rule("kill", ALLOW, _is(0, _SELF)),
    _rule("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", ASK_SUPERVISOR),
    # A descriptor's owner is sent a signal whenever it is ready.
    _rule("fcntl fcntl64", ASK_SUPERVISOR, _is(1, fcntl.F_SETOWN)),
    _rule("ioctl", _FORBIDDEN, _is(1, *_SET_OWNER_IOCTLS)),
]

# Landlock counts that thread as part of the job until it ends, and killing it would kill the
# supervisor. Its id is not simply refused, since one of the job's processes may get it later.
_SIGNALS_TO_STARTING_THREAD = [
    _rule("kill tkill rt_sigqueueinfo", ASK_SUPERVISOR, _is(0, STARTING_THREAD)),
    _rule("tgkill rt_tgsigqueueinfo", ASK_SUPERVISOR, _is(1, STARTING_THREAD)),
]

_CONNECTED_TYPES = (SOCK_STREAM, SOCK_SEQPACKET)

_LOCAL_SOCKETS = [
    _rule("socket", _DENIED, _is(0, AF_UNIX)),
    # One of a pair of datagram sockets can still send to any address.
    _rule("socketpair", ALLOW, Condition(1, _CONNECTED_TYPES, mask=_SOCK_TYPE_MASK)),
    _rule("socketpair", _DENIED),
    _rule("socketcall", NO_SUCH_CALL, _is(0, _SYS_SOCKET, _SYS_SOCKETPAIR)),  # Family in memory.
]

# Other families lead to the hypervisor, to other processes, or to little-used parts of the kernel.
_SOCKET_FAMILIES = [
    _rule("socket", ALLOW, _is(0, AF_INET, AF_INET6, AF_UNIX)),
    # The C library lists the machine's addresses when it looks a name up.
    _rule("socket", ALLOW, _is(0, AF_NETLINK), _is(2, _NETLINK_ROUTE)),
    _rule("socket", fail(errno.EAFNOSUPPORT)),
]
