"""Reads the lines of one crontab into rows."""

import re

from msgspec import UNSET

from ql3.importers import text
from ql3.importers.crontab import (
    commands,
    dialects,
    due_times,
    flags,
    guards,
    lines,
    names,
    search_path,
    secrets,
    settings,
    users,
)
from ql3.importers.crontab.candidates import Candidates
from ql3.importers.crontab.format import Format
from ql3.importers.crontab.names import UniqueNames
from ql3.importers.crontab.unreadable import UnreadableLines
from ql3.model import mail_channels
from ql3.model.adoption import MAX_ROWS, Source, TaskRow
from ql3.model.errors import Invalid
from ql3.model.fields import check_size
from ql3.model.messages import Message
from ql3.model.specs import TASK_BUDGET
from ql3.model.tasks.options import TaskOptions
from ql3.model.variables import ENV_NAME

MAX_LINES = 1_000_000
MAX_INHERITED = 4_000_000
"""Each job gets a copy of the assignments above it. This many copies fit in a file."""

_CRON_SETTINGS = (
    "CRON_TZ",
    "MAILTO",
    "MAILFROM",
    "CONTENT_TYPE",
    "CONTENT_TRANSFER_ENCODING",
    "LOGNAME",
    "RANDOM_DELAY",
)
"""The assignments that instruct cron itself, and are not passed on to jobs."""
_MAX_FILE_LABEL_LENGTH = 32
_IGNORED_NAMES_SHOWN = 10


class Reader:
    """Reads one file into a Source. An assignment is in force from its line on."""

    def __init__(
        self,
        source: Source,
        form: Format,
        now_ms: int,
        unique_names: UniqueNames,
        *,
        file_name: str,
        row_prefix: str = "",
    ) -> None:
        self._source = source
        self._form = form
        self._now_ms = now_ms
        self._names = unique_names
        self._row_prefix = row_prefix
        self._file_label = re.sub(r"[^\w-]", "-", file_name)[:_MAX_FILE_LABEL_LENGTH]
        self._dialects = dialects.possible(form.dialect, system=form.system)
        # Lines and assignments concern the whole file, so one dialect reads them.
        self._file_dialect = self._dialects[0]
        self._ignored_names: dict[str, None] = {}
        self._cron_settings: dict[str, str] = {}
        self._environment = {"SHELL": "/bin/sh"}
        # The Variable behind each name whose value may be a secret.
        self._secrets: dict[str, str] = {}
        self._inherited = 0
        self._unreadable = UnreadableLines()

    def read(self, content: str) -> None:
        """Add a row for each job, and for each assignment that becomes a Variable."""
        if content.count("\n") > MAX_LINES:
            raise Invalid("the file has over {limit:,} lines; split it", limit=MAX_LINES)
        comment: list[str] = []
        for line in lines.split(content, joins_lines=self._file_dialect.joins_lines):
            if line.text.startswith("#"):
                comment.append(text.with_bad_bytes_replaced(line.text.lstrip("# \t")))
                continue
            if line.text:
                self._read_line(line, comment)
            if len(self._source.tasks) > MAX_ROWS or len(self._source.variables) > MAX_ROWS:
                raise Invalid("over {limit:,} jobs or assignments; split the file", limit=MAX_ROWS)
            if self._inherited > MAX_INHERITED:
                raise Invalid(
                    "its jobs inherit over {limit:,} assignments in all; split the file",
                    limit=MAX_INHERITED,
                )
            comment = []
        if self._ignored_names:
            self._source.notes.append(self._note_on_ignored_names())

    def _read_line(self, line: lines.Line, comment: list[str]) -> None:
        row = TaskRow(row=f"{self._row_prefix}{line.number}")
        uncommented = line.text
        if self._file_dialect.hash_ends_command:
            uncommented = line.text.partition("#")[0].rstrip()
        assignment = lines.parse_assignment(uncommented)
        if assignment and not line.text.startswith(self._file_dialect.assignments):
            self._ignored_names[assignment.name] = None
            return
        try:
            if assignment:
                self._unreadable.check_assignment(assignment, line.number)
                self._assign(row.row, assignment)
                return
            checked = self._unreadable.checked_job(row, line.text, line.number)
            self._read_job(row, line._replace(text=checked), comment)
        except Invalid as error:
            row.judge("broken", error.message)
        self._source.add(row)

    def _note_on_ignored_names(self) -> Message:
        shown = list(self._ignored_names)[:_IGNORED_NAMES_SHOWN]
        if len(shown) < len(self._ignored_names):
            shown.append("…")
        return Message(
            "Left out, since {dialect} ignores these assignments as they are written: {names}.",
            dialect=self._file_dialect.name,
            names=", ".join(shown),
        )

    def _assign(self, row_id: str, assignment: lines.Assignment) -> None:
        name, value = assignment
        if name in _CRON_SETTINGS:
            self._cron_settings[name] = value
        elif secrets.is_public(name):
            self._environment[name] = value
        elif not ENV_NAME.fullmatch(name) or name.startswith("QL3_"):
            reason = Message("{name} cannot name a variable", name=name)
            self._source.add(TaskRow(row=row_id, verdict="broken", reasons=[reason]))
        else:
            self._secrets[name] = self._add_variable(row_id, assignment)

    def _add_variable(self, row_id: str, assignment: lines.Assignment) -> str:
        """Add a Variable's row, and return the Variable's name.

        No pattern matches that name, so only this file's jobs get the value.
        """
        variable = self._names.take(f"cron.{self._file_label}.{assignment.name}", separator=".")
        self._source.variables.append(settings.variable_row(row_id, assignment, variable))
        return variable

    def _read_job(self, row: TaskRow, line: lines.Line, comment: list[str]) -> None:
        """Fill in a job's row. Raise Invalid if the line is broken."""
        check_size("the line", line.text, TASK_BUDGET.string)
        gets_default_path = "PATH" not in self._environment
        inherited = len(self._environment) + len(self._secrets) + gets_default_path
        if inherited > TASK_BUDGET.entries:
            raise Invalid(
                "over {limit} variables are set above it; split the file", limit=TASK_BUDGET.entries
            )
        job = lines.parse_job(line.text, has_user=self._form.system)

        self._inherited += inherited
        variables = dict(self._secrets)
        leading_secrets, command = secrets.split_leading(job.command)
        for assignment in leading_secrets:
            name = assignment.name
            variables[name] = self._add_variable(row.row, assignment)
            reason = Message("{name} moves from the command into a Variable", name=name)
            row.judge("translated", reason)
        self._identify(row, line)

        crons = Candidates(row, self._dialects)
        job_flags, command = flags.split(crons, command)
        cron_tz = self._cron_settings.get("CRON_TZ")
        due_times.add(
            crons, job.schedule, cron_tz=cron_tz, zone=self._form.timezone, now_ms=self._now_ms
        )
        if job.user is None:
            users.check_no_user(row, command, local=self._form.local)
        else:
            users.check_user(row, job.user, local=self._form.local)
        if secrets.seems_to_hold_secret(command):
            reason = Message(
                "the command seems to hold a secret; accepting stores it, unencrypted and for good"
            )
            row.judge("decision", reason)

        shell_line = commands.to_shell_line(crons, command, is_macro=len(job.schedule) == 1)
        row.options = self._options(crons, shell_line, variables, job_flags)
        row.options.user = job.user or UNSET
        row.options.description = names.description(comment) or UNSET
        guards.translate(row, row.options, has_util_linux=crons.dialects[0].has_util_linux)

    def _identify(self, row: TaskRow, line: lines.Line) -> None:
        """Give a row its id. It is the same in every dialect, so only the first line counts."""
        first = text.with_bad_bytes_replaced(line.first)
        job = lines.parse_job(first, has_user=self._form.system)
        _, command = secrets.split_leading(job.command)
        names.identify(row, job._replace(command=command), self._names)

    def _options(
        self, crons: Candidates, shell_line: str, variables: dict[str, str], job_flags: flags.Flags
    ) -> TaskOptions:
        """Return the options that run a line under the assignments that are in force."""
        shell = self._environment["SHELL"]
        is_supported_shell = shell in ("/bin/sh", "/bin/bash")
        path = self._environment.get("PATH")
        if path is None:
            path = search_path.choose(crons, shell_line)
        is_single = job_flags.single or any(timing.every for timing in crons.row.timings)
        options = TaskOptions(
            command=shell_line if is_supported_shell else [shell, "-c", shell_line],
            shell="/bin/bash" if shell == "/bin/bash" else UNSET,
            cwd=self._environment.get("HOME") or UNSET,
            env={"PATH": path, **self._environment},
            secrets=dict(variables),
            overlap="skip" if is_single else crons.dialects[0].overlap,
            delay=due_times.random_delay(crons, self._cron_settings.get("RANDOM_DELAY")) or UNSET,
            qinglong=False,
        )
        self._add_mail(crons.row, options, only_failures=job_flags.mails_only_failures)
        return options

    def _add_mail(self, row: TaskRow, options: TaskOptions, *, only_failures: bool) -> None:
        """Have a job notify the channels that stand for the `MAILTO` above it."""
        channels = mail_channels.names_for(self._cron_settings.get("MAILTO", ""))
        if not channels:
            return
        options.channels = channels
        listed = ", ".join(channels)
        if only_failures:
            reason = Message("MAILTO becomes: notify {channels} of problems", channels=listed)
        else:
            options.notify = "output"
            reason = Message(
                "MAILTO becomes: notify {channels} whenever it prints", channels=listed
            )
        row.judge("translated", reason)
