"""The one secret that a cluster's nodes share.

Every other key lies in the database, encrypted under it.
"""

import os
import stat
from hashlib import sha256

from ql3.deployment import private
from ql3.model.access.tokens import encode_key
from ql3.model.errors import Unsafe

_RANDOM_BYTES = 32
_MIN_LENGTH = 32
_MAX_LENGTH = 4096


def create(path: str) -> None:
    """Write a new random key to a private file."""
    text = encode_key(os.urandom(_RANDOM_BYTES))
    private.write(os.path.abspath(path), f"{text}\n".encode())


def read(path: str) -> bytes:
    """Return the key that a file's text stands for.

    Links and group rights are allowed, since that is how container platforms mount a secret.
    """
    try:
        with open(path, "rb") as file:
            mode = os.fstat(file.fileno()).st_mode
            text = file.read(_MAX_LENGTH).strip()
    except OSError as error:
        raise Unsafe(
            "cluster_key_file cannot be read: {cause}; copy the file from another node",
            cause=error.strerror,
        ) from None
    if mode & stat.S_IRWXO:
        raise Unsafe(
            "cluster_key_file is open to every account, and so to every job; mend it with chmod 600"
        )
    if len(text) < _MIN_LENGTH:
        raise Unsafe(
            "cluster_key_file must hold at least {count} random characters", count=_MIN_LENGTH
        )
    return sha256(b"ql3 cluster key\0" + text).digest()
