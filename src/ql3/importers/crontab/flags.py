"""Reads the options that cronie and the BSDs take in front of a command."""

import re
from typing import NamedTuple

from ql3.importers.crontab.candidates import Candidates
from ql3.model.messages import Message

_FLAGS = re.compile(r"(?:-[nqs]+[ \t]+)+")


class Flags(NamedTuple):
    """What a job's options ask for."""

    mails_only_failures: bool
    single: bool


def split(crons: Candidates, command: str) -> tuple[Flags, str]:
    """Return a job's options and the command after them, and tell the row what they become."""
    match = _FLAGS.match(command)
    if match is None:
        return Flags(mails_only_failures=False, single=False), command
    letters = set(filter(str.isalpha, match[0]))
    crons.require(match[0].strip(), lambda dialect: letters <= set(dialect.flags))
    reasons = {
        "n": Message("-n becomes: notify of problems only"),
        "q": Message("{flag} is dropped: every Run is recorded", flag="-q"),
        "s": Message("-s becomes: skip a due time while it runs"),
    }
    for letter in sorted(letters):
        crons.row.judge("translated", reasons[letter])
    return Flags(mails_only_failures="n" in letters, single="s" in letters), command[match.end() :]
