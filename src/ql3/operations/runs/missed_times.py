"""Explains a Skip's due times from the Outages that were recorded."""

from ql3.model import findings, outages
from ql3.model.findings import Finding
from ql3.model.runs.run import Skip
from ql3.operations.operation import Call
from ql3.store import outages as stored_outages


def explain(call: Call, skip: Skip, due_ms: int) -> Finding:
    """Say why one of a Skip's due times made no Run."""
    if not findings.is_by_lateness(skip):
        return findings.of_skip(skip, due_ms)
    outage = outages.at(stored_outages.between(call.db, due_ms, due_ms), due_ms)
    return findings.of_skip(skip, due_ms, outage)
