"""The request of an operation that words sentences."""

from datetime import tzinfo

from ql3.model import zones
from ql3.model.errors import error_context
from ql3.operations.operation import Request


class ZonedRequest(Request, kw_only=True):
    """A request whose answer holds sentences."""

    timezone: str = "UTC"
    """The zone in which sentences give times."""

    def zone(self) -> tzinfo:
        """Return the zone's rules, or refuse an unknown name."""
        with error_context("timezone"):
            return zones.zone(self.timezone)
