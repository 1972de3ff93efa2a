"""Finds the commands in a shell line, and how they are joined. Nothing is expanded or run."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

MAX_DEPTH = 20
_BETWEEN_WORDS = re.compile(
    r"""
      (?P<ignored> [ \t]+ | \#.* )
    | (?P<redirection> [0-9]* (?: <[>&]? | >[>&|]? ) | &>>? )
    | (?P<operator> && | \|\| | [;&|()\n] )
    """,
    re.VERBOSE,
)
_PLAIN_PIECE = re.compile(r"""[^ \t\n;&|()<>'"`\\$]+ | '[^']*' | \\.? | \$(?![({])""", re.VERBOSE)
_NESTED_PIECE = re.compile(r"""[^(){}'"`\\$]+ | \\. | \$[({] | .""", re.VERBOSE | re.DOTALL)
_CLOSER_OF = {'"': '"', "'": "'", "`": "`", "$(": ")", "${": "}", "(": ")"}
_OPENERS_INSIDE = {'"': ("`", "$(", "${"), "'": (), "`": (), "}": ('"', "$(", "${")}
"""What nests, by the closer that is awaited. Inside parentheses, everything does."""
_ENDS_OF_BODY = frozenset(("then", "elif", "else", "fi", "do", "done", "}", ")", ""))


class _Unreadable(Exception):
    """The line is no valid shell, or uses a form such as `case` that is not followed here."""


class Word(NamedTuple):
    """A word or an operator as it is typed, and its place in the line."""

    text: str
    start: int

    @property
    def end(self) -> int:
        """Return the place just after it."""
        return self.start + len(self.text)


class Command(NamedTuple):
    """A program with its arguments, or a compound such as `if … fi` or `{ … }`."""

    words: list[Word]
    """Without redirections. A compound has only its keywords here."""
    bodies: list["Script"]
    """What stands between each two keywords of a compound."""
    end: int
    """The place after its last word or redirection."""


class Pipeline(NamedTuple):
    """Commands that are joined by `|`."""

    commands: list[Command]
    start: int
    operator: Word
    """What follows it: `&&`, `||`, `;`, `&`, a line break, or an empty text."""

    @property
    def end(self) -> int:
        """Return the place just after its last command."""
        return self.commands[-1].end


Chain = list[Pipeline]
"""Pipelines that are joined by `&&` and `||`."""
Script = list[Chain]


@lru_cache(maxsize=2)
def parse(line: str, offset: int = 0) -> Script:
    """Return a line's commands, or none if it cannot be read. Places count from `offset`."""
    try:
        return _Parser(line, offset).whole_line()
    except _Unreadable:
        return []


def comment_start(line: str) -> int:
    """Return the place of a line's comment, or the line's length if none is known."""
    try:
        comments = (word for kind, word in _tokens(line, 0) if kind == "ignored")
        return next((word.start for word in comments if word.text[0] == "#"), len(line))
    except _Unreadable:
        return len(line)


def _tokens(line: str, offset: int) -> Iterator[tuple[str, Word]]:
    """Yield the kind and the text of each part of a line."""
    position = 0
    while position < len(line):
        match = _BETWEEN_WORDS.match(line, position)
        end = match.end() if match else _end_of_word(line, position)
        kind = match.lastgroup if match and match.lastgroup else "word"
        yield kind, Word(line[position:end], offset + position)
        position = end


def _end_of_word(line: str, position: int) -> int:
    while position < len(line) and line[position] not in " \t\n;&|()<>":
        plain = _PLAIN_PIECE.match(line, position)
        position = plain.end() if plain else _end_of_nested(line, position)
    return position


def _end_of_nested(line: str, position: int) -> int:
    """Return the place after the quotes or the substitution that start at a position."""
    awaited: list[str] = []
    for piece in _NESTED_PIECE.finditer(line, position):
        if awaited and piece[0] == awaited[-1]:
            awaited.pop()
        elif piece[0] in _OPENERS_INSIDE.get(awaited[-1] if awaited else "", _CLOSER_OF):
            awaited.append(_CLOSER_OF[piece[0]])
        if not awaited:
            return piece.end()
    raise _Unreadable


class _Parser:
    """Reads the tokens of one line, from left to right."""

    def __init__(self, line: str, offset: int) -> None:
        self._tokens = (token for token in _tokens(line, offset) if token[0] != "ignored")
        self._end_of_line = ("operator", Word("", offset + len(line)))
        self._kind, self._next = next(self._tokens, self._end_of_line)
        self._end_of_taken = offset

    def whole_line(self) -> Script:
        """Read every token."""
        script = self._script(depth=0)
        if self._next.text:
            raise _Unreadable
        return script

    def _take(self) -> Word:
        taken = self._next
        self._end_of_taken = taken.end
        self._kind, self._next = next(self._tokens, self._end_of_line)
        return taken

    def _script(self, depth: int) -> Script:
        """Read up to a keyword that ends a body."""
        if depth > MAX_DEPTH:
            raise _Unreadable
        script: Script = []
        while self._next.text not in _ENDS_OF_BODY:
            if self._next.text == "\n":
                self._take()
                continue
            chain = [self._pipeline(depth)]
            while chain[-1].operator.text in ("&&", "||"):
                chain.append(self._pipeline(depth))
            script.append(chain)
        return script

    def _pipeline(self, depth: int) -> Pipeline:
        start = self._next.start
        commands = [self._command(depth)]
        while self._next.text == "|":
            self._take()
            commands.append(self._command(depth))
        if self._next.text in _ENDS_OF_BODY:
            return Pipeline(commands, start, operator=Word("", self._end_of_taken))
        if self._next.text == "(":
            raise _Unreadable
        return Pipeline(commands, start, operator=self._take())

    def _command(self, depth: int) -> Command:
        first = self._next
        if first.text in ("{", "(", "if", "for", "while", "until"):
            return self._compound(depth)
        words = self._words()
        if self._next == first or first.text == "case":
            raise _Unreadable
        return Command(words, bodies=[], end=self._end_of_taken)

    def _compound(self, depth: int) -> Command:
        keywords = [self._take()]
        bodies = []
        closer = {"{": "}", "(": ")", "if": "fi"}.get(keywords[0].text, "done")
        while keywords[-1].text != closer:
            bodies.append(self._script(depth + 1))
            keywords.append(self._take())
            if not keywords[-1].text:
                raise _Unreadable
        while self._kind == "redirection":
            self._take_redirection()
        if self._kind == "word" and self._next.text not in _ENDS_OF_BODY:
            raise _Unreadable
        return Command(keywords, bodies, end=self._end_of_taken)

    def _words(self) -> list[Word]:
        """Read up to the next operator, and return the words that are no redirections."""
        words = self._bash_test()
        while self._kind != "operator":
            if self._kind == "redirection":
                self._take_redirection()
            else:
                words.append(self._take())
        return words

    def _bash_test(self) -> list[Word]:
        """Read up to the end of a `[[ … ]]`, in which operators are mere words."""
        words = [self._take()] if self._next.text in ("!", "[[") else []
        if self._next.text == "[[":
            words.append(self._take())
        if words and words[-1].text == "[[":
            while self._next.text not in ("]]", ""):
                words.append(self._take())
        return words

    def _take_redirection(self) -> None:
        self._take()
        if self._kind != "word":
            raise _Unreadable
        self._take()
