"""Users' names: which are allowed, and which read the same.

A name takes ASCII and Chinese characters only. That keeps out whatever is invisible, combines or
changes direction, and the Greek and Cyrillic letters that pass for Latin ones.
"""

import string
import unicodedata

from ql3.model.errors import Invalid
from ql3.model.fields import check_size
from ql3.model.messages import Message

_MAX_SIZE = 128
_MIDDLE_DOT = "\N{MIDDLE DOT}"
"""It joins the parts of a name that is transcribed into Chinese, as in 迪丽·热巴."""
_PUNCTUATION = "._:@-" + _MIDDLE_DOT
_TO_MIDDLE_DOT = str.maketrans(
    dict.fromkeys("\N{KATAKANA MIDDLE DOT}\N{BULLET}\N{HYPHENATION POINT}", _MIDDLE_DOT)
)
_TO_SHAPE = str.maketrans({"I": "l", "1": "l", "丨": "l", "0": "o", "一": "-"})


def normalized(typed: str) -> str:
    """Return the stored form of a name, whichever keyboard it was typed on or text copied from.

    Input methods give full-width letters and several dots, and PDFs give radicals for characters.
    """
    return unicodedata.normalize("NFKC", typed).translate(_TO_MIDDLE_DOT).strip()


def check(name: str) -> None:
    """Refuse a normalized name that a new user cannot have."""
    check_size(Message("the user name"), name, _MAX_SIZE)
    for character in name:
        if not _is_letter_or_digit(character) and character not in _PUNCTUATION:
            raise Invalid(
                "a user name takes Chinese characters, A to Z, digits and . _ : @ - ·, "
                "but not {character}",
                character=_spelled_out(character),
            )
    if not _is_letter_or_digit(name[0]):
        raise Invalid("a user name starts with a Chinese character, a letter or a digit")


def look_alike(first: str, second: str) -> bool:
    """Return whether two names differ only in case, or in characters of one shape."""
    return first.lower() == second.lower() or _shape(first) == _shape(second)


def _shape(name: str) -> str:
    return name.translate(_TO_SHAPE).lower()


def _is_letter_or_digit(character: str) -> bool:
    is_chinese = character.isalpha() and unicodedata.name(character, "").startswith("CJK ")
    return is_chinese or character in string.ascii_letters + string.digits


def _spelled_out(character: str) -> str:
    """Name a character so that it can be found, also if it is invisible or looks like another."""
    if character == " ":
        return Message("a space")
    code = f"U+{ord(character):04X}"
    # A backtick would start a command in the message.
    is_shown = character.isprintable() and character != "`"
    return f"{character} ({code})" if is_shown else code
