"""Changes several files among the scripts, so that either all of the changes last or none does."""

import os
import signal
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from ql3.deployment import script_files
from ql3.deployment.qinglong_tree import checkout, unfinished_mark
from ql3.model.errors import NotFound, Ql3Error
from ql3.model.messages import Message


class Replacement:
    """One pull's changes. An error or a stop inside its block takes them back.

    A pull that is killed cannot do that. It leaves a mark, and none of the folder's scripts
    starts until a later pull has finished.
    """

    def __init__(self, root: str, folder: str, scratch: str) -> None:
        self._root = root
        self._scratch = scratch
        self._folder = folder
        self._mark = unfinished_mark(folder)
        self._undo: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        self._follows_unfinished = self.is_marked()
        if self._follows_unfinished:
            for place in (self._folder, checkout(self._folder)):
                script_files.remove_drafts(self._root, place)
        self._old_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        script_files.write(self._root, self._mark, b"", 0o644)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            if error_type is None or (self._take_back() and not self._follows_unfinished):
                with suppress(NotFound):
                    script_files.remove(self._root, self._mark)
        finally:
            signal.signal(signal.SIGTERM, self._old_handler)

    def is_marked(self) -> bool:
        """Return whether a pull has begun to change files, and not finished."""
        return os.path.lexists(f"{self._root}/{self._mark}")

    def write(self, path: str, content: bytes, mode: int = 0o755) -> None:
        """Create or replace a file."""
        undo = self._prepare_undo(path)
        script_files.write(self._root, path, content, mode)
        self._undo.append(undo)

    def remove(self, path: str) -> None:
        """Delete a file."""
        undo = self._prepare_undo(path)
        script_files.remove(self._root, path)
        self._undo.append(undo)

    def move(self, path: str, new_path: str) -> None:
        """Move a file or folder to a path that is free."""
        script_files.rename(self._root, path, new_path)
        self._undo.append(partial(self._move_back, path, new_path))

    def _prepare_undo(self, path: str) -> Callable[[], None]:
        """Set a copy of a file aside, and return what would put it back."""
        try:
            content = script_files.read(self._root, path)
        except NotFound:
            return partial(script_files.remove, self._root, path)
        saved = f"{self._scratch}/old-{len(self._undo)}"
        with open(saved, "wb") as file:
            file.write(content)
        mode = stat.S_IMODE(os.lstat(f"{self._root}/{path}").st_mode)
        return partial(self._put_back, path, saved, mode)

    def _put_back(self, path: str, saved: str, mode: int) -> None:
        script_files.remove_all(self._root, path)
        with open(saved, "rb") as file:
            script_files.write(self._root, path, file.read(), mode)

    def _move_back(self, path: str, new_path: str) -> None:
        script_files.remove_all(self._root, path)  # Folders were made there for the new files.
        script_files.rename(self._root, new_path, path)

    def _take_back(self) -> bool:
        """Undo the changes, and return whether that worked."""
        try:
            for undo in reversed(self._undo):
                undo()
        except (Ql3Error, OSError) as error:
            print(Message("The old files could not be put back: {error}.", error=error))
            print(Message("These scripts will not start until a pull has finished."))
            return False
        if self._undo:
            print(Message("The pull could not finish, so every file is back as it was."))
        return True
