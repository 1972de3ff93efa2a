"""Decodes a JSON object with one huge section, of which only one entry is held at a time."""

import json
import re
from collections.abc import Callable

_OPENING = re.compile(r'[ \t\n\r]*\{[ \t\n\r]*(?=")')
_COLON = re.compile(r"[ \t\n\r]*:[ \t\n\r]*")
_COMMA_OR_CLOSING = re.compile(r'[ \t\n\r]*(?:,[ \t\n\r]*(?=")|(?P<closing>\})[ \t\n\r]*)')

_ReadsValue = Callable[[str, int], tuple[object, int]]
"""Given a key and where its value starts, returns that value and where it ends."""


class _Unexpected(Exception):
    """The text does not go on as an object with entries would."""


def decode(
    text: str, decoder: json.JSONDecoder, *, section: str, keep: Callable[[object], object]
) -> object | None:
    """Return an object whose section holds what `keep` makes of each entry.

    For a text of any other shape, return None. `decoder` then says what it is, or what is wrong.
    """

    def entry(key: str, start: int) -> tuple[object, int]:
        value, end = decoder.raw_decode(text, start)
        return keep(value), end

    def member(key: str, start: int) -> tuple[object, int]:
        if key == section:
            return _object(text, start, decoder, entry)
        return decoder.raw_decode(text, start)

    try:
        document, end = _object(text, 0, decoder, member)
    except _Unexpected:
        return None
    return document if end == len(text) else None


def _object(
    text: str, start: int, decoder: json.JSONDecoder, read_value: _ReadsValue
) -> tuple[object, int]:
    """Return the object that starts here, and where it ends."""
    pairs = []
    mark = _expect(_OPENING, text, start)
    while not mark.lastgroup:
        key, end = decoder.raw_decode(text, mark.end())
        value, end = read_value(key, _expect(_COLON, text, end).end())
        pairs.append((key, value))
        mark = _expect(_COMMA_OR_CLOSING, text, end)
    return decoder.object_pairs_hook(pairs), mark.end()


def _expect(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str]:
    match = pattern.match(text, start)
    if match is None:
        raise _Unexpected
    return match
