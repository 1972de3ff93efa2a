"""Gives a pulled folder `notify.py` and `sendNotify.js`, as QingLong 2.x does."""

import codecs
import os
from typing import Any

import msgspec

from ql3.deployment import notify_forwarders, script_files
from ql3.model.errors import Ql3Error
from ql3.scripts.subscriptions.copies import Copy


def to_add(root: str, folder: str, copy: Copy, files: dict[str, str]) -> dict[str, str]:
    """Return them as fetched files, except where the repository or the user supplies one."""
    package = f"{folder}/package.json"
    es_modules = _has_es_modules(files.get(package, f"{root}/{package}"))
    forwarders = {}
    for name, content in notify_forwarders.contents(es_modules=es_modules).items():
        path = f"{folder}/{name}"
        if path not in files and not copy.is_users(path):
            forwarders[path] = f"{copy.scratch}/{name}"
            with open(forwarders[path], "wb") as file:
                file.write(content)
    return forwarders


def _has_es_modules(package_path: str) -> bool:
    """Return whether a `package.json` makes ES modules of the `.js` files beside it."""
    try:
        content = script_files.read(*os.path.split(package_path))
        package = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except (Ql3Error, msgspec.DecodeError):
        return False
    return package.get("type") == "module"
