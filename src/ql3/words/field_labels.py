"""What the panel's forms call the fields that messages know by their keys."""

import re
from functools import cache

from ql3.model.messages import Message
from ql3.model.tasks.options import TASK_OPTIONS

_OTHER_LABELS = {
    "blacklist": Message("Blacklist"),
    "branch": Message("Branch"),
    "channel": Message("Name"),
    "dates": Message("Dates"),
    "dependencies": Message("Dependency files"),
    "environment": Message("Environment"),
    "expression": Message("Cron expression"),
    "extensions": Message("Extensions"),
    "folder": Message("Folder"),
    "for": Message("Due time"),
    "from": Message("Begins"),
    "lasting": Message("Duration"),
    "lock": Message("Locks"),
    "manager": Message("Package manager"),
    "new_path": Message("New name"),
    "note": Message("Note"),
    "packages": Message("Packages"),
    "parallel": Message("Runs at a time"),
    "passphrase": Message("Passphrase"),
    "password": Message("Password"),
    "path": Message("File"),
    "project": Message("Project"),
    "project_id": Message("Project"),
    "proxy": Message("Proxy"),
    "reason": Message("Reason"),
    "role": Message("Role"),
    "scopes": Message("Scopes"),
    "scripts_folder": Message("Working directory"),
    "since": Message("Begins"),
    "slots": Message("Slots"),
    "state": Message("State"),
    "task_id": Message("Id"),
    "task_ids": Message("Tasks"),
    "tasks": Message("Tasks"),
    "text": Message("Search"),
    "title": Message("Name"),
    "to": Message("Up to and including"),
    "trigger_id": Message("Trigger"),
    "triggers": Message("Schedule"),
    "until": Message("Ends"),
    "url": Message("Address"),
    "user_id": Message("User name"),
    "value": Message("Value"),
    "values": Message("Value"),
    "whitelist": Message("Whitelist"),
}
"""The labels of the fields that are no options of a Task."""


def of(path: str) -> Message | None:
    """Return the label of a key such as `retry_delay`, or a path such as `options.env[0].name`."""
    labels = _labels()
    first, _, rest = path.partition(".")
    if first in ("options", "subscription", "timing", "secrets") and rest:
        return of(rest)
    # What follows these is the user's own key. In any other text a dot may be a file name's.
    key = first if first in ("labels", "triggers", "command") else path.partition("[")[0]
    return labels.get(_in_snake_case(key)) if key[:1].islower() else None


@cache
def _labels() -> dict[str, Message]:
    labels = {}
    for option in TASK_OPTIONS.values():
        if option.field:
            labels[option.name] = labels[option.stored_as or option.name] = option.field.label
    return labels | _OTHER_LABELS


def _in_snake_case(key: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", key)
