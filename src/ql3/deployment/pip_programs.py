"""Frees the programs that pip installs from the path of the scripts folder."""

import re
from contextlib import suppress

from ql3.deployment import script_files
from ql3.deployment.folder import PACKAGES
from ql3.model.errors import Ql3Error

_FOLDER = f"{PACKAGES}/pip/bin"
_MAX_PROGRAMS = 10_000
_INTERPRETER = rf"[^\n]*/{re.escape(_FOLDER)}/python[0-9.]*"
_HEADER = re.compile(
    rf"""\A\#!(?:{_INTERPRETER}|/bin/sh\n'''exec' {_INTERPRETER}"? "\$0" "\$@"\n' ''')\n""".encode()
)
"""pip writes the second form for a path that is long or has a space."""
_MOVABLE_HEADER = b"#!/usr/bin/env python3\n"
"""A job that has these programs on its PATH finds the environment's Python there too."""


def make_movable(scripts: str, job_user: str = "") -> None:
    """Have the programs among a Project's packages find their interpreter on the PATH."""
    try:
        programs = script_files.listing(scripts, _FOLDER, after="", limit=_MAX_PROGRAMS)
    except Ql3Error:
        return
    owner = script_files.owner_for(job_user)
    for program in programs:
        path = f"{_FOLDER}/{program.name}"
        with suppress(Ql3Error):  # Links and large binaries have no such header.
            content, count = _HEADER.subn(_MOVABLE_HEADER, script_files.read(scripts, path))
            if count:
                script_files.write(scripts, path, content, owner=owner)
