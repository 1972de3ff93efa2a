"""Knows what the usual programs of a crontab are for: to test, to prepare, or to start another."""

import posixpath
import re
from typing import NamedTuple

from ql3.importers.crontab import shell
from ql3.importers.crontab.shell import Command, Pipeline, Script, Word

POSIX_SHELL = re.compile(r"(ba|da|a|k|z)?sh")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")

_TESTS = frozenset(
    ("test", "[", "[[", "which", "type", "hash", "pgrep", "pidof", "mountpoint", "findmnt",
     "on_ac_power")
)  # fmt: skip
_FEEDS_A_TEST = _TESTS.union(("ps", "date", "cal", "mount", "df", "echo", "grep", "awk", "wc"))
_PREPARATIONS = frozenset(
    ("", "cd", "sleep", "export", "set", "unset", "umask", "ulimit", ".", "source", "true", ":")
)


class _Wrapper(NamedTuple):
    """How to find the command that a program starts, and whose exit code it passes on."""

    options_with_value: str = ""
    """Separated by spaces."""
    operands: int = 0
    """How many words stand between its options and the command."""


_WRAPPERS = {
    "chronic": _Wrapper(),
    "chrt": _Wrapper(operands=1),
    "command": _Wrapper(),
    "cronic": _Wrapper(),
    "doas": _Wrapper("-u"),
    "env": _Wrapper("-u -C"),
    "exec": _Wrapper(),
    "flock": _Wrapper("-w --wait --timeout -E --conflict-exit-code", operands=1),
    "ionice": _Wrapper("-c -n --class --classdata"),
    "lockf": _Wrapper("-t", operands=1),
    "nice": _Wrapper("-n"),
    "nocache": _Wrapper(),
    "nohup": _Wrapper(),
    "run-one": _Wrapper(),
    "runuser": _Wrapper("-u -g -s"),
    "setlock": _Wrapper(operands=1),
    "sshpass": _Wrapper("-p -f"),
    "stdbuf": _Wrapper("-i -o -e"),
    "sudo": _Wrapper("-u -g --user --group"),
    "systemd-cat": _Wrapper("-t -p"),
    "taskset": _Wrapper(operands=1),
    "time": _Wrapper("-f -o"),
    "timeout": _Wrapper("-s -k --signal --kill-after", operands=1),
}


class Invocation(NamedTuple):
    """One program of a command, with the words that are meant for it."""

    name: str
    """Without its folder. It is empty for a command that only assigns or redirects."""
    word: Word
    arguments: list[Word]

    @property
    def texts(self) -> list[str]:
        """Return its arguments as they are typed."""
        return [argument.text for argument in self.arguments]


def invocations(command: Command) -> list[Invocation]:
    """Return a simple command's programs: wrappers such as `nice`, then what they start."""
    found: list[Invocation] = []
    words = command.words
    position = 0
    while position < len(words):
        word = words[position]
        position += 1
        if word.text == "!" or _ASSIGNMENT.match(word.text):
            continue
        name = posixpath.basename(word.text.strip("\"'"))
        end = _end_of_own_arguments(name, words, position)
        found.append(Invocation(name, word, words[position:end]))
        position = end
    return found or [Invocation("", Word("", command.end), [])]


def inner_script(program: Invocation) -> Script:
    """Return the commands of `sh -c '…'` and the like, if the quotes change nothing in them."""
    if not (POSIX_SHELL.fullmatch(program.name) or program.name in ("su", "runuser", "flock")):
        return []
    for option, line in zip(program.arguments, program.arguments[1:], strict=False):
        if re.fullmatch(r"-[a-z]*c|--command", option.text):
            is_quoted = re.fullmatch(r"""'[^']*'|"[^"\\`]*\"""", line.text)
            return shell.parse(line.text[1:-1], line.start + 1) if is_quoted else []
    return []


def is_test(pipeline: Pipeline) -> bool:
    """Return whether a pipeline only looks at the machine, and answers with its exit code."""
    *feeders, last = pipeline.commands
    if last.bodies:
        is_group = last.words[0].text in ("{", "(") and not feeders
        return is_group and all(is_test(each) for chain in last.bodies[0] for each in chain)
    if any(each.bodies or invocations(each)[-1].name not in _FEEDS_A_TEST for each in feeders):
        return False
    program = invocations(last)[-1]
    match program.name:
        case "command":
            return True
        case "grep" | "egrep" | "fgrep":  # One that reads a file aloud may be the work.
            is_quiet = any(re.fullmatch(r"-[A-Za-z]*q\w*|--quiet", x) for x in program.texts)
            return is_quiet or bool(feeders)
        case "systemctl":
            return "is-active" in program.texts or "is-enabled" in program.texts
        case "flock":  # `flock -n 9` locks a descriptor.
            return gives_up_on_lock(program) and program.texts[-1].isdigit()
    return program.name in _TESTS


def is_preparation(pipeline: Pipeline) -> bool:
    """Return whether a pipeline does none of a job's work, as `cd` and `sleep` do not."""
    command, *others = pipeline.commands
    if others or command.bodies:
        return False
    program = invocations(command)[-1]
    if program.name.startswith(("perl", "python")):  # Random delays are written in these.
        return any(re.match(r"""['"](import [\w, ]+; *time\.)?sleep\b""", x) for x in program.texts)
    return program.name in _PREPARATIONS


def gives_up_on_lock(program: Invocation) -> bool:
    """Return whether this is a `flock` that exits with 1 if another process has the lock."""
    if program.name != "flock":
        return False
    options = " ".join(text for text in program.texts if text.startswith("-"))
    has_own_code = re.search(r"(?<!\S)(-[a-z]*E|--conflict)", options)
    gives_up = re.search(r"(?<!\S)(-[a-z]*[nw]|--(nb|nonblock|wait|timeout))", options)
    return bool(gives_up and not has_own_code)


def _end_of_own_arguments(name: str, words: list[Word], position: int) -> int:
    """Return where the command that a wrapper starts begins. Other programs take all words."""
    wrapper = _WRAPPERS.get(name)
    if wrapper is None:
        return len(words)
    while position < len(words) and (option := words[position].text).startswith("-"):
        if name == "command" and option in ("-v", "-V"):
            return len(words)
        position += 2 if _takes_value(option, wrapper) else 1
    position += wrapper.operands
    # `flock FILE -c LINE` and `runuser USER -c LINE` hand a line to a shell.
    following = [word.text for word in words[position : position + 2]]
    if name in ("flock", "runuser") and {"-c", "--command"}.intersection(following):
        return len(words) if name == "runuser" or following[0][0] == "-" else position
    return position


def _takes_value(option: str, wrapper: _Wrapper) -> bool:
    """Return whether an option, or the last of a bundle such as `-xw`, takes the next word."""
    with_value = wrapper.options_with_value.split()
    if not re.fullmatch(r"-[A-Za-z]+", option):
        return option in with_value
    takers = [letter for letter in option[1:] if f"-{letter}" in with_value]
    return bool(takers) and option.index(takers[0]) == len(option) - 1
