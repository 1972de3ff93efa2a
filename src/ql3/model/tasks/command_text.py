"""What a command's text suggests. That only ever picks defaults, when a Task is written."""

import shlex

SCRIPT_ENDINGS = (".js", ".mjs", ".py", ".pyc", ".ts", ".sh")


def calls_task(command: str | list[str]) -> bool:
    """Return whether a command reads like `task x.py`. Taskwarrior's `task sync` does not."""
    match _words(command):
        case ["task", *arguments]:
            # The script may follow a few options, as in `task -m 1h -l x.py`.
            leading = arguments[:4]
            return any(word.strip("'\";").endswith(SCRIPT_ENDINGS) for word in leading)
    return False


def calls_pull(command: str | list[str]) -> bool:
    """Return whether a command reads like `ql repo URL` or `ql raw URL`."""
    match _words(command):
        case ["ql", "repo" | "raw", *_]:
            return True
    return False


def _words(command: str | list[str]) -> list[str]:
    return command.split() if isinstance(command, str) else command


def command_line(command: str | list[str]) -> str:
    """Return a command as one line for a shell."""
    return command if isinstance(command, str) else shlex.join(command)
