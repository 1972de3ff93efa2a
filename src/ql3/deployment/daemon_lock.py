"""The lock that lets one daemon serve a folder, and keeps a migration from running beneath one."""

import fcntl
import os

from ql3.deployment.folder import Deployment
from ql3.model.errors import Conflict


def try_acquire(deployment: Deployment) -> int | None:
    """Return a descriptor that holds the lock while it is open, or None if the lock is taken."""
    descriptor = os.open(deployment.daemon_lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def acquire(deployment: Deployment) -> int:
    """Return a descriptor that holds the lock while it is open, or refuse."""
    descriptor = try_acquire(deployment)
    if descriptor is None:
        raise Conflict("another daemon serves {path} already; stop it first", path=deployment.spool)
    return descriptor
