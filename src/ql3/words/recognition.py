"""Finds the Message from which a finished English text was made, so that it can be translated.

What ql3 stores or logs is plain English, whoever will read it: why a job could not start, why a
notice was not delivered, the lines of a pull. So is what the system and libraries report.
"""

import re
from functools import cache
from string import Formatter
from typing import NamedTuple

from ql3.model import hints
from ql3.model.messages import Message
from ql3.words import catalogues

WORDED_PARAMETERS = frozenset(
    {"basis", "cause", "error", "listed", "needed", "own", "problem", "reason", "role", "schedule"}
)
"""The parameters that hold words of ql3's or the system's. Any other may hold a user's text."""

_MAX_LENGTH = 4000
_MAX_DEPTH = 3
_PLACE = re.compile(r"(?<!\{)\{[a-z_]+[!:}]")
_NUMBER = re.compile("[0-9,]+")


class _Filled(str):
    """A value as it stands in a finished text. Formatting it again changes nothing."""

    def __format__(self, spec: str) -> str:
        return str(self)

    def __repr__(self) -> str:
        return str(self)


class _Pattern(NamedTuple):
    """A template, cut at its places."""

    template: str
    pieces: list[str]
    """The text before each place, and after the last."""
    names: list[str]

    @classmethod
    def of(cls, template: str) -> "_Pattern":
        if not _PLACE.search(template):  # It is plain text, and may hold a lone brace.
            return cls(template, [template], [])
        pieces, names = [""], []
        for text, name, _, _ in Formatter().parse(template):
            pieces[-1] += text
            if name:
                names.append(name)
                pieces.append("")
        return cls(template, pieces, names)

    def is_telling(self) -> bool:
        """Tell whether a text that fits is likely ql3's. Much fits "{first} or {second}"."""
        is_sentence = self.pieces[0][:1].isupper() and self.template.endswith(".")
        has_two_words = len(re.findall("[A-Za-z]+", " ".join(self.pieces))) > 1
        return is_sentence or has_two_words or not self.names

    def values_in(self, text: str) -> dict[str, str] | None:
        """Return the values with which the template gives this text, if there are any."""
        if not self.names:
            return {} if text == self.template else None
        if not (text.startswith(self.pieces[0]) and text.endswith(self.pieces[-1])):
            return None
        rest = text.removeprefix(self.pieces[0]).removesuffix(self.pieces[-1])
        values: dict[str, str] = {}
        for name, piece in zip(self.names, self.pieces[1:-1], strict=False):
            if not piece or piece not in rest:
                return None
            value, _, rest = rest.partition(piece)
            # Of two places with one name the first counts: a command may have quoted the second.
            values.setdefault(name, value)
        values.setdefault(self.names[-1], rest)
        counts = [value for name, value in values.items() if f"{{{name}:,}}" in self.template]
        return values if rest and all(map(_NUMBER.fullmatch, counts)) else None


def recognize(text: str) -> Message | None:
    """Return the Message whose English is this text, if the catalogue has its template."""
    if len(text) > _MAX_LENGTH:
        return None
    plain, target = hints.without_target(text)
    with hints.aimed_at(target):
        return _first_fit(plain, _MAX_DEPTH)


def _first_fit(text: str, depth: int) -> Message | None:
    """Try the templates. One that is not telling fits only around another Message."""
    for pattern in _patterns_for(text[:1] if text[:1].isascii() else ""):
        values = pattern.values_in(text)
        if values is None:
            continue
        nested = _nested(values, depth - 1) if depth else {}
        if nested or pattern.is_telling():
            filled = {name: _Filled(value) for name, value in values.items()}
            return Message(pattern.template, **(filled | nested))
    return None


def _nested(values: dict[str, str], depth: int) -> dict[str, Message]:
    """Return the Messages among a text's values."""
    return {
        name: message
        for name in values.keys() & WORDED_PARAMETERS
        if (message := _first_fit(values[name], depth))
    }


@cache
def _patterns_for(first_character: str) -> list[_Pattern]:
    """Return the patterns that a text with this start can fit."""
    return [pattern for pattern in _patterns() if pattern.pieces[0][:1] in ("", first_character)]


@cache
def _patterns() -> list[_Pattern]:
    """Return the catalogue's patterns, those with the most text of their own first."""
    patterns = map(_Pattern.of, catalogues.templates())
    with_text = [pattern for pattern in patterns if any(pattern.pieces)]
    return sorted(with_text, key=lambda pattern: -sum(map(len, pattern.pieces)))
