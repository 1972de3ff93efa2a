"""Puts beside each line of an adoption's report what a person needs to judge it."""

import re
import shlex
from typing import NamedTuple

from ql3.importers.text import with_bad_bytes_replaced
from ql3.model import secret_text
from ql3.model.adoption import Source, TaskRow
from ql3.operations.tasks import adopted_files
from ql3.operations.tasks.adoption_reports import Report, ReportLine

_MAX_ROWS = 1000
_MAX_TEXT = 4000
_ASSIGNMENT = re.compile(r"(export\s+)?[^\s=]+\s*=")


class Row(NamedTuple):
    """A line of a report, as the Import page shows it."""

    line: ReportLine
    task: TaskRow | None
    written: str
    """Its line in the crontab."""
    command: str
    """What its Task runs, unless `written` shows that."""

    @property
    def can_bring_back(self) -> bool:
        """Whether it is a file that was deleted here, and stays so unless it is accepted."""
        return adopted_files.STAYS_DELETED in self.line.reasons


def shown(report: Report, source: Source, crontab: str = "") -> list[Row]:
    """Return the rows to show. Those that need a person come first, so a long report has them."""
    tasks = {task.row: task for task in source.tasks}
    crontab_lines = crontab.split("\n") if crontab else []
    rows = []
    for line in sorted(report.lines, key=_urgency)[:_MAX_ROWS]:
        task = tasks.get(line.row) if line.kind == "task" else None
        written = crontab_lines[int(task.row) - 1].strip() if task and crontab_lines else ""
        if line.verdict == "broken":
            written = _without_value(written)
        command = _command(task) if task else ""
        if written.endswith(command):
            command = ""
        rows.append(Row(line, task, written=_presentable(written), command=_presentable(command)))
    return rows


def zone_names(source: Source) -> list[str]:
    """Return the zones in which a source's schedules are read."""
    timings = (timing for task in source.tasks for timing in task.timings)
    return sorted({timing.timezone for timing in timings if timing.timezone})


def restore_messages(report: Report, source: Source) -> None:
    """Put the source's Messages back into its report, so that they can be translated.

    The service copies a request through JSON, which leaves only their English text.
    """
    messages = {str(note): note for note in source.notes}
    for row in (*source.tasks, *source.variables, *source.apps):
        messages |= {str(reason): reason for reason in row.reasons}
    report.notes = [messages.get(note, note) for note in report.notes]
    for line in report.lines:
        line.reasons = [messages.get(reason, reason) for reason in line.reasons]


def _urgency(line: ReportLine) -> tuple[bool, bool]:
    return not line.needs_attention, not line.reasons


def _without_value(written: str) -> str:
    """Hide the value of a line that was meant as an assignment, whatever its name."""
    assignment = _ASSIGNMENT.match(written)
    return assignment[0] + secret_text.MARK if assignment else written


def _command(task: TaskRow) -> str:
    command = task.options.command if task.options else ""
    return shlex.join(command) if isinstance(command, list) else command or ""


def _presentable(text: str) -> str:
    """Return a line or a command without its credentials, and cut short if it is very long."""
    cut = text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…"
    return secret_text.hide(with_bad_bytes_replaced(cut)).shown
