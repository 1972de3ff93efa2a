"""The texts that give a secret away: its parts, in the spellings that programs print them in."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

SHORTEST = 6
"""No text to hide has fewer characters."""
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


def masks_of_values(values: Iterable[str]) -> set[str]:
    """Return the texts to hide for some values: each part of each, in each spelling."""
    return set(each_mask(values))


def each_mask(values: Iterable[str]) -> Iterator[str]:
    """Yield the texts to hide, some more than once. Each takes only a moment to work out."""
    parts = (part for value in values for part in _parts(value))
    stretches = (stretch for part in parts for stretch in _stretches(part))
    for stretch in _without_repeats(stretches):
        yield from _without_repeats(_spellings(stretch))


def _without_repeats(texts: Iterable[str]) -> Iterator[str]:
    seen = set()
    for text in texts:
        if text not in seen:
            seen.add(text)
            yield text


def _stretches(part: str) -> Iterable[str]:
    """Return what is spelled out of a part, which is usually all of it."""
    if len(part) > _LONGEST_UNCUT:
        return _overlapping_stretches(part)
    return [part] if len(part) >= SHORTEST else []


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


def _parts(value: str) -> Iterator[str]:
    """Yield what scripts print of a value: all of it, its accounts, and their fields."""
    lines = value.splitlines()
    yield from (value, value.strip(), *(line.strip() for line in lines))

    accounts = {*lines, *value.split("&")}
    for line in lines:
        accounts.update(line.split("&"))
    domains = set(re.findall(_DOMAIN, value))
    for account in accounts:
        for piece in {field.strip() for field in (account, *_fields(account))}:
            if piece not in domains and not _is_ordinary(piece):
                yield piece
            yield from _named_value(piece)

    for pair in re.split(r"[;&\s]+", value):
        if "=" in pair:
            yield from _named_value(pair)
    yield from _url_credentials(value)


def _fields(account: str) -> set[str]:
    """Split an account at each separator alone, since a field may hold the others, and at all."""
    fields = set(re.split(f"[{_FIELD_SEPARATORS}]", account))
    for separator in _FIELD_SEPARATORS:
        fields.update(account.split(separator))
    return fields


def _is_ordinary(piece: str) -> bool:
    """Tell whether a piece of a value is a common word, or a setting such as `debug=true`."""
    return re.fullmatch(f"{_ORDINARY_WORD}|{_SHORT_SETTING}", piece, re.IGNORECASE) is not None


def _named_value(pair: str) -> list[str]:
    """Return a `key=value` pair and its value, if that is long."""
    _, _, named = pair.partition("=")
    is_telling = len(named) >= _SHORTEST_NAMED_VALUE and not _is_ordinary(named)
    return [pair, named] if is_telling else []


def _url_credentials(value: str) -> set[str]:
    """Return the password of each URL in a value, or the token that stands for its user."""
    found: set[str] = set()
    for credentials in re.findall(_URL_USER, value):
        user, _, password = credentials.partition(":")
        secret = password or user
        found.update((secret, unquote(secret)))
    return found


def _spellings(text: str) -> Iterator[str]:
    """Yield a text as it is, and as it stands in URLs and between each language's quotes."""
    yield text
    if not re.fullmatch(_NEVER_ESCAPED, text):
        for spell in (_in_urls, _in_shells, _in_python, _in_javascript):
            yield from spell(text)


def _in_urls(text: str) -> Iterator[str]:
    encoded = quote(text, safe="")
    as_uri_component = encoded
    for character in "!'()*":  # JavaScript's encodeURIComponent leaves these.
        as_uri_component = as_uri_component.replace(quote(character), character)
    yield from (encoded, as_uri_component, encoded.replace("%2F", "/"), encoded.replace("%20", "+"))


def _in_shells(text: str) -> Iterator[str]:
    """Yield the spellings of `set -x`, `printf %q` and `declare -p`."""
    yield text.replace("'", r"'\''")
    yield text.replace("'", "'\"'\"'")
    yield re.sub(f"(?={_SPECIAL_TO_BASH})", r"\\", text)
    yield re.sub(r'(?=["$`\\])', r"\\", text)
    yield text.translate(_BASH_ESCAPES)
    # Outside a UTF-8 locale, Bash escapes each byte.
    yield text.encode().decode("latin-1").translate(_BASH_BYTE_ESCAPES)


def _in_python(text: str) -> Iterator[str]:
    """Yield the spellings of `repr` and `ascii`, for a string and for its bytes."""
    # A double quote nearby makes Python escape single ones.
    for before in ("", '"'):
        string = before + text
        for literal in (repr(string), ascii(string), repr(string.encode()).removeprefix("b")):
            yield _unquoted(literal).removeprefix(before)


def _in_javascript(text: str) -> Iterator[str]:
    """Yield the spellings of JSON, and of Node's `console.log` for a string in an object."""
    yield _unquoted(json.dumps(text, ensure_ascii=True))
    yield _unquoted(json.dumps(text, ensure_ascii=False))
    inspected = text.translate(_NODE_ESCAPES)
    yield inspected
    yield inspected.replace("'", r"\'")


def _unquoted(literal: str) -> str:
    return literal[1:-1]
