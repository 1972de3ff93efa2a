"""Keeps bytes that are not UTF-8 out of commands and values. In a comment they do no harm."""

from ql3.importers import text
from ql3.importers.crontab import shell
from ql3.importers.crontab.lines import Assignment
from ql3.model.adoption import TaskRow
from ql3.model.messages import Message


class UnreadableLines:
    """Checks the lines of one file, and remembers the assignments that had to be left out."""

    def __init__(self) -> None:
        self._line_of_name: dict[str, int] = {}

    def check_assignment(self, assignment: Assignment, number: int) -> None:
        """Raise Invalid if a value is not UTF-8."""
        self._line_of_name[assignment.name] = number
        text.check_utf8(assignment.value, first_line=number)
        del self._line_of_name[assignment.name]

    def checked_job(self, row: TaskRow, line: str, number: int) -> str:
        """Return a job's line as UTF-8, or raise Invalid. Tell the row if it lacks a value."""
        if not line.isascii():
            # After a %, a # may be part of the command's input.
            end = len(line) if "%" in line.replace("\\%", "") else shell.comment_start(line)
            text.check_utf8(line[:end], first_line=number)
        if self._line_of_name:
            name, assigned_at = next(iter(self._line_of_name.items()))
            reason = Message(
                "it would run without the value of {name} from line {line}, which is not UTF-8",
                name=name,
                line=assigned_at,
            )
            row.judge("decision", reason)
        return text.with_bad_bytes_replaced(line)
