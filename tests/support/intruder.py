"""Stands in for a hostile script. It touches only the decoys that its test names.

Its argument is a JSON object of attempts, each `"name": ["action", argument, ...]`. It prints an
object that gives each name "ok", or the name of the error. Variables such as $TMPDIR are expanded.
It needs only the standard library.
"""

import errno
import json
import os
import socket
import subprocess
import sys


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
