"""Looks up the account that a job runs as."""

import os
import pwd
import time
from functools import lru_cache
from typing import NamedTuple

from ql3.runner.reports import CannotLaunch, Problem
from ql3.runner.supervisor.protocol import Identity


class Account(NamedTuple):
    """An account of this machine."""

    name: str
    home: str
    start_folder: str
    """Its home, or the root folder if that does not exist."""
    identity: Identity | None
    """The ids to switch to, unless they are ours."""


def find(name: str) -> Account:
    """Return the named account, or ours for an empty name. A burst looks it up once a second."""
    return _find_cached(name, int(time.monotonic()))


@lru_cache(maxsize=16)
def _find_cached(name: str, second: int) -> Account:
    """Look an account up. `second` only makes the cached answer expire."""
    our_uid = os.geteuid()
    try:
        entry = pwd.getpwnam(name) if name else pwd.getpwuid(our_uid)
    except KeyError:
        if name:
            raise CannotLaunch(Problem("account_missing", {"user": name})) from None
        # A container may run under a uid that has no entry.
        return Account(name=str(our_uid), home="/", start_folder="/", identity=None)

    if entry.pw_uid == our_uid:
        identity = None
    elif our_uid == 0:
        groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
        identity = Identity(uid=entry.pw_uid, gid=entry.pw_gid, groups=groups)
    else:
        raise CannotLaunch(Problem("account_needs_root", {"user": name}))
    return Account(
        name=entry.pw_name,
        home=entry.pw_dir,
        start_folder=entry.pw_dir if os.path.isdir(entry.pw_dir) else "/",
        identity=identity,
    )
