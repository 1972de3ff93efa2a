"""Makes a Task's id from its name."""

import unicodedata

from ql3.model.fields import clipped

_MAX_BYTES = 96
"""It leaves room for a number that makes the id unique, and for those of its Triggers."""
_WORD_CATEGORIES = ("L", "M", "N")
"""Unicode's letters, the marks that combine with them, and numbers."""
_FALLBACK = "task"


def id_from_name(name: str) -> str:
    """Return a name's words in lower case, joined by hyphens. Words of any script are kept."""
    text = unicodedata.normalize("NFKC", name).lower()
    spaced = "".join(character if _is_in_word(character) else " " for character in text)
    # A mark may be all that is left of an emoji.
    words = [word for word in spaced.split() if any(map(str.isalnum, word))]
    # Where a Run may be named by its Task, digits alone mean a Run's number.
    if not words or (len(words) == 1 and words[0].isdigit()):
        words.insert(0, _FALLBACK)
    return clipped("-".join(words), _MAX_BYTES).rstrip("-")


def _is_in_word(character: str) -> bool:
    is_selector = unicodedata.name(character, "").startswith("VARIATION SELECTOR")
    return unicodedata.category(character).startswith(_WORD_CATEGORIES) and not is_selector
