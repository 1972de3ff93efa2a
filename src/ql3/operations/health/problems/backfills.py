"""Backfills that are held or ended early, or whose failures are not made up for."""

from ql3.model.fields import PAGE
from ql3.model.findings import Finding
from ql3.operations.health.problems import SHOWN, with_remainder
from ql3.operations.operation import Call
from ql3.operations.runs import backfill_findings


def find(call: Call) -> list[Finding]:
    """Report the Backfills that need a person."""
    found = backfill_findings.held(call)
    found += backfill_findings.problems(call, task_id=None, limit=PAGE)
    return with_remainder(found[:SHOWN], len(found), "backfills")
