"""What a command's text suggests. That only ever picks defaults, when a Task is written."""

import posixpath
import re
import shlex

from ql3.model.fields import clipped

SCRIPT_ENDINGS = (".js", ".mjs", ".py", ".pyc", ".ts", ".sh")
SINGLE_FILE_PREFIX = "raw_"
"""How the name of a single-file subscription's script starts."""

_MAX_FOLDER_BYTES = 90
_PROGRAM_AFTER_TASK = r"""(?x)
    (-l[ ] | -l?m[ ]?\d\S*[ ])*
    ( python[\d.]* | pip3? | node | ts-node | tsx | bun | deno | npm | npx | pnpm | yarn
    | bash | sh | php | perl | ruby | java | dotnet | curl | wget | git | echo
    | [\w./-]*/[\w.-]+
    )([ ]|$)
"""
"""QingLong's options, and then a common program or a path."""


def calls_task(command: str | list[str]) -> bool:
    """Return whether a command reads like `task x.py` or `task curl URL`.

    Taskwarrior's `task sync` and Taskfile's `task build` do not.
    """
    match _words(command):
        case ["task", *arguments]:
            # The script may follow a few options, as in `task -m 1h -l x.py`.
            leading = [word.strip("'\";") for word in arguments[:4]]
            has_script = any(word.endswith(SCRIPT_ENDINGS) for word in leading)
            return has_script or bool(re.match(_PROGRAM_AFTER_TASK, " ".join(leading)))
    return False


def calls_pull(command: str | list[str]) -> bool:
    """Return whether a command reads like `ql repo URL` or `ql raw URL`."""
    match _words(command):
        case ["ql", "repo" | "raw", *_]:
            return True
    return False


def pull_folder(url: str, *, branch: str = "", single_file: bool = False) -> str:
    """Return the folder among the scripts that a pull fills or, for a single file, its name.

    It is the name that QingLong 2.x chooses, since commands and scripts rely on that.
    """
    address, _, _ = url.partition("?")
    *parents, last = re.split(r"[/:]", address.rstrip("/"))
    parent = parents[-1] if parents else ""
    _, _, owner = parent.rpartition(".")
    stem, ending = posixpath.splitext(last)
    name = f"{owner}_{stem}"
    if single_file:
        name = SINGLE_FILE_PREFIX + name
    if branch:
        name = f"{name}_{branch}"
    name = clipped(re.sub(r"[^\w.%-]", "_", name).lstrip(".-"), _MAX_FOLDER_BYTES)
    return name + ending if single_file else name


def _words(command: str | list[str]) -> list[str]:
    return command.split() if isinstance(command, str) else command


def command_line(command: str | list[str]) -> str:
    """Return a command as one line for a shell."""
    return command if isinstance(command, str) else shlex.join(command)
