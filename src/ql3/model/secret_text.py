"""Finds what looks like a credential in a command, a URL or an `env` value, and hides it.

This goes by shapes and names, so it errs toward hiding, and cannot find a bare password.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

MARK = "***"
"""Stands where a secret was."""

_SECRET_WORD = (
    r"PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH(?!OR(?!IZ))|COOKIE|SIGNATURE|WEBHOOK"
    r"|(?<![a-z])(?:PW|SIG|PAT|CK|SESSION(?:ID)?)(?![a-z])"
)
_NAME = rf"(?<![\w.-]) (?=[\w.-]{{0,80}}?(?:{_SECRET_WORD})) [\w.-]{{1,100}}+"

# A value that starts with $ or ` comes from elsewhere, and one that starts with / is a path.
_PATH_START = r"(?:[~.]/|(?-i:/(?:[a-z]+|Users)/))"
_NO_REFERENCE = rf"(?! \$[\w{{(] | ` | {_PATH_START} )"
# A mark never covers what a shell would run, or code could be slipped past a reviewer.
_NO_CODE = r"(?! \$\( | ` )"
_SCHEME = r"(?>(?:(?:Bearer|Basic|token)[ ]+)?)"
_WORD = rf"""
    (?: ' (?P<single> [^']+ )
      | \\?" {_NO_REFERENCE} (?P<double> (?:{_NO_CODE} [^"\\]|\\[^"]|\\"(?![\s,}}]))+ )
      | {_NO_REFERENCE} (?P<bare> (?:\\.|{_NO_CODE} [^\s'"&;|<>)\\])+ )
    )
"""
_GAP = r"(?:[ \t]|\\\n)+"

# The secret is the last group that matches.
_SHAPES = (
    # TOKEN=s3, --db-password=s3, ?key=s3
    rf"{_NAME} = {_WORD}",
    # docker run -e "TOKEN=s 3"
    rf"""\s(?:-e|--env) [ =] ['"] {_NAME} = {_NO_REFERENCE} ((?:{_NO_CODE} [^'"\n])+)""",
    # ${TOKEN:-s3}, TOKEN=${T:-s3}
    rf"""(?: \$\{{ {_NAME} | {_NAME} ="? \$\{{ \w+ ) :?[-=] ([^}}$`\n]+)""",
    # --token s3, -password s3
    rf"(?=-) {_NAME} (?<!-stdin) (?<!-file) {_GAP} (?![-<>]) {_WORD}",
    # "password": "s3", password = 's3'
    rf"""{_NAME} (?: \\?['"] [ ]* : | [ ]+ = ) [ ]* {_WORD}""",
    # Authorization: Basic s3, X-Api-Key: s3, Cookie: a=1; b=2
    rf"""(?<=['"]) {_NAME} : (?!//) [ ]*+ {_SCHEME} {_NO_REFERENCE} ((?:{_NO_CODE} [^'"\n])+)""",
    rf"{_NAME} : [ ]++ {_SCHEME} {_WORD}",
    rf"\bBearer [ ]+ {_WORD}",
    # https://me:s3@example.org, and a token in the place of the user
    r"""://[^\s/:@'"]* : (?!\$[\w{(]) ([^\s'"`]{1,512}) @""",
    r":// ([\w.%+-]{16,}) @",
    # curl -u me:s3; but not the ids in 1000:1000
    r"""\s(?:-u|--user|--proxy-user) [ =]* (?!['"]?\d+:\d+\b)
        (?: '[^':]*: ([^']+) | "[^":]*: (?!\$) ([^"`]+) | [\w.%+@$-]*: (?!\$|//) ([^\s;&|`]+) )""",
    r"""\s(?:-b|--cookie) [ ]+ ['"] ([\w-]+=[^'"$`]+)""",
    # mysqldump -ps3, redis-cli -a s3, sshpass -p s3, docker login -p s3; but -P gives a port
    rf"(?:mysql|mariadb) [^|;&]{{0,200}}? \s (?-i:-p) {_WORD}",
    rf"redis-cli [^|;&]{{0,200}}? \s (?-i:-a) [ ]+ {_WORD}",
    rf"(?:sshpass|\blogin|\bmongo) [^|;&]{{0,200}}? (?<=\s) (?-i:-p) [ ]* {_WORD}",
    r"(?:smbclient|lftp) [^|;&]{0,200}? \s -u [ ]* [\w.@\\/-]+ [%,] (?!\$) ([^\s;&|`]+)",
    # The addresses that are secrets as a whole: webhooks, pings and Apprise's URLs
    r"""(?: hooks\.slack\.com | hc-ping\.com | api\.day\.app | ntfy\.sh | ftqq\.com
          | /(?:web)?hooks?(?:b2)? | /api/push ) / (?!\$) ([^\s'"?;&|`$)]{6,})""",
    r"""\b(?:tgram|slack|discord|pover|barks?|gotifys?|ntfys?):// (?!\$) ([^\s'";|`$)]+)""",
    # Tokens that say what they are
    r"(?<!\d) (\d{6,12}:[\w-]{30,})",
    r"""\b(?-i: ( (?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_(?:live|test)_|sk-|AKIA|AIza|eyJ)
        [\w.-]{16,} ) )""",
    r"-----BEGIN[ A-Z]*PRIVATE[ ]KEY----- ([\s\S]+?) (?:-----END|\Z)",
)
_URL_TAIL = r"""://[^\s/'"]+ ([^\s'"]+)"""
_LONG_WORD = r"[A-Za-z0-9_+=-]{20,}"
_LOOKS_RANDOM = r"(?:[A-Za-z]+\d+){4}|(?:[a-z]+[A-Z]+){5}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-|\d{16}"
_NO_SECRET = rf"(?i)true|false|yes|no|on|off|none|\d{{1,3}}|{_PATH_START}[\w./-]*"
_PLAIN_WORD = r"[\w@%+=:,./-]*"
_JOINED_NAME = r"--?[\w.-]+=|-p(?=.)"
_FLAGS = re.IGNORECASE | re.VERBOSE

_Span = tuple[int, int]


class Hidden(NamedTuple):
    """A text that may be shown, and what was taken out of it."""

    shown: str
    secrets: list[str]


def hide(text: str, *, name: str = "", known: Collection[str] = ()) -> Hidden:
    """Replace the credentials in a text with `MARK`.

    `name` is that of the environment variable or the parameter whose value the text is.
    The `known` secrets are hidden wherever they stand.
    """
    if text and re.search(_SECRET_WORD, name, _FLAGS) and not re.fullmatch(_NO_SECRET, text):
        return Hidden(MARK, [text])
    spans = [*_shaped(text), *_random_in_urls(text), *_occurrences(text, known)]
    if name:
        spans += _random_words(text, 0, len(text))
    return _cut_out(text, spans)


def hide_in_arguments(arguments: list[str], *, known: Collection[str] = ()) -> list[Hidden]:
    """Hide the credentials in an argument list, where a flag and its value are two items."""
    # Quotes show where a value ends, even one that is joined to its name.
    quoted = [_quoted_value(argument) for argument in arguments]
    line = " ".join(quoted)
    in_line = list(_shaped(line))
    hidden = []
    offset = 0
    for argument, word in zip(arguments, quoted, strict=True):
        spans = [*_shaped(argument), *_random_in_urls(argument), *_occurrences(argument, known)]
        head = re.match(_JOINED_NAME, argument)
        value_start = head.end() if head else 0
        for start, end in in_line:
            if offset <= start < offset + len(word):
                shift = offset + (1 if word != argument and start > offset + value_start else 0)
                spans.append((start - shift, min(end - shift, len(argument))))
        hidden.append(_cut_out(argument, spans))
        offset += len(word) + 1
    return hidden


def _quoted_value(argument: str) -> str:
    """Return an argument with single quotes around its value, if a shell would need them."""
    if re.fullmatch(_PLAIN_WORD, argument):
        return argument
    head = re.match(_JOINED_NAME, argument)
    name = head[0] if head else ""
    value = argument.removeprefix(name).replace("'", "_")
    return f"{name}'{value}'"


def _shaped(text: str) -> Iterator[_Span]:
    for shape in _SHAPES:
        for match in re.finditer(shape, text, _FLAGS):
            assert match.lastindex
            if not re.fullmatch(_NO_SECRET, match[match.lastindex]):
                yield match.span(match.lastindex)


def _random_in_urls(text: str) -> Iterator[_Span]:
    for url in re.finditer(_URL_TAIL, text, _FLAGS):
        yield from _random_words(text, *url.span(1))


def _random_words(text: str, start: int, end: int) -> Iterator[_Span]:
    for word in re.compile(_LONG_WORD).finditer(text, start, end):
        if re.search(_LOOKS_RANDOM, word[0][:256]):
            yield word.span()


def _occurrences(text: str, known: Collection[str]) -> Iterator[_Span]:
    for secret in known:
        start = text.find(secret)
        while start >= 0:
            yield start, start + len(secret)
            start = text.find(secret, start + len(secret))


def _cut_out(text: str, spans: list[_Span]) -> Hidden:
    """Put one mark for each stretch that the spans cover."""
    stretches: list[_Span] = []
    for start, end in sorted(spans):
        if stretches and start <= stretches[-1][1]:
            start, earlier_end = stretches.pop()
            end = max(end, earlier_end)
        stretches.append((start, end))

    shown = []
    position = 0
    for start, end in stretches:
        shown += [text[position:start], MARK]
        position = end
    shown.append(text[position:])
    return Hidden("".join(shown), [text[start:end] for start, end in stretches])
