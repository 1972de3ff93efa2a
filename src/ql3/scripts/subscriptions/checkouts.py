"""Keeps all the files of a repository under `$dir_repo`, where some scripts look for them.

There is no `.git`. A pull writes only what differs, and leaves what the scripts have added.
"""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

import msgspec

from ql3.deployment import qinglong_tree, script_files
from ql3.deployment.folder import PULLS
from ql3.model.errors import Conflict, Invalid, NotFound, Ql3Error
from ql3.model.messages import Message
from ql3.model.units import format_size
from ql3.scripts.subscriptions import blobs
from ql3.scripts.subscriptions.blobs import Blob
from ql3.scripts.subscriptions.replacement import Replacement

_SHA1_DIGITS = 40
_MAX_NAMED = 5


class Checkout:
    """A subscription's checkout, set against a fresh clone."""

    def __init__(self, root: str, folder: str, clone: str) -> None:
        self._root = root
        self._folder = folder
        self._clone = clone
        self._top = qinglong_tree.checkout(folder)
        self._record = f"{PULLS}/{folder}/checkout"
        self._blobs = _blobs_to_keep(clone)
        self._old_paths = self._read_record()

    def is_outdated(self) -> bool:
        """Return whether `update` would change a file."""
        return bool(self._gone() or self._differing())

    def update(self, replacement: Replacement) -> None:
        """Make the checkout match the clone."""
        # A pull outside the sandbox may fill a folder that its Task does not name.
        with suppress(Conflict):
            qinglong_tree.make_for_subscription(self._root, self._folder, script_files.UNCHANGED)
        for path in self._gone():
            self._remove(replacement, f"{self._top}/{path}")
        for blob, content in blobs.contents(self._clone, self._differing()):
            path = f"{self._top}/{blob.path}"
            self._make_way(path)
            if self._has_become_executable(blob):
                replacement.remove(path)  # A file that is replaced would keep its mode.
            replacement.write(path, content, 0o755 if blob.is_executable else 0o644)
        paths = [blob.path for blob in self._blobs]
        if paths != self._old_paths:
            replacement.write(self._record, msgspec.msgpack.encode(paths), 0o644)
        if paths:
            print(
                Message(
                    "Files in $dir_repo/{folder}: {count:,}.", folder=self._folder, count=len(paths)
                )
            )

    def contents(self, endings: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
        """Yield the repository's files with these endings, each with its path under `$dir_repo`."""
        chosen = [blob for blob in self._blobs if blob.path.endswith(endings)]
        for blob, content in blobs.contents(self._clone, chosen):
            yield f"{self._folder}/{blob.path}", content

    def _read_record(self) -> list[str]:
        """Return the paths that the last pull wrote."""
        try:
            content = script_files.read(self._root, self._record)
            return msgspec.msgpack.decode(content, type=list[str])
        except (NotFound, msgspec.DecodeError):
            return []

    def _gone(self) -> list[str]:
        return sorted({*self._old_paths} - {blob.path for blob in self._blobs})

    def _differing(self) -> list[Blob]:
        return [blob for blob in self._blobs if not self._is_in_place(blob)]

    def _is_in_place(self, blob: Blob) -> bool:
        try:
            content = script_files.read(self._root, f"{self._top}/{blob.path}")
        except Ql3Error:
            return False
        # This is how git derives an object's id.
        algorithm = "sha1" if len(blob.object_id) == _SHA1_DIGITS else "sha256"
        digest = hashlib.new(algorithm, b"blob %d\0" % len(content) + content)
        return digest.hexdigest() == blob.object_id and not self._has_become_executable(blob)

    def _has_become_executable(self, blob: Blob) -> bool:
        """Return whether a file is executable in the repository, and not yet here."""
        place = f"{self._root}/{self._top}/{blob.path}"
        if not (blob.is_executable and os.path.isfile(place)):
            return False
        return not os.stat(place).st_mode & stat.S_IXUSR

    def _remove(self, replacement: Replacement, path: str) -> None:
        """Delete a file that the repository no longer has, and the folders that it leaves empty."""
        with suppress(Conflict, Invalid, NotFound):
            replacement.remove(path)
            while (path := os.path.dirname(path)) != self._top:
                script_files.remove(self._root, path)

    def _make_way(self, path: str) -> None:
        """Delete what scripts have put where this file, or one of its folders, belongs."""
        for step in accumulate(path.split("/"), os.path.join):
            place = f"{self._root}/{step}"
            if not step.startswith(qinglong_tree.of_subscription(self._folder) + "/"):
                continue
            if not os.path.lexists(place):
                return
            if os.path.islink(place):
                fits = False
            elif step == path:
                fits = os.path.isfile(place) and os.path.getsize(place) <= script_files.MAX_SIZE
            else:
                fits = os.path.isdir(place)
            if not fits:
                script_files.remove_all(self._root, step)


def remove(root: str, folder: str) -> None:
    """Delete a checkout, and what its scripts have added. The next pull would make it again."""
    for path in (qinglong_tree.of_subscription(folder), qinglong_tree.link_to_checkout(folder)):
        with suppress(Conflict):
            script_files.remove_all(root, path)


def _blobs_to_keep(clone: str) -> list[Blob]:
    """Return the files of the checkout, and print what it will lack."""
    listed = list(blobs.listing(clone))
    kept = [blob for blob in listed if not blob.refusal]
    if blobs.are_too_many(kept):
        print(
            Message(
                "$dir_repo gets no checkout: the repository has over {count:,} files or {size}. "
                "Use --dependencies for what the scripts need.",
                count=blobs.MAX_FILES,
                size=format_size(blobs.MAX_TOTAL),
            )
        )
        return []
    refusals = [blob.refusal for blob in listed if blob.refusal]
    for refusal in refusals[:_MAX_NAMED]:
        print(Message("$dir_repo lacks {problem}.", problem=refusal))
    if len(refusals) > _MAX_NAMED:
        print(
            Message("$dir_repo lacks {count:,} more such files.", count=len(refusals) - _MAX_NAMED)
        )
    return kept
