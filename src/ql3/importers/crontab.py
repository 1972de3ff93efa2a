"""A crontab, or a folder of them, read as Debian's cron would run it."""

import os
import pwd
import re
import shlex
from collections import Counter
from hashlib import sha256
from itertools import takewhile
from typing import NamedTuple

from msgspec import UNSET

from ql3.importers import schedules, text
from ql3.model import zones
from ql3.model.adoption import MAX_ROWS, Source, TaskRow, VariableRow
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import check_size
from ql3.model.specs import TASK_BUDGET
from ql3.model.tasks.options import TaskOptions
from ql3.model.variables import ENV_NAME, VariableEntry

MAX_SIZE = 64 << 20

_ASSIGNMENT = re.compile(r"""([A-Za-z_][\w.-]*)\s*=\s*(?:"(.*)"|'(.*)'|(.*))""")
_NO_SECRET = re.compile(
    r"PATH|SHELL|HOME|LANG|LANGUAGE|LC_\w+|TZ|TERM|DISPLAY|TMPDIR|XDG_\w+|PYTHONPATH"
)
_FOR_CRON = (
    "CRON_TZ",
    "MAILTO",
    "MAILFROM",
    "CONTENT_TYPE",
    "CONTENT_TRANSFER_ENCODING",
    "LOGNAME",
    "RANDOM_DELAY",
)
_SECRET_NAME = r"(?=\w*(?:PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|COOKIE))\w++"
_LEADING_SECRET = re.compile(
    rf"""({_SECRET_NAME})=('[^']*'|"[^"$`\\]*"|[\w@%+=:,./!-]+)\s+(?=[\w/.])""", re.I
)
_INNER_SECRET = re.compile(
    rf"""(?<![\w-])(?:[\w-]*-)?{_SECRET_NAME}=['"]?[^\s$/'"`]"""
    r"""|(?:://|\s(?:-u|--user)[ =]*['"]?)[\w.%+@-]+:(?!\d+\b)[^\s/@$]"""
    r"""|(?:(?<![\w-])--[\w-]*(?:password|token|secret|api-key)|\bBearer|Authorization: *\w+|-(?:Key|Token):)"""
    r""" +['"]?[^\s$/'"`-]"""
    r"""|(?:mysql|mariadb)[^|;&]{0,200} (?-i:-p)['"]?[^\s$'"`]|sshpass -p *['"]?[^\s$'"`]""",
    re.I,
)
_TIME_FIELD = re.compile(
    r"(?:[\d*?]|LW?$|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat)[^=]*",
    re.I,
)
_NO_PROSE = re.compile(r"(?:[\d*][\d*/,-]*\s+){3}|@\w+\s|m\s+h\s+dom|(?:export\s+)?\w+\s*=")
_KEYWORDS = {"if", "then", "else", "elif", "do", "exec"}
_GLUE = {"test", "[", "command", "cd", "nice", "ionice", "flock", "env", "sudo", "sleep", "timeout"}
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|php[\d.]*|perl|ruby|node")


class Format(NamedTuple):
    timezone: str
    system: bool
    """Whether each line has a user column."""
    local: bool = True
    """Whether the jobs will run on this machine, so that its accounts can be checked."""


def read(path: str, form: Format, now_ms: int) -> Source:
    source = Source(name="crontab on standard input" if path == "-" else os.path.abspath(path))
    with error_context("--tz"):
        form = form._replace(timezone=zones.canonical(form.timezone))
    seen: Counter[str] = Counter()
    if not os.path.isdir(path):
        name = "stdin" if path == "-" else os.path.basename(path)
        with error_context("standard input" if path == "-" else name):
            Reader(source, form, now_ms, seen, name).read(text.read(path, MAX_SIZE))
        if source.tasks and not form.system:
            source.notes.append(
                "With no user column, the jobs run as the daemon's account, or the setting job_user."
            )
        return source
    if not form.system:
        raise Invalid("the files of a folder such as /etc/cron.d have a user column; add --system")
    for name in sorted(os.listdir(path)):
        file = os.path.join(path, name)
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not os.path.isfile(file):
            source.notes.append(
                f"Skipped {name}: cron reads only files named with letters, digits, _ and -."
            )
        elif os.stat(file).st_mode & 0o022:
            source.notes.append(
                f"Skipped {name}: cron ignores a file that its group or others may write."
            )
        else:
            try:
                Reader(source, form, now_ms, seen, name, f"{name}:").read(text.read(file, MAX_SIZE))
            except Invalid as error:
                source.tasks.append(TaskRow(row=name, verdict="broken", reasons=[str(error)]))
    return source


class Reader:
    """Reads one file into a Source. An assignment is in force from its line on."""

    def __init__(
        self,
        source: Source,
        form: Format,
        now_ms: int,
        seen: Counter[str],
        name: str,
        row_prefix: str = "",
    ) -> None:
        self._source, self._form, self._now_ms, self._row_prefix = source, form, now_ms, row_prefix
        self._name = re.sub(r"[^\w-]", "-", name)[:32]
        self._plain = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
        self._secrets: dict[str, str] = {}
        self._for_cron: dict[str, str] = {}
        self._seen = seen

    def read(self, content: str) -> None:
        comment: list[str] = []
        for number, line in enumerate(map(str.strip, content.split("\n")), 1):
            row = f"{self._row_prefix}{number}"
            if line.startswith("#"):
                comment.append(line.lstrip("# \t"))
                continue
            if found := _ASSIGNMENT.fullmatch(line):
                self._assign(row, found[1], found[2] or found[3] or found[4] or "")
            elif line:
                self._source.tasks.append(job := TaskRow(row=row))
                try:
                    self._job(job, line, _description(comment))
                except Invalid as error:
                    job.judge("broken", str(error))
            if len(self._source.tasks) > MAX_ROWS or len(self._source.variables) > MAX_ROWS:
                raise Invalid(f"over {MAX_ROWS:,} jobs or assignments; split the file")
            comment = []

    def _assign(self, row: str, name: str, value: str) -> None:
        if name in _FOR_CRON:
            self._for_cron[name] = value
        elif _NO_SECRET.fullmatch(name):
            self._plain[name] = value
        elif not ENV_NAME.fullmatch(name) or name.startswith("QL3_"):
            self._source.tasks.append(
                TaskRow(row=row, verdict="broken", reasons=[f"{name} cannot name a variable"])
            )
        else:
            self._secrets[name] = self._variable(row, name, value)

    def _variable(self, row: str, name: str, value: str) -> str:
        """Under a name that no pattern matches, so that only this file's jobs get it."""
        stored = self._numbered(f"cron.{self._name}.{name}", ".")
        reason = f"{name} may be a secret, so it becomes a Variable"
        self._source.variables.append(
            VariableRow(
                row=row,
                verdict="translated",
                reasons=[reason],
                name=stored,
                entries=[VariableEntry(0, value)],
            )
        )
        return stored

    def _numbered(self, name: str, separator: str) -> str:
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name}{separator}{self._seen[name]}"

    def _job(self, row: TaskRow, line: str, description: str) -> None:
        check_size("the line", line, TASK_BUDGET.string)
        if len(self._plain) + len(self._secrets) > TASK_BUDGET.entries:
            raise Invalid(f"over {TASK_BUDGET.entries} variables are set above it; split the file")
        width, system = 1 if line.startswith("@") else 5, self._form.system
        *fields, command = re.split(r"[ \t]+", line, maxsplit=width + system)
        if line.startswith("export "):
            raise Invalid("cron knows no export; write NAME=VALUE")
        if (
            width == 5
            and (count := len([*takewhile(_TIME_FIELD.fullmatch, [*fields, command][:5])])) < 5
        ):
            raise Invalid(f"expected five time fields, but found {count}")
        if len(fields) < width + system:
            raise Invalid(
                f"expected five time fields or a macro, {'a user, ' * system}and a command"
            )
        user, secrets = fields.pop() if system else None, dict(self._secrets)
        if re.match(r"[\d*?][\d*/,-]*(\s|$)", user or command):
            raise Invalid(
                "expected five time fields, but found more; cron has none for seconds or years"
            )
        while found := _LEADING_SECRET.match(command):
            secrets[found[1]] = self._variable(
                row.row, found[1], shlex.split(found[2])[0].replace("\\%", "%")
            )
            command = command[found.end() :]
            row.judge("translated", f"{found[1]} moves from the command into a Variable")
        identity = sha256(repr((fields, user, command)).encode()).hexdigest()[:6]
        row.task_id = self._numbered(f"{_program(command)}-{identity}", "-")
        self._schedule(row, " ".join(fields))
        self._check_user(row, user, command)
        if _INNER_SECRET.search(command):
            row.judge(
                "decision",
                "the command seems to hold a secret; accepting stores it, unencrypted and for good",
            )
        command, shell = _with_input(row, command), self._plain["SHELL"]
        if mail := self._for_cron.get("MAILTO"):
            row.judge("translated", "MAILTO becomes: notify whenever it prints")
        if self._for_cron.get("RANDOM_DELAY"):
            row.judge(
                "translated",
                "RANDOM_DELAY is left out, since Debian's cron ignores it; see --delay",
            )
        row.options = TaskOptions(
            description=description or UNSET,
            command=command if shell in ("/bin/sh", "/bin/bash") else [shell, "-c", command],
            shell="/bin/bash" if shell == "/bin/bash" else UNSET,
            cwd=self._plain.get("HOME") or UNSET,
            env={**self._plain},
            secrets={**secrets},
            overlap="allow",
            user=user or UNSET,
            notify="output" if mail else UNSET,
            qinglong=False,
        )

    def _schedule(self, row: TaskRow, expression: str) -> None:
        zone = self._form.timezone
        if stated := self._for_cron.get("CRON_TZ"):
            with error_context("CRON_TZ"):
                zone = zones.canonical(stated)
            row.judge(
                "translated",
                f"CRON_TZ puts it in {zone}; check that your cron did too, as Debian's ignores it",
            )
        schedules.add(row, expression, zone, self._now_ms)

    def _check_user(self, row: TaskRow, user: str | None, command: str) -> None:
        first, _, rest = command.replace("\t", " ").partition(" ")
        if user is None:
            account = first == "root" or (self._form.local and _uid(first) is not None)
            if rest and account and first not in ("sync", "man", "mail", "lp"):
                row.judge(
                    "decision",
                    f"{first} is an account: if that is a user column add --system; accepting runs it as a command",
                )
        elif not re.fullmatch(r"\w[\w.@$-]*", user):
            raise Invalid(
                "no user stands before the command; for a file without that column, leave out --system"
            )
        elif self._form.local and _uid(user) is None:
            row.judge("decision", f"this machine has no account {user}; its Runs fail until it has")
        elif self._form.local and os.geteuid() not in (0, _uid(user)):
            row.judge(
                "decision",
                f"only a daemon that runs as root can run it as {user}; otherwise its Runs fail",
            )


def _uid(name: str) -> int | None:
    try:
        return (
            pwd.getpwnam(name).pw_uid if re.fullmatch(r"[a-z_][a-z0-9_.-]*", name, re.I) else None
        )
    except KeyError:
        return None


def _with_input(row: TaskRow, command: str) -> str:
    """An unescaped % ends the command. What follows is its input, with each further % a line break."""
    pieces = [*takewhile(lambda piece: piece != "%", re.findall(r"\\.|[^\\%]+|.", command))]
    for escape in ("\\%", "\\\\"):
        if escape in pieces:
            row.judge("translated", f"{escape} becomes {escape[1]}")
    line = "".join(piece[1] if piece in ("\\%", "\\\\") else piece for piece in pieces)
    if not (given := command[sum(map(len, pieces)) + 1 :]):
        return line
    lines = [each.replace("\\%", "%") for each in re.split(r"(?<!\\)%", given)]
    if (
        line.endswith("+")
        or line.count("(") > line.count(")")
        or line.count('"') % 2
        or line.count("'") % 2
    ):
        row.judge(
            "decision",
            "cron cuts this command at a % that looks meant as text; write \\%, or accept the cut",
        )
    row.judge("translated", "the text after % becomes the command's input")
    return f"printf '%s\\n' {shlex.join(lines[:-1] if lines[1:] and not lines[-1] else lines)} | {{\n{line}\n}}"


def _program(command: str) -> str:
    """A name for a job: its last command's program, or the script that an interpreter is given."""
    for part in reversed(re.split(r"&&|\|\||;", command)):
        words = (word.strip("\"'(){}") for word in re.split(r"[|<>%#]", part)[0].split())
        names = [
            os.path.basename(word)
            for word in words
            if re.match(r"[A-Za-z/.~$\[]", word) and "=" not in word
        ]
        names = [name for name in names if name not in _KEYWORDS]
        if names and names[0] not in ("test", "[", "cd", "true", "fi", "done", "exit"):
            for name in names:
                if (
                    name not in _GLUE
                    and not _INTERPRETER.fullmatch(name)
                    and not name.endswith(".lock")
                ):
                    return (
                        re.sub(r"[^\w-]+", "-", name.partition(".")[0].lower()).strip("-")[:32]
                        or "job"
                    )
    return "job"


def _description(comment: list[str]) -> str:
    """The comment above a job, back to a heading or a line that was commented out, without rulers or secrets."""
    own = [*takewhile(lambda line: not _NO_PROSE.match(line), reversed(comment))][::-1]
    prose = (
        line for line in own if re.search(r"[^\W\d_]", line) and not _INNER_SECRET.search(line)
    )
    return "\n".join(" ".join(filter(str.isprintable, line.split())) for line in prose)[:1000]
