"""Keeps a large upload for a form of several steps, so that the browser need not send it again.

A backup holds secrets, so the kept file has no name, and cannot outlast the panel's process.
Another node, or the next process, does not have it, and the form must allow for that.
"""

import os
import threading
import time
import weakref
from hashlib import file_digest
from typing import NamedTuple

from starlette.datastructures import UploadFile

KEPT_SECONDS = 30 * 60
_WORTH_KEEPING = 8 << 20


class Upload:
    """An uploaded file, which stays on the disk for as long as this object is in use."""

    def __init__(self, sent: UploadFile) -> None:
        # Asking for the descriptor moves a small file from memory to the disk.
        descriptor = os.dup(sent.file.fileno())
        weakref.finalize(self, os.close, descriptor)
        sent.file.flush()
        self.name = sent.filename or ""
        self.size = os.fstat(descriptor).st_size
        self.path = f"/proc/self/fd/{descriptor}"
        """Whoever opens this reads from a position of their own."""
        with open(self.path, "rb") as file:
            self.digest = file_digest(file, "sha256").hexdigest()


class _Kept(NamedTuple):
    upload: Upload
    until: float


class KeptUploads:
    """Each person's latest large upload."""

    def __init__(self) -> None:
        self._by_user: dict[str, _Kept] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._by_user)

    def keep(self, user_id: str, upload: Upload) -> bool:
        """Keep an upload in place of this person's last, if it is large. Return whether it is."""
        if upload.size < _WORTH_KEEPING:
            return False
        with self._lock:
            self._by_user[user_id] = _Kept(upload, time.monotonic() + KEPT_SECONDS)
        return True

    def find(self, user_id: str, digest: str) -> Upload | None:
        """Return this person's upload, if it is the one with that digest."""
        kept = self._by_user.get(user_id)
        return kept.upload if kept and kept.upload.digest == digest else None

    def drop_expired(self, now: float) -> None:
        """Let go of the uploads whose time is over. `now` is of the monotonic clock."""
        with self._lock:
            self._by_user = {user: kept for user, kept in self._by_user.items() if kept.until > now}
