"""The programs and folders that a command's text names.

A shell line is read only as far as its meaning is plain, so that nothing false is said of it.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

from ql3.model.tasks.commands import ENV_PROGRAM, Argv, Shell

# A group with a possessive repeat must be atomic, or Python before 3.11.5 matches too much.
_TOKEN = re.compile(
    r"""
      (?P<ignored> [ \t]+ | \\\n | \#.* )
    | (?P<redirection> [0-9]* (?: <<<? | <[>&]? | >[>&|]? ) | &>>? )
    | (?P<separator> && | \|\| | [;&|()\n] )
    | (?P<word> (?> [^ \t\n;&|()<>'"\\] | \\[\s\S] | '[^']*' | "(?>[^"\\]|\\[\s\S])*+" )++ )
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
_EXPANDED = re.compile(r"[$`*?\[\]{}~\\]")
_CHANGES_LOOKUP = re.compile(r"PATH|BASH_ENV")
_HERE_DOCUMENT = "<<"

_BEFORE_PROGRAM = frozenset(("!", "exec", "time"))
_KEYWORDS_BEFORE_PROGRAM = frozenset(("{", "if", "then", "elif", "else", "while", "until", "do"))
_PLAIN_BUILTINS = frozenset(
    (":", "echo", "export", "false", "kill", "printf", "pwd", "read", "readonly", "set", "shift",
     "shopt", "times", "trap", "true", "ulimit", "umask", "unset", "wait")
)  # fmt: skip
_OTHER_SHELL_WORDS = _KEYWORDS_BEFORE_PROGRAM.union(
    (".", "alias", "bg", "bind", "break", "builtin", "caller", "case", "chdir", "command",
     "compgen", "complete", "compopt", "continue", "coproc", "declare", "dirs", "disown", "enable",
     "eval", "exit", "fc", "fg", "for", "function", "getopts", "hash", "help", "history", "jobs",
     "let", "local", "logout", "mapfile", "popd", "pushd", "readarray", "return", "select",
     "source", "suspend", "test", "type", "typeset", "unalias", "which")
)  # fmt: skip
"""After one of these, a program may be optional, or be found in another way."""


class Lookups(NamedTuple):
    """What a command is sure to look for. A path is relative to the folder that it starts in."""

    programs: list[str]
    """Names to find on the PATH, and paths, which hold a slash."""
    folders: list[str]


class _SimpleCommand(NamedTuple):
    """A program and its arguments, between two separators."""

    words: list[str]
    """As typed, with any quotes, and without redirections."""
    separator: str
    """What ends it. The last one may have none."""


def named_programs(line: str) -> list[str]:
    """Return the words of a shell line that stand where a program does, builtins included."""
    found: list[str] = []
    for command in _simple_commands(line):
        words = [
            word for word in _from_program(command.words) if word not in _KEYWORDS_BEFORE_PROGRAM
        ]
        found += map(_unquoted, _from_program(words)[:1])
    return found


def lookups_of(program: Argv | Shell) -> Lookups:
    """Return the programs and folders without which a command cannot do what it says."""
    if isinstance(program, Shell):
        return _lookups_of_line(program.command)
    name = program.file
    if name == ENV_PROGRAM and program.args:
        first = program.args[0]
        if not first.startswith("-") and "=" not in first:
            name = first
    return Lookups(programs=[name], folders=[])


def _lookups_of_line(line: str) -> Lookups:
    lookups = Lookups(programs=[], folders=[])
    folder = "."
    files_are_as_now = True  # Until a program has run, which may make the next one.
    for command in _simple_commands(line):
        if not _is_plain(command):
            break
        words = [_unquoted(word) for word in _from_program(command.words)]
        match words:
            case []:
                continue
            case [name, *_] if name in _PLAIN_BUILTINS:
                files_are_as_now &= name not in ("echo", "printf")
            case ["cd", target] if _is_literal(target) and command.separator in ("&&", ";", "\n"):
                folder = posixpath.join(folder, target)
                if files_are_as_now:
                    lookups.folders.append(folder)
            case ["cd", *_]:
                files_are_as_now = False
            case [name, *_] if name in _OTHER_SHELL_WORDS or not _is_literal(name):
                break
            case [name, *_]:
                if "/" not in name:
                    lookups.programs.append(name)
                elif files_are_as_now:
                    lookups.programs.append(posixpath.join(folder, name))
                files_are_as_now = False
        if command.separator == "||":
            break
    return lookups


def _is_plain(command: _SimpleCommand) -> bool:
    """Return whether a command holds no other, and leaves the search for programs as it is."""
    if command.separator in ("(", ")"):
        return False
    if any("`" in word or "$(" in word or "$'" in word for word in command.words):
        return False
    # `${name:-a; b}` is one word to a shell.
    if any(word.count("${") > word.count("}") for word in command.words):
        return False
    from_program = _from_program(command.words)
    is_builtin = not from_program or from_program[0] in _PLAIN_BUILTINS
    settings = command.words if is_builtin else command.words[: -len(from_program)]
    return not any(map(_CHANGES_LOOKUP.search, settings))


def _is_literal(word: str) -> bool:
    return bool(word) and not word.startswith("-") and not _EXPANDED.search(word)


def _from_program(words: list[str]) -> list[str]:
    """Return a command's words without the assignments and the like that precede its program."""
    return list(dropwhile(lambda word: word in _BEFORE_PROGRAM or _ASSIGNMENT.match(word), words))


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda match: match[1] or match[2] or "", word)


def _simple_commands(line: str) -> Iterator[_SimpleCommand]:
    """Yield a line's commands, up to a here-document or an open quote.

    shlex would not do, since it cannot tell a quoted `;` from a separator.
    """
    words: list[str] = []
    is_redirected = False
    position = 0
    while (token := _TOKEN.match(line, position)) and not token[0].endswith(_HERE_DOCUMENT):
        position = token.end()
        if token.lastgroup == "separator":
            yield _SimpleCommand(words=words, separator=token[0])
            words = []
        elif token.lastgroup == "word" and not is_redirected:
            words.append(token[0])
        if token.lastgroup != "ignored":
            is_redirected = token.lastgroup == "redirection"
    yield _SimpleCommand(words=words, separator="")
