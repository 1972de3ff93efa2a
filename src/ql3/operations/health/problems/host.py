"""Trouble with the disk or the clock."""

from ql3.deployment import machine
from ql3.model.clock_steps import EARLIEST_PLAUSIBLE_MS, clock_stepped_back
from ql3.model.findings import Finding
from ql3.operations.health.problems import SHOWN
from ql3.operations.operation import Call
from ql3.store import (
    retention,
)


def find(call: Call) -> list[Finding]:
    """Report on the disk and the clock. Paths are shown only to those who could mend them."""
    found = []
    if call.rights.allows("policy.manage"):
        found += list(machine.problems(call.deployment))[:SHOWN]
    last_run_ms = retention.newest_run_ms(call.db) or 0
    if call.now_ms < EARLIEST_PLAUSIBLE_MS:
        found.append(Finding.of("clock_unset", since=call.now_ms))
    elif clock_stepped_back(last_run_ms, call.now_ms):
        found.append(Finding.of("clock_behind", last=last_run_ms))
    return found
