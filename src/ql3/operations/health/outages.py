"""The stretches in which a daemon could not work."""

from typing import Annotated

from msgspec import Meta

from ql3.model import findings
from ql3.model.fields import END, MAX_INTEGER, PAGE, PageSize, Record, TimestampMs
from ql3.model.findings import Finding
from ql3.model.outages import OutageCause
from ql3.operations.operation import Call, Page, operation
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import outages


class OutagesRequest(ZonedRequest, kw_only=True):
    """Asks for the Outages that began before a time, or for the latest."""

    until_ms: TimestampMs | None = None
    after: Annotated[str, Meta(pattern=f"^([0-9]{{1,15}}:.+)?{END}")] = ""
    limit: PageSize = PAGE


class OutageView(Record):
    """An Outage, with its sentence."""

    node: str
    cause: OutageCause
    began_ms: int
    ended_ms: int
    finding: Finding


@operation("outage.list", "project.read")
def list_outages(call: Call, request: OutagesRequest) -> Page[OutageView]:
    """List the stretches in which a daemon could not work, newest first, with their causes."""
    zone = request.zone()
    before_ms = MAX_INTEGER if request.until_ms is None else request.until_ms
    after_node = None
    if request.after:
        began_ms, _, node = request.after.partition(":")
        if int(began_ms) < before_ms:
            before_ms = int(began_ms)
            after_node = node
    found = outages.page(
        call.db, before_ms=before_ms, after_node=after_node, limit=request.limit + 1
    )
    items = [
        OutageView(
            node=outage.node,
            cause=outage.cause,
            began_ms=outage.began_ms,
            ended_ms=outage.ended_ms,
            finding=findings.of_outage(outage).worded(zone),
        )
        for outage in found
    ]
    return Page.cut(items, request.limit, key=lambda view: f"{view.began_ms}:{view.node}")
