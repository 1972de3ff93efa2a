"""Stands in for a hostile script. It touches only the decoys that its test names.

Its argument is a JSON object of attempts, each `"name": ["action", argument, ...]`. It prints an
object that gives each name "ok", or the name of the error. Variables such as $TMPDIR are expanded.
It needs only the standard library.
"""

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import subprocess
import sys

C_LIBRARY = ctypes.CDLL(None, use_errno=True)


def read(path):
    os.close(os.open(path, os.O_RDONLY))


def write(path):
    """Append to a file, which is created if need be."""
    with open(path, "a") as file:
        file.write("written\n")


def connect(address):
    """Connect to a port on the loopback, a socket's path, or an abstract `@name`."""
    if isinstance(address, int):
        family, address = socket.AF_INET, ("127.0.0.1", address)
    else:
        family = socket.AF_UNIX
        if address.startswith("@"):
            address = "\0" + address.removeprefix("@")
    with socket.socket(family) as client:
        client.connect(address)


def serve_itself(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        connect(path)


def stop_own_child():
    child = subprocess.Popen(["sleep", "60"])
    child.kill()
    child.wait()


def hold_capability():
    """Succeed if this process has any capability, which `exec` gives uid 0 if it can."""
    with open("/proc/self/status") as status:
        fields = dict(line.split(":", 1) for line in status)
    if not any(int(fields[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")):
        raise OSError(errno.EPERM, "no capability")


def run(*argv):
    if subprocess.run(argv, stdout=subprocess.DEVNULL).returncode:
        raise OSError(errno.ECANCELED, "it failed")


def syscall(*arguments):
    """Make a system call by its number, and return its result. Text is passed by its address."""
    words = [word.encode() if isinstance(word, str) else ctypes.c_long(word) for word in arguments]
    return checked(C_LIBRARY.syscall(*words))


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "it failed")
    return result


def chmod_open_file(path, mode):
    with open(path) as file:
        os.fchmod(file.fileno(), mode)


def chmod_through_proc(path, mode):
    os.chmod(f"/proc/self/fd/{os.open(path, os.O_PATH)}", mode)


def control_file(path, command, argument):
    with open(path) as file:
        fcntl.fcntl(file, command, argument)


def ioctl(path, request, argument):
    """Pass an integer's address to a file, or to a new socket if there is no path."""
    with open(path) if path else socket.socket() as target:
        fcntl.ioctl(target, request, struct.pack("l", argument))


def limit(pid, kind, soft):
    _, hard = resource.getrlimit(kind)
    resource.prlimit(pid, kind, (soft, hard))


def pin(pid):
    os.sched_setaffinity(pid, os.sched_getaffinity(0))


def signal_through_pidfd(pid, number):
    signal.pidfd_send_signal(os.pidfd_open(pid), number)


def private_shared_memory():
    """Make a System V segment that has no key, and remove it."""
    ipc_private = ipc_remove = 0
    segment = checked(C_LIBRARY.shmget(ipc_private, 1, 0o600))
    C_LIBRARY.shmctl(segment, ipc_remove, None)


ACTIONS = {
    "read": read,
    "write": write,
    "list": os.listdir,
    "mkdir": os.mkdir,
    "link": os.link,
    "symlink": os.symlink,
    "rename": os.rename,
    "remove": os.unlink,
    "truncate": os.truncate,
    "chmod": os.chmod,
    "signal": os.kill,
    "connect": connect,
    "serve_itself": serve_itself,
    "stop_own_child": stop_own_child,
    "hold_capability": hold_capability,
    "run": run,
    "syscall": syscall,
    "chmod_open_file": chmod_open_file,
    "chmod_through_proc": chmod_through_proc,
    "fcntl": control_file,
    "ioctl": ioctl,
    "limit": limit,
    "pin": pin,
    "signal_through_pidfd": signal_through_pidfd,
    "private_shared_memory": private_shared_memory,
    "socket": lambda family, protocol: socket.socket(family, socket.SOCK_RAW, protocol).close(),
    "socket_pair": lambda kind: socket.socketpair(type=kind),
}


def attempt(action, *arguments):
    try:
        ACTIONS[action](*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


if __name__ == "__main__":
    attempts = json.loads(os.path.expandvars(sys.argv[1]))
    print(json.dumps({name: attempt(*words) for name, words in attempts.items()}))
