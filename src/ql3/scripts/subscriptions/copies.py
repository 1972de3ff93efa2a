"""What pulls have written among the scripts, and how one replaces it without losing an edit."""

import fcntl
import os
import shutil
import stat
from contextlib import suppress
from hashlib import sha256
from itertools import accumulate

import msgspec

from ql3.deployment import script_files
from ql3.deployment.folder import PULLS
from ql3.model.errors import Conflict, Invalid, NotFound

_EDITED = ", edited here"


class Copy:
    """A subscription's files. Pulls of one take turns.

    `written` holds the digests that pulls gave each file. A file with any other digest is the user's, and stays.
    """

    def __init__(self, root: str, folder: str) -> None:
        self._root, self._state = root, f"{PULLS}/{folder}"
        self.scratch = f"{root}/{self._state}/fetched"
        self._written: dict[str, list[str]] = {}
        self._origins: dict[str, str] = {}

    def __enter__(self) -> "Copy":
        os.makedirs(f"{self._root}/{self._state}", exist_ok=True)
        self._lock = os.open(f"{self._root}/{self._state}/lock", os.O_RDWR | os.O_CREAT, 0o644)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        shutil.rmtree(self.scratch, ignore_errors=True)
        os.mkdir(self.scratch, 0o700)
        with suppress(NotFound, msgspec.DecodeError):
            self._written = msgspec.json.decode(
                self._read(f"{self._state}/written.json"), type=dict[str, list[str]]
            )
        with suppress(NotFound):
            lines = self._read(f"{self._state}/origins").decode(errors="replace").split("\n")
            self._origins = dict(line.partition("\t")[::2] for line in lines if line)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        os.close(self._lock)

    def update(self, origin: str, files: dict[str, str]) -> None:
        for path in files:
            self._make_way(path)
        wanted = {path: sha256(_content(held)).hexdigest() for path, held in files.items()}
        present = {path: self._digest(path) for path in files}
        differing = [path for path in files if present[path] != wanted[path]]
        edited = {
            path
            for path in differing
            if present[path] not in (None, *self._written.get(path, [present[path]]))
        }
        changed = [path for path in differing if path not in edited]
        unknown = [path for path in changed if present[path] and path not in self._written]
        for path in self._origins.keys() & self._written.keys():
            with suppress(Conflict, Invalid):
                if (present[path] if path in files else self._digest(path)) not in self._written[
                    path
                ]:
                    self._origins[path] = self._origins[path].removesuffix(_EDITED) + _EDITED
        if changed:
            # Until the last file is in place, a crash or a starting job may find either version.
            self._record({path: [*self._written.get(path, []), wanted[path]] for path in changed})
            self._mark(dict.fromkeys(changed, f"{origin}, or the pull before it"))
        for path in unknown:
            self._write(f"{self._state}/replaced/{path}", self._read(path))
        for path in changed:
            self._write(path, _content(files[path]))
        self._record({path: [wanted[path]] for path in files if path not in edited})
        self._mark({path: origin for path in files if path not in edited})
        print(f"Files written: {len(changed):,}." if changed else "No file has changed.")
        if unknown:
            print(
                f"{len(unknown):,} of them were here before any pull. Those copies are in {self._state}/replaced."
            )
        for path in sorted(edited):
            print(f"Kept {path}, which was edited here. Delete it to get the subscription's.")

    def remove_others(self, files: dict[str, str]) -> None:
        for path in sorted(self._written.keys() - files.keys()):
            with suppress(Conflict, Invalid):
                if (digest := self._digest(path)) in self._written[path]:
                    script_files.remove(self._root, path)
                    print(f"Deleted {path}.")
                elif digest:  # It is still the user's if the script comes back.
                    continue
            del self._written[path]
        self._record({})
        self._mark({})

    def _make_way(self, path: str) -> None:
        """Upstream, a file may become a folder, or the reverse. What is in the way may hold the user's work."""
        for step in accumulate(path.split("/"), os.path.join):
            try:
                mode = os.lstat(f"{self._root}/{step}").st_mode
            except FileNotFoundError:
                return
            if stat.S_ISDIR(mode) if step == path else stat.S_ISREG(mode):
                aside = f"{self._state}/replaced/{os.urandom(4).hex()}/{os.path.basename(step)}"
                script_files.rename(self._root, step, aside)
                print(
                    f"Moved {step} to {aside}, since it is now a {'file' if step == path else 'folder'}."
                )

    def _digest(self, path: str) -> str | None:
        try:
            return sha256(self._read(path)).hexdigest()
        except NotFound:
            return None

    def _record(self, digests: dict[str, list[str]]) -> None:
        self._written |= digests
        self._write(f"{self._state}/written.json", msgspec.json.encode(self._written))

    def _mark(self, origins: dict[str, str]) -> None:
        """`task` reads this, to tell the Run where its script came from. It takes a newer file for an edited one."""
        self._origins |= origins
        lines = (
            f"\n{path}\t{origin}" for path, origin in self._origins.items() if path in self._written
        )
        self._write(f"{self._state}/origins", "".join(lines).encode())

    def _read(self, path: str) -> bytes:
        return script_files.read(self._root, path)

    def _write(self, path: str, content: bytes) -> None:
        script_files.write(self._root, path, content)


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
