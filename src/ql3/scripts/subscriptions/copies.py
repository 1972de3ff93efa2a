"""Writes a pull's files among the scripts, without losing what a user has edited."""

import fcntl
import os
import shutil
import stat
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from itertools import accumulate
from typing import Any, Self

import msgspec

from ql3.deployment import script_files
from ql3.deployment.folder import PULLS
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.messages import Message
from ql3.scripts.subscriptions.replacement import Replacement

_EDITED = ", edited here"
"""Ends the origin of a file that a user has changed since it was pulled."""


class Copy:
    """The local copy of a subscription's files. Entering it takes a lock, so pulls take turns.

    Its state folder has two records. `written.json` holds the digests that pulls gave each file:
    a file with any other digest is the user's, and stays. `origins` says where each file came from.
    Every change goes through `replacement`, which the caller enters if they belong together.
    """

    def __init__(self, root: str, folder: str) -> None:
        self._root = root
        self._state = f"{PULLS}/{folder}"
        self.scratch = f"{root}/{self._state}/fetched"
        self._written: dict[str, list[str]] = {}
        self._origins: dict[str, str] = {}
        self.replacement = Replacement(root, folder, self.scratch)

    def __enter__(self) -> Self:
        state_folder = f"{self._root}/{self._state}"
        os.makedirs(state_folder, exist_ok=True)
        self._lock = os.open(f"{state_folder}/lock", os.O_RDWR | os.O_CREAT, 0o644)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        shutil.rmtree(self.scratch, ignore_errors=True)
        os.mkdir(self.scratch, 0o700)
        self._load_records()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        os.close(self._lock)

    def is_outdated(self, files: dict[str, str], removes: bool) -> bool:
        """Return whether `update`, or if asked `remove_others`, would change a file."""
        if self.replacement.is_marked():
            return True
        wanted: dict[str, str | None] = dict.fromkeys(self._written) if removes else {}
        wanted |= {path: sha256(_content(files[path])).hexdigest() for path in files}
        for path, digest in wanted.items():
            try:
                present = self._digest(path)
            except (Conflict, Invalid):  # Something else is in its place.
                return True
            if present != digest and not self._is_edited(path, present):
                return True
        return False

    def is_users(self, path: str) -> bool:
        """Return whether there is something at a path that no pull has put there."""
        return path not in self._written and os.path.lexists(f"{self._root}/{path}")

    def update(self, origin: str, files: dict[str, str]) -> None:
        """Put the fetched files in place, except over those that a user has edited.

        `files` gives each one's place in the scratch folder, by its path among the scripts.
        """
        for path in files:
            self._make_way(path)
        fetched = {path: sha256(_content(files[path])).hexdigest() for path in files}
        present = {path: self._digest(path) for path in files}
        differing = [path for path in files if present[path] != fetched[path]]
        edited = {path for path in differing if self._is_edited(path, present[path])}
        changed = [path for path in differing if path not in edited]
        untracked = [path for path in changed if present[path] and path not in self._written]
        self._mark_edited_origins(present)

        if changed:
            # Until the last file is in place, a crash may leave either version.
            for path in changed:
                self._written.setdefault(path, []).append(fetched[path])
                self._origins[path] = f"{origin}, or the pull before it"
            self._save_records()
        for path in untracked:
            self._write(f"{self._state}/replaced/{path}", self._read(path))
        for path in changed:
            self._write(path, _content(files[path]))
        for path in files:
            if path not in edited:
                self._written[path] = [fetched[path]]
                self._origins[path] = origin
        self._save_records()

        if changed:
            print(Message("Files written: {count:,}.", count=len(changed)))
        else:
            print(Message("No file is new or changed."))
        if untracked:
            print(
                Message(
                    "{count:,} of them were here before any pull. Those copies are in {folder}.",
                    count=len(untracked),
                    folder=f"{self._state}/replaced",
                )
            )
        for path in sorted(edited):
            print(
                Message(
                    "Kept {path}, which was edited here. Delete it to get the subscription's.",
                    path=path,
                )
            )

    def remove_others(self, files: dict[str, str]) -> None:
        """Delete what earlier pulls wrote and this one lacks, unless a user has edited it."""
        for path in sorted(self._written.keys() - files.keys()):
            # A link or a folder in the file's place is left alone, and forgotten.
            with suppress(Conflict, Invalid):
                digest = self._digest(path)
                if self._is_edited(path, digest):
                    # Its record stays, so that it is still the user's if the script comes back.
                    continue
                if digest:
                    self.replacement.remove(path)
                    print(Message("Deleted {path}.", path=path))
            del self._written[path]
        self._save_records()

    def _is_edited(self, path: str, digest: str | None) -> bool:
        """Return whether a file that a pull once wrote has content that no pull gave it."""
        return digest is not None and path in self._written and digest not in self._written[path]

    def _mark_edited_origins(self, known_digests: dict[str, str | None]) -> None:
        """Add to the origin of each file that no longer is as a pull wrote it."""
        for path in self._origins.keys() & self._written.keys():
            with suppress(Conflict, Invalid):
                digest = known_digests[path] if path in known_digests else self._digest(path)
                if digest not in self._written[path]:
                    self._origins[path] = self._origins[path].removesuffix(_EDITED) + _EDITED

    def _make_way(self, path: str) -> None:
        """Move aside a folder where this file belongs, or a file where one of its folders does.

        Upstream, either may become the other. What is in the way may hold the user's work.
        """
        for step in accumulate(path.split("/"), os.path.join):
            try:
                mode = os.lstat(f"{self._root}/{step}").st_mode
            except FileNotFoundError:
                return
            if step == path and stat.S_ISDIR(mode):
                new = self._move_aside(step)
                print(Message("Moved {old} to {new}, since it is now a file.", old=step, new=new))
            elif step != path and stat.S_ISREG(mode):
                new = self._move_aside(step)
                print(Message("Moved {old} to {new}, since it is now a folder.", old=step, new=new))

    def _move_aside(self, path: str) -> str:
        """Move a file or folder into the state folder, and return its new path."""
        new_path = f"{self._state}/replaced/{os.urandom(4).hex()}/{os.path.basename(path)}"
        self.replacement.move(path, new_path)
        return new_path

    def _load_records(self) -> None:
        with suppress(NotFound, msgspec.DecodeError):
            content = self._read(f"{self._state}/written.json")
            self._written = msgspec.json.decode(content, type=dict[str, list[str]])
        with suppress(NotFound):
            for line in self._read(f"{self._state}/origins").decode(errors="replace").split("\n"):
                if line:
                    path, _, origin = line.partition("\t")
                    self._origins[path] = origin

    def _save_records(self) -> None:
        """Write both records.

        `task` reads `origins`, to tell the Run where its script came from. It takes a script that
        is newer than that file for an edited one.
        """
        self._write(f"{self._state}/written.json", msgspec.json.encode(self._written))
        lines = [
            f"\n{path}\t{origin}" for path, origin in self._origins.items() if path in self._written
        ]
        self._write(f"{self._state}/origins", "".join(lines).encode())

    def _digest(self, path: str) -> str | None:
        """Return the SHA-256 of a file among the scripts, or None if there is no such file."""
        try:
            return sha256(self._read(path)).hexdigest()
        except NotFound:
            return None

    def _read(self, path: str) -> bytes:
        return script_files.read(self._root, path)

    def _write(self, path: str, content: bytes) -> None:
        self.replacement.write(path, content)


class SingleFileCopy(Copy):
    """The copy of a single file. The job's agent handles that, since it lies at the top."""

    def __init__(self, root: str, name: str, ask_agent: Callable[[str, object], Any]) -> None:
        super().__init__(root, name)
        self._name = name
        self._ask_agent = ask_agent

    def _read(self, path: str) -> bytes:
        if path != self._name:
            return super()._read(path)
        file = self._ask_agent("readPulledFile", {"name": path})
        if file is None:
            raise NotFound("there is no {path} among the scripts", path=path)
        return b64decode(file["content"])

    def _write(self, path: str, content: bytes) -> None:
        if path == self._name:
            file = {"name": path, "content": b64encode(content).decode()}
            self._ask_agent("placePulledFile", file)
        else:
            super()._write(path, content)


def _content(scratch_path: str) -> bytes:
    with open(scratch_path, "rb") as file:
        return file.read()
