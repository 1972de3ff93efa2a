"""Encrypts a stream of any length under a passphrase, with libsodium's `secretstream`.

A file holds `MAGIC`, a salt, the stream's header, a checksum of those three, an empty message and
then the content in messages of 64 KiB. Each message is authenticated together with its position,
and the last one is marked, so none can be changed, moved or dropped unnoticed. The checksum and the
empty message only tell a wrong passphrase from a damaged file.
"""

import io
import os
import zlib
from typing import TYPE_CHECKING, BinaryIO

from nacl import bindings, pwhash
from nacl.exceptions import CryptoError

from ql3.model.errors import Invalid

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

MAGIC = b"ql3 backup 2\n"
SALT_SIZE = pwhash.argon2id.SALTBYTES
MESSAGE_SIZE = 64 << 10
OVERHEAD = bindings.crypto_secretstream_xchacha20poly1305_ABYTES
"""The bytes that encryption adds to a message."""

_KEY_SIZE = bindings.crypto_secretstream_xchacha20poly1305_KEYBYTES
_HEADER_SIZE = bindings.crypto_secretstream_xchacha20poly1305_HEADERBYTES
_MORE_FOLLOWS = bindings.crypto_secretstream_xchacha20poly1305_TAG_MESSAGE
_FINAL = bindings.crypto_secretstream_xchacha20poly1305_TAG_FINAL
_CHECKSUM_SIZE = 4
# These are small enough for a router's memory, and slow enough to make guessing costly.
_ARGON2_PASSES = 4
_ARGON2_BYTES = 32 << 20


class Altered(Exception):
    """An encrypted file is not as it was written."""


def derive_key(passphrase: str, salt: bytes) -> bytes:
    """Return the key that a passphrase gives with this salt."""
    return pwhash.argon2id.kdf(
        _KEY_SIZE,
        passphrase.encode(errors="surrogateescape"),
        salt,
        opslimit=_ARGON2_PASSES,
        memlimit=_ARGON2_BYTES,
    )


def wrong_passphrase() -> Invalid:
    """Return the error for a passphrase that does not open a backup."""
    return Invalid("that is not the passphrase of this backup")


def is_encrypted(file: BinaryIO) -> bool:
    """Return whether a file begins as an encrypted one does."""
    return os.pread(file.fileno(), len(MAGIC), 0) == MAGIC


class Writer(io.RawIOBase):
    """Encrypts what is written to it into a file, which is whole only after `finish`."""

    def __init__(self, file: BinaryIO, passphrase: str) -> None:
        self._file = file
        self._waiting = bytearray()
        self._state = bindings.crypto_secretstream_xchacha20poly1305_state()
        salt = os.urandom(SALT_SIZE)
        key = derive_key(passphrase, salt)
        header = bindings.crypto_secretstream_xchacha20poly1305_init_push(self._state, key)
        file.write(MAGIC + salt + header + _checksum(salt + header))
        self._push(0, _MORE_FOLLOWS)

    def write(self, content: "ReadableBuffer") -> int:
        """Take more content, and write the messages that it fills."""
        view = memoryview(content)
        self._waiting += view
        while len(self._waiting) >= MESSAGE_SIZE:
            self._push(MESSAGE_SIZE, _MORE_FOLLOWS)
        return view.nbytes

    def finish(self) -> None:
        """Write the last message. It is never full, so a reader notices bytes that follow it."""
        self._push(len(self._waiting), _FINAL)

    def _push(self, size: int, tag: int) -> None:
        message = bytes(self._waiting[:size])
        del self._waiting[:size]
        self._file.write(
            bindings.crypto_secretstream_xchacha20poly1305_push(self._state, message, tag=tag)
        )


class Reader(io.RawIOBase):
    """Reads an encrypted file's content. It yields no byte that has not been authenticated."""

    def __init__(self, file: BinaryIO, passphrase: str) -> None:
        self._file = file
        file.seek(len(MAGIC))
        salt = file.read(SALT_SIZE)
        self._header = file.read(_HEADER_SIZE)
        checksum = file.read(_CHECKSUM_SIZE)
        self._empty_message = file.read(OVERHEAD)
        if checksum != _checksum(salt + self._header) or len(self._empty_message) < OVERHEAD:
            raise Altered
        self._content_offset = file.tell()
        self._key = derive_key(passphrase, salt)
        self.rewind()

    def rewind(self) -> None:
        """Go to the beginning of the content."""
        self._file.seek(self._content_offset)
        self._waiting = memoryview(b"")
        self._has_ended = False
        self._state = bindings.crypto_secretstream_xchacha20poly1305_state()
        bindings.crypto_secretstream_xchacha20poly1305_init_pull(
            self._state, self._header, self._key
        )
        try:
            self._pull(self._empty_message)
        except Altered:
            raise wrong_passphrase() from None

    def readinto(self, buffer: "WriteableBuffer") -> int:
        """Fill a buffer with at most one message, and return the number of bytes."""
        if not self._waiting and not self._has_ended:
            self._pull(self._file.read(MESSAGE_SIZE + OVERHEAD))
        target = memoryview(buffer)
        size = min(len(target), len(self._waiting))
        target[:size] = self._waiting[:size]
        self._waiting = self._waiting[size:]
        return size

    def _pull(self, ciphertext: bytes) -> None:
        try:
            message, tag = bindings.crypto_secretstream_xchacha20poly1305_pull(
                self._state, ciphertext
            )
        except CryptoError:
            raise Altered from None
        self._waiting = memoryview(message)
        self._has_ended = tag == _FINAL


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_SIZE)
