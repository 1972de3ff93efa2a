"""Explains a Skip's due times from the Outages that were recorded."""

from ql3.model import findings, outages
from ql3.model.findings import Finding
from ql3.model.runs.run import Skip
from ql3.operations.blackouts import findings as blackout_findings
from ql3.operations.operation import Call
from ql3.store import outages as stored_outages


def explain(call: Call, skip: Skip, due_ms: int) -> Finding:
    """Say why one of a Skip's due times made no Run."""
    if skip.reason == "blackout":
        return blackout_findings.of_skip(call, skip, due_ms)
    if not findings.is_by_lateness(skip):
        return findings.of_skip(skip, due_ms)
    outage = outages.at(stored_outages.between(call.db, due_ms, due_ms), due_ms)
    return findings.of_skip(skip, due_ms, outage)


def explain_whole(call: Call, skip: Skip) -> Finding:
    """Say why a Skip's due times made no Run, or that one cause does not cover them all."""
    if skip.reason == "blackout":
        return blackout_findings.of_whole_skip(call, skip)
    if not findings.is_by_lateness(skip):
        return findings.of_skip(skip, skip.last_ms)
    recorded = stored_outages.between(call.db, skip.first_ms, skip.last_ms)
    first = outages.at(recorded, skip.first_ms)
    last = outages.at(recorded, skip.last_ms)
    causes = {outage.cause for outage in recorded}
    if recorded and not (first and last and len(causes) == 1):
        return Finding.of("missed_variously", skip.last_ms, task=skip.task_id)
    return findings.of_skip(skip, skip.last_ms, last)
