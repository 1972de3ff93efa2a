"""Reads what a shell script assigns and exports, without running it.

A value counts only if it is certain: assigned by a statement of its own, outside any condition,
loop or function, from quoted or bare text and `$NAME`.
"""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# A group with a possessive repeat must be atomic, or Python before 3.11.5 matches too much.
_TOKEN = re.compile(
    r"""
    (?P<blank>[ \t]+ | \\\n | \#[^\n]*)
    | (?P<end>[;\n])
    | <<-?[ \t]*['"\\]?(?P<delimiter>\w+)['"]?
    | (?P<operator><<< | && | \|\| | [&|<>()])
    | (?P<word>(?>
        \$'(?>[^'\\]|\\.)*+' | '[^']*+' | `[^`]*+` | \$\{[^}]*+\} | \$\([^()]*+\)
        | "(?>\$\([^()]*+\)|[^"\\]|\\.)*+" | \\. | [^ \t\n;&|<>()'"`\\]
    )++)
    | (?P<unclosed>.+)
    """,
    re.VERBOSE | re.DOTALL,
)
_REFERENCE = rf"\$(?P<name>{_NAME}) | \$\{{(?P<braced>{_NAME})\}} | (?P<code>`|\$[\w({{\[@*\#?$!-])"
_BARE_PART = re.compile(
    rf"""
    '(?P<single>[^']*)' | "(?P<double>(?>[^"\\]|\\.)*+)" | \\(?P<escaped>.)
    | \$'(?P<ansi>(?>[^'\\]|\\[nrt'"\\])*+)'
    | {_REFERENCE} | (?P<special>\$['"] | (?:^|(?<=:))~)
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED_PART = re.compile(rf"""\\(?P<escaped>[$`"\\\n]) | {_REFERENCE}""", re.VERBOSE)
_ANSI_ESCAPE = re.compile(r"\\(.)")
_CONTROL_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
_ASSIGNMENT = re.compile(rf"(?P<name>{_NAME})(?:(?P<sign>\+?=)(?P<value>.*))?", re.DOTALL)

_OPENING = {"if", "case", "for", "select", "while", "until", "{"}
_CLOSING = {"fi", "esac", "done", "}"}
_LEADING = {"if", "elif", "then", "else", "while", "until", "do", "{", "!"}
"""The keywords that a command may follow."""
_OPAQUE = {".", "source", "eval"}
_EXPORT_ALL = re.compile(r"-[b-z]*a[a-z]*|allexport")
_MAX_EXPANDED_LENGTH = 4 << 20
"""All values together. A few lines that double a value would otherwise fill the memory."""


class Assignments(Struct):
    """What a script leaves behind."""

    values: dict[str, str] = {}
    exported: set[str] = set()
    unread: dict[str, int] = {}
    """For each name whose value only a shell could tell, the line that sets it."""
    opaque_lines: list[int] = []
    """The lines that may set any name, such as one that reads another file."""


class _Command(NamedTuple):
    """A simple command."""

    line: int
    words: list[str]
    certain: bool
    """Whether it runs exactly once, in the script's own shell."""


class _NeedsShell(Exception):
    """A value cannot be known without running the script."""


def read(script: str, environment: Mapping[str, str]) -> Assignments:
    """Return what a script sets, when it starts with `environment`."""
    reader = _Reader(environment)
    for command in _commands(script):
        reader.follow(command)
    return reader.found


@lru_cache(maxsize=4)
def _commands(script: str) -> list[_Command]:
    """Split a script into its simple commands. Each job of a Project asks for the same."""
    commands = []
    blocks = 0
    parentheses = 0
    previous = "\n"
    for line, words, following in _split(script.replace("\r\n", "\n")):
        if words and words[0] == "function":
            words = words[2:]
        while words and words[0] in _OPENING | _CLOSING | _LEADING:
            keyword = words.pop(0)
            if keyword in _OPENING:
                blocks += 1
            elif keyword in _CLOSING:
                blocks = max(0, blocks - 1)
        stands_alone = previous in ";\n" and following in ";\n"
        if words:
            certain = stands_alone and not blocks and not parentheses
            commands.append(_Command(line=line, words=words, certain=certain))
        if following == "(":
            parentheses += 1
        elif following == ")":
            parentheses = max(0, parentheses - 1)  # A pattern of `case` has no opening one.
        if words or following != "\n" or previous not in ("&&", "||", "|"):
            previous = following
    return commands


def _split(script: str) -> Iterator[tuple[int, list[str], str]]:
    """Yield each run of words, with its first line and the separator or operator that ends it."""
    words: list[str] = []
    delimiters = []
    position = 0
    line = 1
    first_line = 1
    while token := _TOKEN.match(script, position):
        end = token.end()
        if not words:
            first_line = line
        if token["word"]:
            words.append(token["word"])
        elif token["delimiter"]:
            delimiters.append(token["delimiter"])
        elif token["unclosed"]:
            words = ["eval"]  # Nothing is known of what follows an open quote.
        elif not token["blank"]:
            yield first_line, words, token[0]
            words = []
            while token[0] == "\n" and delimiters:
                end = _end_of_here_document(script, end, delimiters.pop(0))
        line += script.count("\n", position, end)
        position = end
    yield first_line, words, "\n"


def _end_of_here_document(script: str, start: int, delimiter: str) -> int:
    last_line = re.compile(rf"^\t*{delimiter}$", re.MULTILINE).search(script, start)
    return last_line.end() if last_line else len(script)


def _unescape(escape: re.Match[str]) -> str:
    return _CONTROL_CHARACTERS.get(escape[1], escape[1])


class _Reader:
    """Follows a script's commands in order."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.found = Assignments()
        self._known = ChainMap(self.found.values, dict(environment))
        self._expanded_length = 0

    def follow(self, command: _Command) -> None:
        """Note what one command does to the variables."""
        match command.words:
            case [program, *_] if program in _OPAQUE:
                self.found.opaque_lines.append(command.line)
            case ["set", *options] if any(map(_EXPORT_ALL.fullmatch, options)):
                self.found.opaque_lines.append(command.line)
            case ["export", "-n", *names]:
                self.found.exported.difference_update(names)
            case ["export", *words] | ["declare" | "typeset", "-x", *words]:
                self._assign(command, words, export=True)
            case ["readonly" | "declare" | "typeset", *words]:
                self._assign(command, words, export=False)
            case ["unset", *names]:
                for name in names:
                    self._forget(name, unread_line=None if command.certain else command.line)
            case words if all("=" in word and _ASSIGNMENT.fullmatch(word) for word in words):
                self._assign(command, words, export=False)

    def _assign(self, command: _Command, words: list[str], *, export: bool) -> None:
        for word in words:
            assignment = _ASSIGNMENT.fullmatch(word)
            if assignment is None:
                if export:  # As in `export "$name=1"`.
                    self.found.opaque_lines.append(command.line)
                continue
            name = assignment["name"]
            if export:
                self.found.exported.add(name)
            if not assignment["sign"]:
                continue
            try:
                self.found.values[name] = self._value(command, assignment)
                self.found.unread.pop(name, None)
            except _NeedsShell:
                self._forget(name, unread_line=command.line)

    def _forget(self, name: str, *, unread_line: int | None) -> None:
        self.found.values.pop(name, None)
        self.found.unread.pop(name, None)
        if unread_line:
            self.found.unread[name] = unread_line

    def _value(self, command: _Command, assignment: re.Match[str]) -> str:
        value = _BARE_PART.sub(self._expand, assignment["value"])
        if not command.certain or "\0" in value:
            raise _NeedsShell
        if assignment["sign"] == "+=":
            return self._look_up(assignment["name"]) + value
        return value

    def _expand(self, part: re.Match[str]) -> str:
        """Return what a quotation, an escape or a reference stands for."""
        text = part[part.lastgroup or 0]
        match part.lastgroup:
            case "single":
                return text
            case "double":
                return _QUOTED_PART.sub(self._expand, text)
            case "ansi":
                return _ANSI_ESCAPE.sub(_unescape, text)
            case "escaped":
                return text.removesuffix("\n")
            case "name" | "braced":
                return self._look_up(text)
        raise _NeedsShell

    def _look_up(self, name: str) -> str:
        """Return a variable's value. One that we do not know may be the shell's, like RANDOM."""
        if name in self.found.unread or name not in self._known:
            raise _NeedsShell
        self._expanded_length += len(self._known[name])
        if self._expanded_length > _MAX_EXPANDED_LENGTH:
            raise _NeedsShell
        return self._known[name]
