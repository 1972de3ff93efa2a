"""The `task` and `ql` commands, and what 2.x scripts import.

They are copied to where every job can read them.
"""

import os
from contextlib import suppress

from ql3.deployment import script_files
from ql3.deployment.folder import RUNTIME, Deployment
from ql3.model.errors import Conflict, NotFound

_FILES = (
    "fallback/pip",
    "fallback/pip3",
    "fallback/pnpm",
    "package.json",
    "lib/common.sh",
    "lib/variables.sh",
    "lib/libraries.sh",
    "lib/command_line.sh",
    "lib/hooks.sh",
    "lib/pulls.sh",
    "lib/between_pulls",
    "lib/starting.sh",
    "lib/accounts.sh",
    "lib/time_limit.sh",
    "lib/notify.py",
    "lib/ql3_api.py",
    "lib/ql3_sandbox.py",
    "lib/sitecustomize.py",
    "lib/sendNotify.js",
    "lib/packages_loader.mjs",
    "lib/module_loading.js",
    "lib/preload.js",
    "bin/task",
    "bin/ql",
)
"""Each comes after those that it loads, since a job may start one during an upgrade."""


def install(deployment: Deployment) -> None:
    """Copy the files that are missing or differ to the scripts folder.

    A read-only folder is no reason not to serve: only Tasks that need these files fail.
    """
    for name in _FILES:
        with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
            content = file.read()
        path = f"{RUNTIME}/{name}"
        with suppress(Conflict):
            if _installed_content(deployment, path) != content:
                script_files.write(deployment.scripts, path, content)


def _installed_content(deployment: Deployment, path: str) -> bytes | None:
    try:
        return script_files.read(deployment.scripts, path)
    except NotFound:
        return None
