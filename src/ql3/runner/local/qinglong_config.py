"""Decides what a QingLong job gets of `config.sh` and the hooks beside it.

People keep cookies in `config.sh`, so a job that may not take every Variable may not read it
either. It gets the settings of `task` and `ql`, and the exported names that its patterns match.
"""

import os
import re
from typing import NamedTuple

from ql3.deployment import script_files
from ql3.deployment.folder import CONFIG
from ql3.model import push_destinations
from ql3.model.errors import NotFound, Ql3Error
from ql3.model.variables import selects
from ql3.runner.job_spec import SandboxSpec
from ql3.runner.local import shell_assignments
from ql3.runner.local.shell_assignments import Assignments

_HOOKS = ("task_before.sh", "task_before.js", "task_before.py", "task_after.sh")
_TASK_SETTINGS = (
    "CommandTimeoutTime",
    "RandomDelay",
    "RandomDelayFileExtensions",
    "RandomDelayIgnoredMinutes",
)
_PULL_SETTINGS = ("AutoAddCron", "AutoDelCron", "DefaultCronRule", "ProxyUrl", "RepoFileExtensions")
"""Only pulls get these, since the proxy's address may hold a password."""
_PULL_PATTERNS = ("http*_proxy", "HTTP*_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY")
"""The exported names that git and requests follow."""
_SECRET_NAME = re.compile(
    r"TOKEN|KEY|SECRET|PASS|PWD|COOKIE|AUTH|SESSION|(^|_)CK(_|$)|_PUSH$"
    r"|^(QYWX_AM|WXPUSHER_SPT_LIST|CHAT_URL|WEBHOOK_URL|WEBHOOK_HEADERS)$",
    re.IGNORECASE,
)
"""Most of `config.sh` is plain settings, which would be missed in a log."""
_MAX_SIZE = 1 << 20
"""The daemon reads the file between two launches."""


class JobConfig(NamedTuple):
    """One job's share of the configuration."""

    read: list[str]
    environment: dict[str, str]
    secrets: list[str]
    """The values to mask."""


def for_job(scripts: str, sandbox: SandboxSpec | None, environment: dict[str, str]) -> JobConfig:
    """Return a job's share of the configuration among `scripts`.

    `environment` is what the job has so far. It wins over the values that are read here.
    """
    folder = f"{os.path.realpath(scripts)}/{CONFIG}"
    assignments = _read(scripts, environment)
    if sandbox is None or "*" in sandbox.variables:
        exported = {name: assignments.values.get(name, "") for name in assignments.exported}
        return JobConfig(read=[folder], environment={}, secrets=_secrets(exported))

    patterns = [*sandbox.variables]
    needed = set(_TASK_SETTINGS)
    if sandbox.pulls:
        patterns.extend(_PULL_PATTERNS)
        needed.update(_PULL_SETTINGS)
    needed.update(name for name in assignments.exported if _is_selected(name, patterns))
    needed -= environment.keys()
    values = {name: value for name, value in assignments.values.items() if name in needed}
    unread = {line for name, line in assignments.unread.items() if name in needed}
    if sandbox.variables:
        unread.update(assignments.opaque_lines)
    # Where this is set, `task` and `ql` leave config.sh alone, and name these lines in the log.
    report = {"QL3_CONFIG_UNREAD": " ".join(str(line) for line in sorted(unread))}
    withheld = _possible_destinations(assignments) - environment.keys()
    withheld -= {name for name, value in values.items() if value}
    report |= push_destinations.withholding(withheld, environment)
    return JobConfig(read=_hooks(folder), environment=values | report, secrets=_secrets(values))


def exported_names(scripts: str) -> set[str]:
    """Return the names in `config.sh` that a job's patterns can match."""
    return _read(scripts, {}).exported


def _read(scripts: str, environment: dict[str, str]) -> Assignments:
    """Return what `config.sh` sets. One that cannot be read is opaque from its first line."""
    try:
        content = script_files.read(scripts, f"{CONFIG}/config.sh")
    except NotFound:
        return Assignments()
    except Ql3Error:
        return Assignments(opaque_lines=[1])
    if len(content) > _MAX_SIZE:
        return Assignments(opaque_lines=[1])
    return shell_assignments.read(content.decode("utf-8-sig", errors="replace"), environment)


def _possible_destinations(assignments: Assignments) -> set[str]:
    """Return the push destinations to which `config.sh` may give a value."""
    if assignments.opaque_lines:
        return set(push_destinations.NAMES)
    return {
        name
        for name in push_destinations.NAMES & assignments.exported
        if assignments.values.get(name) or name in assignments.unread
    }


def _is_selected(name: str, patterns: list[str]) -> bool:
    return any(selects(pattern, name, shared=True) for pattern in patterns)


def _hooks(folder: str) -> list[str]:
    """Return the hooks that are files. A link could lead to `config.sh`."""
    paths = [f"{folder}/{name}" for name in _HOOKS]
    return [path for path in paths if os.path.isfile(path) and not os.path.islink(path)]


def _secrets(values: dict[str, str]) -> list[str]:
    """Return the values whose names say that they are secret."""
    return [value for name, value in values.items() if _SECRET_NAME.search(name)]
