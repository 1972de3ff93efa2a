"""The files with which an init system runs the daemon."""

import os
import pwd
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

_VERBS = ["daemon-reload"], ["enable", "ql3"], ["restart", "ql3"]


class Step(NamedTuple):
    command: list[str]
    remedy: str = "mend what it says"


class Unit(NamedTuple):
    path: str
    text: str
    mode: int
    steps: list[Step]
    """They start it now, and at each boot."""
    log: str
    """The command that shows what the daemon printed."""


def systemd(command: list[str], environment: Mapping[str, str], *, system: bool) -> Unit:
    settings = "".join(
        f"Environment={_quoted(f'{name}={value}')}\n" for name, value in environment.items()
    )
    order = "Wants=network-online.target\nAfter=network-online.target time-sync.target\n" * system
    text = f"""[Unit]
Description=ql3
{order}
[Service]
ExecStart={" ".join(_quoted(word).replace("$", "$$") for word in command)}
{settings}Restart=always
RestartSec=2
# Jobs outlive the daemon, and a job that runs out of memory ends only itself.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy={"multi-user" if system else "default"}.target
"""
    if system:
        steps = [Step(["systemctl", *verb]) for verb in _VERBS]
        return Unit("/etc/systemd/system/ql3.service", text, 0o644, steps, "journalctl -u ql3")
    remedy = "mend what it says or, if you came by sudo or su, log in as this user"
    steps = [*_lingering(), *(Step(["systemctl", "--user", *verb], remedy) for verb in _VERBS)]
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Unit(f"{own}/systemd/user/ql3.service", text, 0o644, steps, "journalctl --user -u ql3")


def _lingering() -> list[Step]:
    """Without it, a user's services end with their last session. Without polkit, only root may ask, even again."""
    with suppress(KeyError):
        if os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.getuid()).pw_name}"):
            return []
    return [Step(["loginctl", "enable-linger"], f"run `sudo loginctl enable-linger {os.getuid()}`")]


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return escaped if shlex.quote(word) == word else f'"{escaped}"'


def procd(command: list[str], environment: Mapping[str, str]) -> Unit:
    pairs = shlex.join(f"{name}={value}" for name, value in environment.items())
    settings = f"\tprocd_set_param env {pairs}\n" * bool(pairs)
    text = f"""#!/bin/sh /etc/rc.common
USE_PROCD=1
START=99
STOP=10

start_service() {{
\tprocd_open_instance
\tprocd_set_param command {shlex.join(command)}
{settings}\tprocd_set_param respawn 3600 2 0
\tprocd_set_param stderr 1
\tprocd_close_instance
}}
"""
    return Unit(
        path := "/etc/init.d/ql3",
        text,
        0o755,
        [Step([path, "enable"]), Step([path, "restart"])],
        "logread -e ql3",
    )
