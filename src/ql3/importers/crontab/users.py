"""Checks the user column of a crontab's job against this machine's accounts."""

import os
import pwd
import re

from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.messages import Message

_USER_COLUMN = re.compile(r"\w[\w.@$-]*")
_ACCOUNT_NAME = re.compile(r"[a-z_][a-z0-9_.-]*", re.IGNORECASE)
_PROGRAMS_WITH_ACCOUNTS = ("sync", "man", "mail", "lp")
"""Commands that share their name with one of Debian's system accounts."""


def check_no_user(row: TaskRow, command: str, *, local: bool) -> None:
    """Ask for a decision if a command starts with what may be a user column."""
    word, _, rest = command.replace("\t", " ").partition(" ")
    is_account = word == "root" or (local and _uid(word) is not None)
    if rest and is_account and word not in _PROGRAMS_WITH_ACCOUNTS:
        reason = Message(
            "{name} is an account: if that is a user column add --system; "
            "accepting runs it as a command",
            name=word,
        )
        row.judge("decision", reason)


def check_user(row: TaskRow, user: str, *, local: bool) -> None:
    """Ask for a decision if this machine could not run a job as its user."""
    if not _USER_COLUMN.fullmatch(user):
        raise Invalid(
            "no user stands before the command; for a file without that column, leave out --system"
        )
    if not local:
        return
    uid = _uid(user)
    if uid is None:
        reason = Message(
            "this machine has no account {user}; its Runs fail until it has", user=user
        )
        row.judge("decision", reason)
    elif os.geteuid() not in (0, uid):
        reason = Message(
            "only a daemon that runs as root can run it as {user}; otherwise its Runs fail",
            user=user,
        )
        row.judge("decision", reason)


def _uid(name: str) -> int | None:
    """Return the id of this machine's account with that name, if it has one."""
    if not _ACCOUNT_NAME.fullmatch(name):
        return None
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError:
        return None
