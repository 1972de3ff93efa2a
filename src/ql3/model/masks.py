"""The texts that give a secret away: its parts, in the spellings that programs print them in."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from ql3.model.variables import VariableEntry

_SHORTEST = 6
_SHORTEST_NAMED_VALUE = 8
"""The value of a `key=value` pair is often a mere setting, so it needs this length by itself."""

_FIELD_SEPARATORS = "#@;|"
_ORDINARY_WORD = (
    "account|android|chrome|cookie|default|disabled|enabled|iphone|localhost|mobile|normal"
    "|success|undefined|wechat|weixin|windows"
)
"""Fields that scripts take as settings, and that logs are full of."""

_SHORT_SETTING = r"[\w.-]+=[^=]{1,5}"
_DOMAIN = r"@((?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,6})\b"
_URL_USER = r"://([^\s/]+)@"
_NEVER_ESCAPED = r"[A-Za-z0-9_.-]*"
_LONG_TOKEN = r"[A-Za-z0-9_.-]{48,}"
_LONGEST_UNCUT = 256
_OVERLAP = 16

_CONTROL_CODES = [*range(0x20), 0x7F]
_COMMON_ESCAPES = str.maketrans(
    {"\\": r"\\", "\b": r"\b", "\t": r"\t", "\n": r"\n", "\f": r"\f", "\r": r"\r"}
)
_NODE_ESCAPES = {code: f"\\x{code:02X}" for code in _CONTROL_CODES} | _COMMON_ESCAPES
_BASH_ESCAPES = (
    {code: f"\\{code:03o}" for code in _CONTROL_CODES}
    | _COMMON_ESCAPES
    | str.maketrans({"\a": r"\a", "\v": r"\v", "\x1b": r"\E", "'": r"\'"})
)
_BASH_BYTE_ESCAPES = _BASH_ESCAPES | {code: f"\\{code:03o}" for code in range(0x80, 0x100)}
_SPECIAL_TO_BASH = r"""[ !"$&'()*,;<>?\[\\\]^`{|}]|^[#~]|(?<=[:=])~"""


def masks(entries: list[VariableEntry]) -> set[str]:
    """Return the texts to hide in the log of a job that has these entries."""
    return masks_of_values(entry.value for entry in entries)


def masks_of_values(values: Iterable[str]) -> set[str]:
    """Return the texts to hide for some values: each part of each, in each spelling."""
    parts = set()
    for value in values:
        parts |= _parts(value)
    stretches: set[str] = set()
    for part in parts:
        if len(part) > _LONGEST_UNCUT:
            stretches.update(_overlapping_stretches(part))
        elif len(part) >= _SHORTEST:
            stretches.add(part)
    texts = set()
    for stretch in stretches:
        texts |= _spellings(stretch)
    return texts


def _overlapping_stretches(text: str) -> Iterator[str]:
    """Cut a text into its long tokens and what lies around them.

    A token is the same in each part and each spelling, so it is kept only once. The stretches
    overlap, so the whole text still gets a single mark.
    """
    start = 0
    for token in re.finditer(_LONG_TOKEN, text):
        if token.start() > 0:
            yield text[start : token.start() + _OVERLAP]
        yield token[0]
        start = token.end() - _OVERLAP
    if start + _OVERLAP < len(text):
        yield text[start:]


def _parts(value: str) -> set[str]:
    """Return what scripts print of a value: all of it, its accounts, and their fields."""
    lines = value.splitlines()
    accounts = {*lines, *value.split("&")}
    for line in lines:
        accounts.update(line.split("&"))

    pieces = set(accounts)
    for account in accounts:
        pieces |= _fields(account)
    pieces = {piece.strip() for piece in pieces}
    domains = set(re.findall(_DOMAIN, value))
    telling = {piece for piece in pieces - domains if not _is_ordinary(piece)}

    whole = {value, value.strip(), *(line.strip() for line in lines)}
    return whole | telling | _named_values(value, pieces) | _url_credentials(value)


def _fields(account: str) -> set[str]:
    """Split an account at each separator alone, since a field may hold the others, and at all."""
    fields = set(re.split(f"[{_FIELD_SEPARATORS}]", account))
    for separator in _FIELD_SEPARATORS:
        fields.update(account.split(separator))
    return fields


def _is_ordinary(piece: str) -> bool:
    """Tell whether a piece of a value is a common word, or a setting such as `debug=true`."""
    return re.fullmatch(f"{_ORDINARY_WORD}|{_SHORT_SETTING}", piece, re.IGNORECASE) is not None


def _named_values(value: str, pieces: set[str]) -> set[str]:
    """Return the `key=value` pairs that have a long value, and those values."""
    found: set[str] = set()
    for pair in {*re.split(r"[;&\s]+", value), *pieces}:
        _, _, named = pair.partition("=")
        if len(named) >= _SHORTEST_NAMED_VALUE and not _is_ordinary(named):
            found.update((pair, named))
    return found


def _url_credentials(value: str) -> set[str]:
    """Return the password of each URL in a value, or the token that stands for its user."""
    found: set[str] = set()
    for credentials in re.findall(_URL_USER, value):
        user, _, password = credentials.partition(":")
        secret = password or user
        found.update((secret, unquote(secret)))
    return found


def _spellings(text: str) -> set[str]:
    """Return a text as it is, and as it stands in URLs and between each language's quotes."""
    if re.fullmatch(_NEVER_ESCAPED, text):
        return {text}
    return {text} | _in_urls(text) | _in_shells(text) | _in_python(text) | _in_javascript(text)


def _in_urls(text: str) -> set[str]:
    encoded = quote(text, safe="")
    as_uri_component = encoded
    for character in "!'()*":  # JavaScript's encodeURIComponent leaves these.
        as_uri_component = as_uri_component.replace(quote(character), character)
    return {encoded, as_uri_component, encoded.replace("%2F", "/"), encoded.replace("%20", "+")}


def _in_shells(text: str) -> set[str]:
    """Return the spellings of `set -x`, `printf %q` and `declare -p`."""
    # Outside a UTF-8 locale, Bash escapes each byte.
    bytewise = text.encode().decode("latin-1")
    return {
        text.replace("'", r"'\''"),
        text.replace("'", "'\"'\"'"),
        re.sub(_SPECIAL_TO_BASH, r"\\\g<0>", text),
        re.sub(r'["$`\\]', r"\\\g<0>", text),
        text.translate(_BASH_ESCAPES),
        bytewise.translate(_BASH_BYTE_ESCAPES),
    }


def _in_python(text: str) -> set[str]:
    """Return the spellings of `repr` and `ascii`, for a string and for its bytes."""
    spellings = set()
    # A double quote nearby makes Python escape single ones.
    for before in ("", '"'):
        string = before + text
        for literal in (repr(string), ascii(string), repr(string.encode()).removeprefix("b")):
            spellings.add(_unquoted(literal).removeprefix(before))
    return spellings


def _in_javascript(text: str) -> set[str]:
    """Return the spellings of JSON, and of Node's `console.log` for a string in an object."""
    inspected = text.translate(_NODE_ESCAPES)
    return {
        _unquoted(json.dumps(text, ensure_ascii=True)),
        _unquoted(json.dumps(text, ensure_ascii=False)),
        inspected,
        inspected.replace("'", r"\'"),
    }


def _unquoted(literal: str) -> str:
    return literal[1:-1]
