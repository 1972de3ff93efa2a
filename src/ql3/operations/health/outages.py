"""The stretches in which a daemon could not work."""

from ql3.model import findings
from ql3.model.fields import MAX_INTEGER, PAGE, Record, TimestampMs
from ql3.model.findings import Finding
from ql3.model.outages import OutageCause
from ql3.operations.operation import Call, operation
from ql3.operations.runs.explanations import ZonedRequest
from ql3.store import outages


class OutagesRequest(ZonedRequest, kw_only=True):
    """Asks for the Outages that began before a time, or for the latest."""

    until_ms: TimestampMs | None = None


class OutageView(Record):
    """An Outage, with its sentence."""

    node: str
    cause: OutageCause
    began_ms: int
    ended_ms: int
    finding: Finding


class Outages(Record):
    """A page of Outages, newest first."""

    items: list[OutageView]
    more: bool
    """Whether older ones are recorded."""


@operation("outage.list", "project.read")
def list_outages(call: Call, request: OutagesRequest) -> Outages:
    """The stretches in which a daemon could not work, with the causes that it saw."""
    zone = request.zone()
    until_ms = MAX_INTEGER if request.until_ms is None else request.until_ms
    found = outages.between(call.db, 0, until_ms, limit=PAGE + 1)
    items = [
        OutageView(
            node=outage.node,
            cause=outage.cause,
            began_ms=outage.began_ms,
            ended_ms=outage.ended_ms,
            finding=findings.of_outage(outage).worded(zone),
        )
        for outage in found[:PAGE]
    ]
    return Outages(items=items, more=len(found) > PAGE)
