"""Says which language a script is in, and which command runs it."""

import posixpath
import re
import shlex
from typing import Literal

Language = Literal["python", "javascript", "typescript", "bash", "json"]

_LANGUAGE_OF_ENDING: dict[str, Language] = {
    ".py": "python",
    ".js": "javascript",
    ".mjs": "javascript",
    ".ts": "typescript",
    ".sh": "bash",
    ".json": "json",
}
_PROGRAM_PATTERNS: dict[Language, str] = {
    "python": r"python(3(\.\d+)?)?",
    "javascript": r"node",
    "bash": r"(ba)?sh",
}
_PROGRAMS: dict[Language | None, str] = {
    "python": "python3 -u",
    "javascript": "node",
    "bash": "bash",
}
_TASK_ENDINGS = (".py", ".js", ".mjs", ".ts", ".sh")
"""Scripts that run under `task`, for the packages and modules that it provides.

One that asks for an interpreter of its own does not.
"""
_USUAL_INTERPRETER = re.compile(r"(/usr)?/bin/(env )?(python3?|node|(ba)?sh)")
_MAX_SHEBANG_BYTES = 256


def command_for(path: str, content: bytes) -> str:
    """Return the command that runs a script from its folder."""
    name = posixpath.basename(path)
    shebang = _shebang(content)
    if name.endswith(_TASK_ENDINGS) and (not shebang or _USUAL_INTERPRETER.fullmatch(shebang)):
        # `task` would take a leading dash for an option.
        argument = f"./{path}" if path.startswith("-") else path
        return shlex.join(["task", argument])
    interpreter = shebang or _PROGRAMS.get(language_of(path, content), "")
    return shlex.join([*interpreter.split(), f"./{name}"])


def language_of(path: str, content: bytes) -> Language | None:
    """Return a script's language, if it is a known one. A `#!` line wins over its name."""
    _, ending = posixpath.splitext(path)
    by_name = _LANGUAGE_OF_ENDING.get(ending.lower())
    programs = [posixpath.basename(word) for word in _shebang(content).split()]
    if not programs or by_name == "typescript":
        return by_name
    for language, pattern in _PROGRAM_PATTERNS.items():
        if any(re.fullmatch(pattern, program) for program in programs):
            return language
    return None


def _shebang(content: bytes) -> str:
    """Return the interpreter that a script's `#!` line names, or an empty string."""
    if not content.startswith(b"#!"):
        return ""
    first_line, _, _ = content[:_MAX_SHEBANG_BYTES].partition(b"\n")
    return first_line.removeprefix(b"#!").decode(errors="replace").strip()
