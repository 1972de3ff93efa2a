"""Reads the files of a bare clone's newest commit."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ql3.deployment.script_files import MAX_SIZE
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.messages import Message
from ql3.model.units import format_size

MAX_FILES = 10_000
MAX_TOTAL = 512 << 20

_MAX_PATH_BYTES = 900
_RESERVED_STEP = re.compile(r"(^|/)(\.{0,2}|\.git|\.ql3[^/]*)(/|$)")
"""A step of a path that is empty, `.` or `..`, or that belongs to git or to ql3."""


class Blob(NamedTuple):
    """A file in a repository."""

    path: str
    object_id: str
    size: int
    is_executable: bool
    refusal: str | None
    """Its path and the reason, if it cannot be written on this machine."""


def commit_of(clone: str) -> str:
    """Return the id of the newest commit."""
    return _git_output(clone, "rev-parse", "HEAD").decode().strip()


def listing(clone: str) -> Iterator[Blob]:
    """Yield every file, link and submodule."""
    *entries, _ = _git_output(clone, "ls-tree", "-r", "-l", "-z", "HEAD").split(b"\0")
    for entry in entries:
        attributes, _, raw_path = entry.partition(b"\t")
        mode, _, object_id, raw_size = attributes.decode().split()
        path = raw_path.decode(errors="surrogateescape")
        size = int(raw_size) if raw_size.isdigit() else 0  # A submodule has none.
        yield Blob(
            path=path,
            object_id=object_id,
            size=size,
            is_executable=mode == "100755",
            refusal=_refusal(path, mode=mode, size=size),
        )


def are_too_many(blobs: list[Blob]) -> bool:
    """Return whether these are more than a pull takes."""
    return len(blobs) > MAX_FILES or sum(blob.size for blob in blobs) > MAX_TOTAL


def contents(clone: str, blobs: Iterable[Blob]) -> Iterator[tuple[Blob, bytes]]:
    """Yield each blob with its content."""
    command = ["git", "--git-dir", clone, "cat-file", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
        assert git.stdin and git.stdout
        for blob in blobs:
            # git answers an id with a header line, the content and a newline.
            os.write(git.stdin.fileno(), f"{blob.object_id}\n".encode())
            git.stdout.readline()
            content = git.stdout.read(blob.size)
            if git.stdout.read(1) != b"\n":
                raise Ql3Error("git could not read {path}", path=blob.path)
            yield blob, content


def _refusal(path: str, *, mode: str, size: int) -> str | None:
    is_regular_file = mode.startswith("100")
    if not is_regular_file:
        return Message("{path}: it is a link or a submodule", path=ascii(path))
    if (
        not path.isprintable()
        or len(path.encode()) > _MAX_PATH_BYTES
        or _RESERVED_STEP.search(path)
    ):
        return Message("{path}: no script can have that name", path=ascii(path))
    if size > MAX_SIZE:
        return Message("{path}: it is over {size}", path=path, size=format_size(MAX_SIZE))
    return None


def _git_output(clone: str, *arguments: str) -> bytes:
    """Return the output of a git command that reads HEAD."""
    command = ["git", "--git-dir", clone, *arguments]
    process = subprocess.run(command, capture_output=True, check=False)
    if process.returncode != 0:
        raise Invalid("the repository has no commit on that branch; name one that has")
    return process.stdout
