"""The one secret that a cluster's nodes share. Every other key lies in the database, encrypted under it."""

import os
import stat
from hashlib import sha256

from ql3.deployment import private
from ql3.model.access.tokens import encode_key
from ql3.model.errors import Unsafe

_SHORTEST = 32


def create(path: str) -> None:
    private.write(os.path.abspath(path), encode_key(os.urandom(32)).encode() + b"\n")


def read(path: str) -> bytes:
    """Links and group rights are allowed, since that is how container platforms mount a secret."""
    try:
        with open(path, "rb") as file:
            mode, text = os.fstat(file.fileno()).st_mode, file.read(4096).strip()
    except OSError as error:
        raise Unsafe(
            f"cluster_key_file cannot be read: {error.strerror}; copy the file from another node"
        ) from None
    if mode & stat.S_IRWXO:
        raise Unsafe(
            "cluster_key_file is open to every account, and so to every job; mend it with chmod 600"
        )
    if len(text) < _SHORTEST:
        raise Unsafe(f"cluster_key_file must hold at least {_SHORTEST} random characters")
    return sha256(b"ql3 cluster key\0" + text).digest()
