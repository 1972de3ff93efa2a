"""Trouble with the disk, the clock or the data key."""

from ql3.deployment import machine
from ql3.model.clock_steps import EARLIEST_PLAUSIBLE_MS, clock_stepped_back
from ql3.model.errors import Unavailable
from ql3.model.findings import Finding
from ql3.operations.health.problems import SHOWN
from ql3.operations.operation import Call
from ql3.store import retention
from ql3.store.keys import Keyring


def find(call: Call) -> list[Finding]:
    """Report on the machine. Paths are shown only to those who could mend them."""
    found = _data_key_problems(call)
    if call.rights.allows("policy.manage"):
        found += list(machine.problems(call.deployment))[:SHOWN]
    last_run_ms = retention.newest_run_ms(call.db) or 0
    if call.now_ms < EARLIEST_PLAUSIBLE_MS:
        found.append(Finding.of("clock_unset", since=call.now_ms))
    elif clock_stepped_back(last_run_ms, call.now_ms):
        found.append(Finding.of("clock_behind", last=last_run_ms))
    return found


def _data_key_problems(call: Call) -> list[Finding]:
    keyring = Keyring(call.db, call.deployment)  # The call's may remember a key that has gone.
    key_id = keyring.active("data")
    try:
        keyring.material(key_id)
    except Unavailable as error:
        if error.code != "KEY_UNAVAILABLE":
            raise
        return [Finding.of("data_key_unavailable", key=key_id)]
    return []
