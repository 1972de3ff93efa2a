"""How a text is sought in a Task's head, whatever the case of any letter."""

import unicodedata
from collections.abc import Iterable
from typing import Literal

TextPlace = Literal["name", "id", "tags", "labels", "command", "schedules"]
"""Where a text may be sought. Each has a column in `search_texts.SearchableHead`."""


def fold(text: str) -> str:
    """Return a text in the form that is compared: without case, and with no full-width letter."""
    return unicodedata.normalize("NFKC", text).casefold()


def holds_text(places: Iterable[TextPlace]) -> str:
    """Return the condition that the head `t` has the folded parameter `$text` in some place."""
    tests = [f"{{position}}(t.folded_{place}, $text) > 0" for place in places]
    return f"({' OR '.join(tests) or 'FALSE'})"
