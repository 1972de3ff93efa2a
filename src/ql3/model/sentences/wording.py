"""An entry in the table of sentences."""

from typing import NamedTuple

from ql3.model.messages import Message


class Wording(NamedTuple):
    """Two templates, which a Finding's values fill in."""

    sentence: Message
    remedy: str | None = None
