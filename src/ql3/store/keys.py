"""Peppers and data keys. The material lies in private files, and the database holds its fingerprint."""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Literal, NamedTuple

from ql3.deployment import private
from ql3.deployment.folder import Deployment
from ql3.model.access import decode_key, encode_key, fingerprint
from ql3.model.errors import Damaged, Unavailable, Unsafe
from ql3.model.fields import Record
from ql3.store.database import Database

Purpose = Literal["pepper", "data"]


class KeyRecord(Record):
    key_id: str
    purpose: Purpose
    state: Literal["active", "retired", "destroyed"]
    fingerprint: str
    created_at_ms: int


class Ciphertext(NamedTuple):
    key_id: str
    sealed: str


class Keyring:
    def __init__(self, db: Database, deployment: Deployment) -> None:
        self._db = db
        self._folders = deployment.keyrings
        self._known: dict[str, bytes] = {}

    def usable(self, purpose: Purpose) -> list[KeyRecord]:
        """The active key, then the retired ones."""
        rest = "FROM keys t WHERE purpose = ? AND state <> 'destroyed' ORDER BY state, created_at_ms DESC"
        return self._db.select(KeyRecord, rest, purpose)

    def active(self, purpose: Purpose) -> str:
        return self.usable(purpose)[0].key_id

    def material(self, key_id: str) -> bytes:
        if key_id not in self._known:
            (record,) = self._db.select(KeyRecord, "FROM keys t WHERE key_id = ?", key_id)
            try:
                key = decode_key(private.read(self._path(record), f"the key {key_id}", 43).decode("latin-1"))
            except Unsafe as error:
                raise Unavailable(str(error), "KEY_UNAVAILABLE") from None
            if not key or fingerprint(key) != record.fingerprint:
                raise Unavailable(f"the key {key_id} is not this database's; restore its file", "KEY_UNAVAILABLE")
            self._known[key_id] = key
        return self._known[key_id]

    def rotate(self, purpose: Purpose, now_ms: int) -> str:
        """Make a new active key. Its file is durable before any row can refer to it."""
        key = os.urandom(32)
        record = KeyRecord(f"{purpose}-{os.urandom(4).hex()}", purpose, "active", fingerprint(key), now_ms)
        private.write(self._path(record), encode_key(key).encode())
        self._db.execute("UPDATE keys SET state = 'retired' WHERE purpose = ? AND state = 'active'", purpose)
        self._db.insert("keys", [record])
        return record.key_id

    def destroy(self, key_id: str) -> None:
        self._db.execute("UPDATE keys SET state = 'destroyed' WHERE key_id = ?", key_id)

    def erase_destroyed(self) -> None:
        """Remove the files of keys whose destruction has committed."""
        for record in self._db.select(KeyRecord, "FROM keys t WHERE state = 'destroyed'"):
            with suppress(FileNotFoundError):
                os.unlink(self._path(record))

    def encrypt(self, plain: bytes, place: str) -> Ciphertext:
        """`place` names the row, so that a ciphertext copied to another row does not open."""
        from nacl.secret import Aead

        self._db.lock("secrets")  # A rotation must not miss a row that is still being written.
        key_id = self.active("data")
        return Ciphertext(key_id, b64encode(Aead(self.material(key_id)).encrypt(plain, place.encode())).decode())

    def decrypt(self, ciphertext: Ciphertext, place: str) -> bytes:
        from nacl.exceptions import CryptoError
        from nacl.secret import Aead

        try:
            return Aead(self.material(ciphertext.key_id)).decrypt(b64decode(ciphertext.sealed), place.encode())
        except (CryptoError, ValueError):
            raise Damaged(f"{place} cannot be decrypted; set it again") from None

    def _path(self, record: KeyRecord) -> str:
        suffix = "pepper" if record.purpose == "pepper" else "key"
        return f"{self._folders[record.purpose]}/{encode_key(record.key_id.encode())}.{suffix}"
