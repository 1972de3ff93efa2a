"""Peppers and data keys. The database holds their fingerprints.

The keys themselves lie in private files, or for a cluster in the database, under the cluster's key.
"""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Literal, NamedTuple

from ql3.deployment import cluster_key, private
from ql3.deployment.folder import Deployment
from ql3.model.access.tokens import decode_key, encode_key, fingerprint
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
        self._cluster_key_file = (
            deployment.settings.cluster_key_file if deployment.clustered else None
        )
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
                key = self._fetch(record)
            except Unsafe as error:
                raise Unavailable(str(error), "KEY_UNAVAILABLE") from None
            if not key or fingerprint(key) != record.fingerprint:
                raise Unavailable(
                    f"the key {key_id} is not this database's; restore its file", "KEY_UNAVAILABLE"
                )
            self._known[key_id] = key
        return self._known[key_id]

    def _fetch(self, record: KeyRecord) -> bytes | None:
        if self._cluster_key_file is None:
            return decode_key(
                private.read(self._path(record), f"the key {record.key_id}", 43).decode("latin-1")
            )
        wrapped = self._db.value("SELECT wrapped FROM keys WHERE key_id = ?", record.key_id)
        if not (
            key := _decrypt(cluster_key.read(self._cluster_key_file), wrapped or "", record.key_id)
        ):
            raise Unsafe(
                "cluster_key_file does not hold this cluster's key; copy the file from another node"
            )
        return key

    def add(self, record: KeyRecord, key: bytes) -> None:
        """A key's file is durable before any row can refer to it."""
        if self._cluster_key_file is None:
            private.write(self._path(record), encode_key(key).encode())
        self._db.insert("keys", [record])
        if self._cluster_key_file is not None:
            wrapped = _encrypt(cluster_key.read(self._cluster_key_file), key, record.key_id)
            self._db.execute("UPDATE keys SET wrapped = ? WHERE key_id = ?", wrapped, record.key_id)

    def rotate(self, purpose: Purpose, now_ms: int) -> str:
        key = os.urandom(32)
        record = KeyRecord(
            f"{purpose}-{os.urandom(4).hex()}", purpose, "active", fingerprint(key), now_ms
        )
        self._db.execute(
            "UPDATE keys SET state = 'retired' WHERE purpose = ? AND state = 'active'", purpose
        )
        self.add(record, key)
        return record.key_id

    def destroy(self, key_id: str) -> None:
        self._db.execute(
            "UPDATE keys SET state = 'destroyed', wrapped = NULL WHERE key_id = ?", key_id
        )

    def erase_destroyed(self) -> None:
        """Remove the files of keys whose destruction has committed."""
        for record in self._db.select(KeyRecord, "FROM keys t WHERE state = 'destroyed'"):
            with suppress(FileNotFoundError):
                os.unlink(self._path(record))

    def encrypt(self, plain: bytes, place: str) -> Ciphertext:
        """`place` names the row, so that a ciphertext copied to another row does not open."""
        self._db.lock("secrets")  # A rotation must not miss a row that is still being written.
        key_id = self.active("data")
        return Ciphertext(key_id, _encrypt(self.material(key_id), plain, place))

    def decrypt(self, ciphertext: Ciphertext, place: str) -> bytes:
        if (plain := _decrypt(self.material(ciphertext.key_id), ciphertext.sealed, place)) is None:
            raise Damaged(f"{place} cannot be decrypted; set it again")
        return plain

    def _path(self, record: KeyRecord) -> str:
        suffix = "pepper" if record.purpose == "pepper" else "key"
        return f"{self._folders[record.purpose]}/{encode_key(record.key_id.encode())}.{suffix}"


def _encrypt(key: bytes, plain: bytes, place: str) -> str:
    from nacl.secret import Aead

    return b64encode(Aead(key).encrypt(plain, place.encode())).decode()


def _decrypt(key: bytes, sealed: str, place: str) -> bytes | None:
    from nacl.exceptions import CryptoError
    from nacl.secret import Aead

    try:
        return Aead(key).decrypt(b64decode(sealed), place.encode())
    except (CryptoError, ValueError):
        return None
