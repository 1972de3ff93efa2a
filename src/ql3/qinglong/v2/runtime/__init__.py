"""The `task` and `ql` commands, and what 2.x scripts import.

They are copied to where every job can read them.
"""

import marshal
import os
import sys
from contextlib import suppress
from importlib.util import MAGIC_NUMBER, source_hash

from ql3.deployment import script_files
from ql3.deployment.folder import RUNTIME, Deployment
from ql3.model.errors import Conflict, NotFound, Ql3Error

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
_CHECKED_BY_HASH = (0b11).to_bytes(4, "little")
"""With these flags, Python uses bytecode only while its source has the same hash. See PEP 552."""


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
        if name.endswith(".py"):
            with suppress(Ql3Error):  # Python does without it.
                _install_bytecode(deployment, path, content)


def _install_bytecode(deployment: Deployment, source_path: str, source: bytes) -> None:
    """Spare each Python job the compiling of a module, which a sandboxed one cannot cache.

    A Python of another version ignores the file. `py_compile` would follow a link that a job left.
    """
    folder, name = os.path.split(source_path.removesuffix(".py"))
    path = f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc"
    header = MAGIC_NUMBER + _CHECKED_BY_HASH + source_hash(source)
    if not (_installed_content(deployment, path) or b"").startswith(header):
        code = compile(source, source_path, "exec", dont_inherit=True, optimize=0)
        script_files.write(deployment.scripts, path, header + marshal.dumps(code), mode=0o644)


def _installed_content(deployment: Deployment, path: str) -> bytes | None:
    try:
        return script_files.read(deployment.scripts, path)
    except NotFound:
        return None
