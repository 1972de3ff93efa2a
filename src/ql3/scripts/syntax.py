"""Checks a script's syntax with the interpreter that its jobs get. None of the script runs."""

import json
import re
import subprocess
from codecs import BOM_UTF8
from typing import Literal

from ql3.deployment import script_files
from ql3.deployment.folder import is_configuration
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import Assurance
from ql3.model.fields import Record, clipped
from ql3.model.messages import Message
from ql3.operations.operation import Call, operation
from ql3.scripts import files, interpreters

WINDOWS_TEXT = Message("Bash takes a BOM and Windows line ends (CRLF) for parts of commands")
_TIMEOUT_SECONDS = 10
_COMPILE_PYTHON = """
import sys
try:
    compile(sys.stdin.buffer.read(), "script", "exec")
except SyntaxError as error:
    sys.exit(f"line {error.lineno or 1}: {error.msg}")
"""
_PYTHON_COMPLAINT = re.compile(r"^line (?P<line>\d+): (?P<problem>.+)", re.MULTILINE)
_BASH_COMPLAINT = re.compile(r"line (?P<line>\d+): (?!warning)(?P<problem>.+)")
_NODE_COMPLAINT = re.compile(
    r"^\[stdin\]:(?P<line>\d+)$.*?^SyntaxError: (?P<problem>[^\n]+)", re.MULTILINE | re.DOTALL
)


class SyntaxCheck(Record):
    """What a check of a script's syntax found."""

    outcome: Literal["passed", "failed", "unchecked"]
    """A script is unchecked if its language has no checker here, or that gave no answer."""
    line: int = 0
    problem: str = ""
    """The first error, mostly in the interpreter's own words."""


@operation("script.check", "task.update", Assurance.DELEGATED, own_transactions=True)
def check(call: Call, request: files.ReadScript) -> SyntaxCheck:
    """Check the syntax of a Python, JavaScript, Bash or JSON file, without running it."""
    script = call.nested(files.read, path=request.path)
    settings = call.deployment.settings
    match interpreters.language_of(script.path, script.content):
        case "python":
            argv = ["python3", "-I", "-S", "-W", "ignore", "-c", _COMPILE_PYTHON]
            return _ask(settings, argv, script.content, _PYTHON_COMPLAINT)
        case "javascript":
            return _check_javascript(settings, script)
        case "bash":
            return _check_bash(settings, script)
        case "json":
            return _check_json(script.content)
    return SyntaxCheck(outcome="unchecked")


def _check_javascript(settings: Settings, script: files.Script) -> SyntaxCheck:
    """Accept a .js file of either kind of module, since its folder may decide which it is."""
    kinds = ["module"] if script.path.endswith(".mjs") else ["commonjs", "module"]
    failures = []
    for kind in kinds:
        argv = ["node", "--check", f"--input-type={kind}"]
        found = _ask(settings, argv, script.content.removeprefix(BOM_UTF8), _NODE_COMPLAINT)
        if found.outcome != "failed":
            return found
        failures.append(found)
    # The wrong kind gives up early, at the first `import` for example.
    return max(failures, key=lambda failure: failure.line)


def _check_bash(settings: Settings, script: files.Script) -> SyntaxCheck:
    content = script.content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    # `task` evens out config.sh and the hooks as it reads them.
    if content != script.content and not is_configuration(script.path):
        lines_before, _, _ = script.content.partition(b"\r\n")
        line = 1 if script.content.startswith(BOM_UTF8) else lines_before.count(b"\n") + 1
        return SyntaxCheck(outcome="failed", line=line, problem=WINDOWS_TEXT)
    # The script may switch extglob on, which a mere reading would not notice.
    return _ask(settings, ["bash", "--norc", "-n", "-O", "extglob"], content, _BASH_COMPLAINT)


def _check_json(content: bytes) -> SyntaxCheck:
    try:
        json.loads(content)
    except json.JSONDecodeError as error:
        return SyntaxCheck(outcome="failed", line=error.lineno, problem=error.msg)
    except (ValueError, RecursionError):
        return SyntaxCheck(outcome="unchecked")
    return SyntaxCheck(outcome="passed")


def _ask(
    settings: Settings, argv: list[str], content: bytes, complaint: re.Pattern[str]
) -> SyntaxCheck:
    """Give a script to a checker on its standard input, and read the first complaint."""
    # The jobs' account may be able to write to the jobs' PATH, so root runs nothing from there.
    account = script_files.owner_for(settings.job_user)
    as_job = account != script_files.UNCHANGED
    try:
        answer = subprocess.run(
            argv,
            input=content,
            capture_output=True,
            cwd="/",
            env={"PATH": settings.job_path},
            user=account.uid if as_job else None,
            group=account.gid if as_job else None,
            extra_groups=[] if as_job else None,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return SyntaxCheck(outcome="unchecked")
    if answer.returncode == 0:
        return SyntaxCheck(outcome="passed")
    if found := complaint.search(answer.stderr.decode(errors="replace")):
        problem = clipped(found["problem"])
        return SyntaxCheck(outcome="failed", line=int(found["line"]), problem=problem)
    return SyntaxCheck(outcome="unchecked")
