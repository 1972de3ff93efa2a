"""`from notify import send`, as 2.x scripts expect it."""

import json
import os
import subprocess
import sys

_LARGEST_EXPORTED_VALUE = 32_768


def send(
    title: object, content: object, ignore_default_config: bool = False, **overrides: object
) -> None:
    """Send a message to the Project's channels, and to the services that push variables name.

    `overrides` are further push variables. With `ignore_default_config`, only those count.
    """
    title = _clean(title)
    content = _clean(content)
    if not content or title in os.environ.get("SKIP_PUSH_TITLE", "").splitlines():
        return
    command = [os.environ["QL3_PYTHON"], "-I", "-m", "ql3.qinglong.push"]
    message = json.dumps([title, content, overrides], default=str).encode()
    environment = {} if ignore_default_config else _exportable_environment()
    try:
        if not ignore_default_config:
            _leave_for_channels(title=title, content=content)
        subprocess.run(command, input=message, env=environment, check=False)
    except OSError as error:
        print(f"notify: push variables were not used: {error}", file=sys.stderr)


def _clean(value: object) -> str:
    """Return a value as valid text without NUL, which ends a field of the messages file."""
    return str(value or "").replace("\0", "").encode(errors="replace").decode()


def _leave_for_channels(*, title: str, content: str) -> None:
    """Add a message to those that the supervisor masks, and the daemon sends at the job's end."""
    with open(os.environ["QL3_MESSAGES"], "ab", buffering=0) as messages:
        messages.write(f"{title}\0{content}\0".encode())


def _exportable_environment() -> "dict[str, str]":
    return {
        name: value for name, value in os.environ.items() if len(value) <= _LARGEST_EXPORTED_VALUE
    }
