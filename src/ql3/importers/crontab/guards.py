"""Lets a job's line tell a false guard from a failure.

cron ignores exit codes, so `test -x p && p` is silent where `p` is missing. Here that would be a
failure, and `if [ -x p ]; then p; fi` a success. Both are rewritten to exit with `IDLE_EXIT`.

Only a test that comes before all work is a guard. A later one may check that work.
"""

import posixpath
import re
from itertools import takewhile
from typing import NamedTuple

from ql3.importers.crontab import programs, shell
from ql3.importers.crontab.shell import Chain, Command, Pipeline, Script
from ql3.model.adoption import TaskRow
from ql3.model.messages import Message
from ql3.model.tasks.options import TaskOptions

IDLE_EXIT = 199
"""No shell, signal or sysexits.h gives this code."""

_LEAVE = f"exit {IDLE_EXIT}"
_OTHER_PROGRAM_DOES_IT = re.compile(r"/run/systemd/system| -x |^command -v |^which ")
"""Before `||`, these hand the job over. Any other test, as in `pgrep d || d`, is the job."""


class _Edit(NamedTuple):
    """A text that takes the place of a stretch of the line, which may be empty."""

    start: int
    end: int
    text: str


def translate(row: TaskRow, options: TaskOptions, *, has_util_linux: bool) -> None:
    """Have a row's command exit with `IDLE_EXIT` if a guard is false, and tell the row.

    BusyBox's `flock` has no option for its exit code, as that of util-linux has.
    """
    command = options.command
    translated: str | list[str]
    match command:
        case str(line):
            translated = _translated(row, line, has_util_linux=has_util_linux)
        case [program, "-c", line] if programs.POSIX_SHELL.fullmatch(posixpath.basename(program)):
            translated = [program, "-c", _translated(row, line, has_util_linux=has_util_linux)]
        case _:
            return
    if translated != command:
        row.unguarded_command = command
        options.command = translated
        options.idle_exit = IDLE_EXIT


def _translated(row: TaskRow, line: str, *, has_util_linux: bool) -> str:
    finder = _Finder(row, line, has_util_linux=has_util_linux)
    finder.in_script(shell.parse(line), depth=0)
    pieces = []
    position = 0
    for start, end, text in sorted(finder.edits, key=lambda edit: edit.start):
        pieces += [line[position:start], text]
        position = end
    return "".join(pieces) + line[position:]


class _Finder:
    """Follows a line up to its first work, and collects the edits for the guards on the way."""

    def __init__(self, row: TaskRow, line: str, *, has_util_linux: bool) -> None:
        self.edits: list[_Edit] = []
        self._row = row
        self._line = line
        self._has_util_linux = has_util_linux

    def in_script(self, script: Script, depth: int) -> None:
        """Look at commands whose exit code becomes that of the line."""
        if not script or depth > shell.MAX_DEPTH:
            return
        *earlier, last = script
        for chain in earlier:
            if _is_early_exit(chain):
                self._in_early_exit(chain)
            elif not all(_does_no_work(each) or _is_exit(each) for each in chain):
                self._note_late_test(last)
                return
        if last[-1].operator.text != "&":
            self._in_last_chain(last, depth)

    def _in_early_exit(self, chain: Chain) -> None:
        """Look at `GUARD || exit`. With a code other than 0, its author asked for a failure."""
        *tests, leaving = chain
        is_lock = programs.invocations(tests[-1].commands[-1])[-1].name == "flock"
        if is_lock or self._text(leaving) in ("exit", "exit 0"):
            self._edit_guard(leaving.start, leaving.end, _LEAVE)

    def _in_last_chain(self, chain: Chain, depth: int) -> None:
        before = list(takewhile(_does_no_work, chain[:-1]))
        first_work = len(before)
        if programs.is_test(chain[first_work]):
            return  # A line that only tests is a check, which may fail.
        if any(pipeline.operator.text == "||" for pipeline in chain):
            if len(chain) == 2 and before:
                self._in_hand_over(chain[0], chain[1], depth)
            return

        for pipeline in filter(programs.is_test, before):
            if pipeline is chain[0]:
                self._edit_guard(pipeline.end, pipeline.operator.end, f" || {_LEAVE};")
            else:
                self._edit_guard(pipeline.start, pipeline.start, "{ ")
                self._edit_guard(pipeline.end, pipeline.end, f" || {_LEAVE}; }}")
        *feeders, work = chain[first_work].commands
        # The input after a % arrives through printf.
        if all(programs.invocations(feeder)[-1].name == "printf" for feeder in feeders):
            self._in_work(work, depth, is_all=first_work == len(chain) - 1)

    def _in_hand_over(self, test: Pipeline, work: Pipeline, depth: int) -> None:
        """Look at `TEST || WORK`."""
        if programs.is_test(test) and _OTHER_PROGRAM_DOES_IT.search(self._text(test)):
            is_alarm = re.match(r"(echo|logger|mail|exit|false|curl|wget)\b", self._text(work))
            if not is_alarm:
                self._edit_guard(test.end, test.operator.end, f" && {_LEAVE};")
                self._in_last_chain([work], depth + 1)

    def _in_work(self, command: Command, depth: int, *, is_all: bool) -> None:
        """Look inside the first command that does work. With `is_all`, none follows it."""
        if command.bodies:
            # Where `if … fi && more` finds its test false, it goes on.
            if is_all:
                self._in_compound(command, depth)
            return
        chain_of_programs = programs.invocations(command)
        for program in filter(programs.gives_up_on_lock, chain_of_programs):
            self._in_flock(program)
        if is_all:
            self.in_script(programs.inner_script(chain_of_programs[-1]), depth + 1)

    def _in_compound(self, command: Command, depth: int) -> None:
        keywords = [word.text for word in command.words]
        if keywords[0] in ("{", "("):
            self.in_script(command.bodies[0], depth + 1)
        if keywords[0] != "if" or "else" in keywords:
            return
        conditions = (each for body in command.bodies[::2] for chain in body for each in chain)
        if all(map(programs.is_test, conditions)):
            fi = command.words[-1]
            self._edit_guard(fi.start, fi.start, f"else {_LEAVE}; ")
            for branch in command.bodies[1::2]:
                self.in_script(branch, depth + 1)

    def _in_flock(self, flock: programs.Invocation) -> None:
        if not self._has_util_linux:
            reason = Message(
                "BusyBox's flock exits with 1 while the lock is held, which fails the Run; "
                "see the options --overlap and --lock"
            )
            self._row.judge("exact", reason)
            return
        self.edits.append(_Edit(flock.word.end, flock.word.end, f" -E {IDLE_EXIT}"))
        reason = Message(
            "flock gets util-linux's -E {exit}: while the lock is held, the Run counts as idle",
            exit=IDLE_EXIT,
        )
        self._row.judge("translated", reason)

    def _edit_guard(self, start: int, end: int, text: str) -> None:
        self.edits.append(_Edit(start, end, text))
        reason = Message(
            "where its guard keeps it from working, it exits with {exit}, "
            "and the Run counts as idle",
            exit=IDLE_EXIT,
        )
        self._row.judge("translated", reason)

    def _note_late_test(self, last: Chain) -> None:
        """Tell of `WORK; TEST && MORE`, whose test may be a guard or a check of the work."""
        if programs.is_test(last[0]) and {each.operator.text for each in last[:-1]} == {"&&"}:
            reason = Message(
                "its last test comes after other work, so the Run fails if that test is false; "
                "to allow that, write it with if"
            )
            self._row.judge("exact", reason)

    def _text(self, pipeline: Pipeline) -> str:
        return self._line[pipeline.start : pipeline.end]


def _does_no_work(pipeline: Pipeline) -> bool:
    return programs.is_test(pipeline) or programs.is_preparation(pipeline)


def _is_early_exit(chain: Chain) -> bool:
    """Return whether a chain is `TEST || exit` or `TEST && exit`, with one test or several."""
    *tests, last = chain
    return _is_exit(last) and bool(tests) and all(map(programs.is_test, tests))


def _is_exit(pipeline: Pipeline) -> bool:
    return programs.invocations(pipeline.commands[0])[-1].name == "exit"
