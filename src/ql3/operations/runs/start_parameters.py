"""The values that a webhook gives to a Task's parameters."""

from collections.abc import Mapping
from typing import Literal

from ql3.model.errors import Invalid, TooLarge
from ql3.model.fields import Record

BODY_LIMIT = 2 << 20


class Delivery(Record, kw_only=True):
    """What a webhook's sender sent. A Task without parameters ignores all of it."""

    named: dict[str, str] = {}
    """The values that were meant as parameters, so an unknown name is refused."""
    payload: dict[str, str] = {}
    """The other fields of the body. Those that the Task does not declare are ignored."""
    fault: Literal["unreadable", "too_large"] | None = None
    """Why the body gave no values, though it may have held some."""

    def values(self, declared: Mapping[str, str]) -> dict[str, str]:
        """Return the values that it gives to a Task with these parameters."""
        if not declared:
            return {}
        if self.fault == "too_large":
            raise TooLarge(
                "the body is over {limit:,} bytes, so the Task's parameters cannot be read from it",
                limit=BODY_LIMIT,
            )
        if self.fault:
            raise Invalid(
                "the Task has parameters, so the body must be empty, a JSON object or a "
                "URL-encoded form, in UTF-8"
            )
        fitting = {name: value for name, value in self.payload.items() if name in declared}
        return fitting | self.named
