"""Gives a pulled folder `notify.py` and `sendNotify.js`, as QingLong 2.x does."""

from ql3.deployment import notify_forwarders
from ql3.scripts.subscriptions.copies import Copy


def to_add(root: str, folder: str, copy: Copy, files: dict[str, str]) -> dict[str, str]:
    """Return them as fetched files, except where the repository or the user supplies one."""
    package = f"{folder}/package.json"
    package_path = files.get(package, f"{root}/{package}")
    forwarders = {}
    for name, content in notify_forwarders.contents(package_path).items():
        path = f"{folder}/{name}"
        if path not in files and not copy.is_users(path):
            forwarders[path] = f"{copy.scratch}/{name}"
            with open(forwarders[path], "wb") as file:
                file.write(content)
    return forwarders
