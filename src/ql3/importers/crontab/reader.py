"""Reads the lines of one crontab into rows."""

import re

from msgspec import UNSET

from ql3.importers import schedules, text
from ql3.importers.crontab import guards, lines, names, percent, secrets, settings, users
from ql3.importers.crontab.format import Format
from ql3.importers.crontab.names import UniqueNames
from ql3.importers.crontab.unreadable import UnreadableLines
from ql3.model import mail_channels, zones
from ql3.model.adoption import MAX_ROWS, Source, TaskRow
from ql3.model.errors import Invalid, error_context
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
        self._cron_settings: dict[str, str] = {}
        self._environment = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
        # The Variable behind each name whose value may be a secret.
        self._secrets: dict[str, str] = {}
        self._inherited = 0
        self._unreadable = UnreadableLines()

    def read(self, content: str) -> None:
        """Add a row for each job, and for each assignment that becomes a Variable."""
        if content.count("\n") > MAX_LINES:
            raise Invalid("the file has over {limit:,} lines; split it", limit=MAX_LINES)
        comment: list[str] = []
        for number, raw_line in enumerate(content.split("\n"), start=1):
            line = raw_line.strip()
            if line.startswith("#"):
                comment.append(text.with_bad_bytes_replaced(line.lstrip("# \t")))
                continue
            if line:
                self._read_line(number, line, comment)
            if len(self._source.tasks) > MAX_ROWS or len(self._source.variables) > MAX_ROWS:
                raise Invalid("over {limit:,} jobs or assignments; split the file", limit=MAX_ROWS)
            if self._inherited > MAX_INHERITED:
                raise Invalid(
                    "its jobs inherit over {limit:,} assignments in all; split the file",
                    limit=MAX_INHERITED,
                )
            comment = []

    def _read_line(self, number: int, line: str, comment: list[str]) -> None:
        row = TaskRow(row=f"{self._row_prefix}{number}")
        assignment = lines.parse_assignment(line)
        try:
            if assignment:
                self._unreadable.check_assignment(assignment, number)
                self._assign(row.row, assignment)
                return
            self._read_job(row, self._unreadable.checked_job(row, line, number), comment)
        except Invalid as error:
            row.judge("broken", error.message)
        self._source.tasks.append(row)

    def _assign(self, row_id: str, assignment: lines.Assignment) -> None:
        name, value = assignment
        if name in _CRON_SETTINGS:
            self._cron_settings[name] = value
        elif secrets.is_public(name):
            self._environment[name] = value
        elif not ENV_NAME.fullmatch(name) or name.startswith("QL3_"):
            reason = Message("{name} cannot name a variable", name=name)
            self._source.tasks.append(TaskRow(row=row_id, verdict="broken", reasons=[reason]))
        else:
            self._secrets[name] = self._add_variable(row_id, assignment)

    def _add_variable(self, row_id: str, assignment: lines.Assignment) -> str:
        """Add a Variable's row, and return the Variable's name.

        No pattern matches that name, so only this file's jobs get the value.
        """
        variable = self._names.take(f"cron.{self._file_label}.{assignment.name}", separator=".")
        self._source.variables.append(settings.variable_row(row_id, assignment, variable))
        return variable

    def _read_job(self, row: TaskRow, line: str, comment: list[str]) -> None:
        """Fill in a job's row. Raise Invalid if the line is broken."""
        check_size("the line", line, TASK_BUDGET.string)
        if len(self._environment) + len(self._secrets) > TASK_BUDGET.entries:
            raise Invalid(
                "over {limit} variables are set above it; split the file", limit=TASK_BUDGET.entries
            )
        job = lines.parse_job(line, has_user=self._form.system)

        self._inherited += len(self._environment) + len(self._secrets)
        variables = dict(self._secrets)
        leading_secrets, command = secrets.split_leading(job.command)
        for assignment in leading_secrets:
            name = assignment.name
            variables[name] = self._add_variable(row.row, assignment)
            reason = Message("{name} moves from the command into a Variable", name=name)
            row.judge("translated", reason)
        job = job._replace(command=command)

        names.identify(row, job, self._names)
        schedules.add(row, " ".join(job.schedule), self._zone(row), self._now_ms)
        if job.user is None:
            users.check_no_user(row, command, local=self._form.local)
        else:
            users.check_user(row, job.user, local=self._form.local)
        if secrets.seems_to_hold_secret(command):
            reason = Message(
                "the command seems to hold a secret; accepting stores it, unencrypted and for good"
            )
            row.judge("decision", reason)

        row.options = self._options(percent.to_shell_line(row, command), variables)
        row.options.user = job.user or UNSET
        row.options.description = names.description(comment) or UNSET
        guards.translate(row, row.options, has_util_linux=True)
        self._explain_cron_settings(row)

    def _zone(self, row: TaskRow) -> str:
        """Return the time zone that is in force, and warn if CRON_TZ chose it."""
        cron_tz = self._cron_settings.get("CRON_TZ")
        if not cron_tz:
            return self._form.timezone
        with error_context("CRON_TZ"):
            zone = zones.canonical(cron_tz)
        reason = Message(
            "CRON_TZ puts it in {zone}; check that your cron did too, as Debian's ignores it",
            zone=zone,
        )
        row.judge("translated", reason)
        return zone

    def _options(self, shell_line: str, variables: dict[str, str]) -> TaskOptions:
        """Return the options that run a line under the assignments that are in force."""
        shell = self._environment["SHELL"]
        is_supported_shell = shell in ("/bin/sh", "/bin/bash")
        channels = self._mail_channels()
        return TaskOptions(
            command=shell_line if is_supported_shell else [shell, "-c", shell_line],
            shell="/bin/bash" if shell == "/bin/bash" else UNSET,
            cwd=self._environment.get("HOME") or UNSET,
            env=dict(self._environment),
            secrets=dict(variables),
            overlap="allow",
            notify="output" if channels else UNSET,
            channels=channels or UNSET,
            qinglong=False,
        )

    def _mail_channels(self) -> list[str]:
        return mail_channels.names_for(self._cron_settings.get("MAILTO", ""))

    def _explain_cron_settings(self, row: TaskRow) -> None:
        if channels := self._mail_channels():
            reason = Message(
                "MAILTO becomes: notify {channels} whenever it prints", channels=", ".join(channels)
            )
            row.judge("translated", reason)
        if self._cron_settings.get("RANDOM_DELAY"):
            reason = Message(
                "RANDOM_DELAY is left out, since Debian's cron ignores it; see --delay"
            )
            row.judge("translated", reason)
