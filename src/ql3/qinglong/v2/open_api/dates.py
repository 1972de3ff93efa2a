"""Times in the forms that 2.x's answers have."""

from datetime import UTC, datetime

from ql3.model import zones
from ql3.model.units import SECOND
from ql3.operations.operation import Call


def local_time(call: Call, at_ms: int) -> datetime:
    """Return a time in the deployment's zone."""
    zone = zones.zone(call.deployment.settings.timezone or "UTC")
    return datetime.fromtimestamp(at_ms / SECOND, zone)


def javascript_date(call: Call, at_ms: int) -> str:
    """Return a time as JavaScript prints a `Date`."""
    return local_time(call, at_ms).strftime("%a %b %d %Y %H:%M:%S GMT%z (%Z)")


def row_dates(*, created_ms: int, updated_ms: int) -> dict[str, str]:
    """Return the two dates that every row of 2.x has."""
    return {"createdAt": _iso_date(created_ms), "updatedAt": _iso_date(updated_ms)}


def _iso_date(at_ms: int) -> str:
    moment = datetime.fromtimestamp(at_ms / SECOND, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
