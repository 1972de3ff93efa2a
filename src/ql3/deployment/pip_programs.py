"""Frees the programs that pip installs from the path of the scripts folder."""

import re
from contextlib import suppress

from ql3.deployment import script_files
from ql3.deployment.folder import PACKAGES
from ql3.deployment.script_files import Owner
from ql3.model.errors import Ql3Error

_ENVIRONMENT = f"{PACKAGES}/pip"
_MAX_PROGRAMS = 10_000
_INTERPRETER = rf"[^\n]*/{re.escape(_ENVIRONMENT)}(?:/[^/\n]+)*/bin/python[0-9.]*"
"""The environment's Python, or that of a draft inside it."""
_HEADER = re.compile(
    rf"""\A\#!(?:{_INTERPRETER}|/bin/sh\n'''exec' {_INTERPRETER}"? "\$0" "\$@"\n' ''')\n""".encode()
)
"""pip writes the second form for a path that is long or has a space."""
_MOVABLE_HEADER = b"#!/usr/bin/env python3\n"
"""A job that has these programs on its PATH finds the environment's Python there too."""


def make_movable(scripts: str, job_user: str = "") -> None:
    """Have the programs among a Project's packages find their interpreter on the PATH."""
    make_movable_in(scripts, f"{_ENVIRONMENT}/bin", script_files.owner_for(job_user))


def make_movable_in(root: str, folder: str, owner: Owner = script_files.UNCHANGED) -> None:
    """Have the programs in a folder below `root` find their interpreter on the PATH."""
    try:
        programs = script_files.listing(root, folder, after="", limit=_MAX_PROGRAMS)
    except Ql3Error:
        return
    for program in programs:
        path = f"{folder}/{program.name}"
        with suppress(Ql3Error):  # Links and large binaries have no such header.
            content, count = _HEADER.subn(_MOVABLE_HEADER, script_files.read(root, path))
            if count:
                script_files.write(root, path, content, owner=owner)
