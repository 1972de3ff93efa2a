"""Replaces what a daemon in this process would read from the real machine."""

import time
from types import SimpleNamespace

from ql3.daemon import dispatcher, loop, membership, memory
from ql3.daemon.duties import clock
from ql3.store.keys import Keyring


def replace_clocks(patch, *, uptime, boot_time):
    """Have daemons call these for the seconds since the boot, without suspends and with them."""
    clocks = SimpleNamespace(
        monotonic=uptime, clock_gettime=lambda _: boot_time(), CLOCK_BOOTTIME=time.CLOCK_BOOTTIME
    )
    for module in (loop, clock, dispatcher, membership):
        patch(module, "time", clocks)


def keep_memory(patch):
    """Spare daemons the time that giving memory back takes in a large process."""
    patch(memory, "give_back", lambda: None)


def keep_keys_in_files(patch, lone):
    """Have a cluster read the keys of the lone deployment that a World was made with."""
    initialize = Keyring.__init__
    patch(Keyring, "__init__", lambda ring, db, _: initialize(ring, db, lone))
