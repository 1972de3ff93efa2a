"""The files with which an init system runs the daemon."""

import os
import shlex
from collections.abc import Mapping
from typing import NamedTuple


class Unit(NamedTuple):
    path: str
    text: str
    mode: int
    commands: list[list[str]]
    """They start it now, and at each boot."""


def systemd(command: list[str], environment: Mapping[str, str], *, system: bool) -> Unit:
    settings = "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in environment.items())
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
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    folder, control = (
        ("/etc/systemd/system", ["systemctl"]) if system else (f"{own}/systemd/user", ["systemctl", "--user"])
    )
    commands = [[*control, "daemon-reload"], [*control, "enable", "ql3"], [*control, "restart", "ql3"]]
    # Without lingering, a user's services end with their last session.
    return Unit(f"{folder}/ql3.service", text, 0o644, commands + [["loginctl", "enable-linger"]] * (not system))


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
    return Unit(path := "/etc/init.d/ql3", text, 0o755, [[path, "enable"], [path, "restart"]])
