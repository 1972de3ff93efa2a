"""`from notify import send`, as 2.x scripts expect it."""

import json
import os
import subprocess
import sys

_LARGEST_EXPORTED_VALUE = 32_768


class _PushConfig(dict):  # type: ignore[type-arg]
    """The push variables that a script has set. It shows the environment's behind them."""

    def __missing__(self, name: str) -> str:
        return os.environ.get(name, "")

    def get(self, name: str, default: object = None) -> object:
        """Return a push variable, wherever it is set."""
        return super().get(name, os.environ.get(name, default))


push_config = _PushConfig()


def send(
    title: object, content: object, ignore_default_config: bool = False, **overrides: object
) -> None:
    """Send a message to the Project's channels, and to the services that push variables name.

    `overrides` are further push variables. With `ignore_default_config`, only those count.
    """
    title = _clean(title)
    content = _clean(content)
    if title in os.environ.get("SKIP_PUSH_TITLE", "").splitlines():
        return
    if not content:  # Scripts rely on that when they have nothing to report.
        print("notify: Nothing is sent, since the message has no content.", file=sys.stderr)
        return
    if ignore_default_config and not any(overrides.values()):
        print("notify: Nothing is sent, since the script gave no push setting.", file=sys.stderr)
        return
    command = [os.environ["QL3_PYTHON"], "-I", "-m", "ql3.qinglong.push"]
    options = overrides if ignore_default_config else {**push_config, **overrides}
    message = json.dumps([title, content, options], default=str).encode()
    environment = _network_environment() if ignore_default_config else _exportable_environment()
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


def _network_environment() -> "dict[str, str]":
    """Return the variables that say how to reach any server."""
    return {
        name: value
        for name, value in _exportable_environment().items()
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith("SSL_CERT_")
    }


def _exportable_environment() -> "dict[str, str]":
    return {
        name: value for name, value in os.environ.items() if len(value) <= _LARGEST_EXPORTED_VALUE
    }
