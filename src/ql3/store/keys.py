"""Peppers and data keys. The database holds their fingerprints.

The keys themselves lie in private files. A cluster keeps them in the database instead, encrypted
under the cluster's key.
"""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Literal, NamedTuple

from ql3.deployment import cluster_key, private
from ql3.deployment.folder import Deployment, remove_database
from ql3.model.access.tokens import KEY_SIZE, KEY_TEXT_SIZE, decode_key, encode_key, fingerprint
from ql3.model.errors import Damaged, Unavailable, Unsafe
from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.store.database import Database

Purpose = Literal["pepper", "data"]

_KEY_ID_SIZE = 4


class KeyRecord(Record):
    """What the database knows of a key."""

    key_id: str
    purpose: Purpose
    state: Literal["active", "retired", "destroyed"]
    fingerprint: str
    created_at_ms: int


class Ciphertext(NamedTuple):
    """An encrypted value in base64, and the key that opens it."""

    key_id: str
    sealed: str


class Keyring:
    """A deployment's keys. Each is read once, and checked against its fingerprint."""

    def __init__(self, db: Database, deployment: Deployment) -> None:
        self._db = db
        self._root = deployment.root
        self._folders = deployment.keyrings
        self._upgrade_copy = deployment.upgrade_copy
        self._cluster_key_file = (
            deployment.settings.cluster_key_file if deployment.clustered else None
        )
        self._loaded: dict[str, bytes] = {}

    def usable(self, purpose: Purpose) -> list[KeyRecord]:
        """Return the active key, then the retired ones."""
        return self._db.records(
            KeyRecord,
            """
            SELECT key_id, purpose, state, fingerprint, created_at_ms
            FROM keys
            WHERE purpose = $purpose AND state <> 'destroyed'
            ORDER BY state, created_at_ms DESC
            """,
            purpose=purpose,
        )

    def active(self, purpose: Purpose) -> str:
        """Return the id of the key that new values get."""
        return self.usable(purpose)[0].key_id

    def retired(self, purpose: Purpose) -> list[str]:
        """Return the ids of the keys that only older values need."""
        return [key.key_id for key in self.usable(purpose) if key.state == "retired"]

    def material(self, key_id: str) -> bytes:
        """Return a key's bytes."""
        if key_id not in self._loaded:
            self._loaded[key_id] = self._load(key_id)
        return self._loaded[key_id]

    def _load(self, key_id: str) -> bytes:
        """Read a key, and check that it is the one that the database knows."""
        (record,) = self._db.records(
            KeyRecord,
            """
            SELECT key_id, purpose, state, fingerprint, created_at_ms
            FROM keys
            WHERE key_id = $key_id
            """,
            key_id=key_id,
        )
        try:
            if self._cluster_key_file is None:
                key = self._read_file(record)
            else:
                key = self._unwrap(key_id, cluster_key.read(self._cluster_key_file))
        except Unsafe as error:
            raise Unavailable(error.message, code="KEY_UNAVAILABLE") from None
        if not key or fingerprint(key) != record.fingerprint:
            raise Unavailable(
                "the key {key} is not this database's; restore its file",
                code="KEY_UNAVAILABLE",
                key=key_id,
            )
        return key

    def _read_file(self, record: KeyRecord) -> bytes | None:
        """Return the key in a key's file, or None if the file holds something else."""
        description = Message("the key {key}", key=record.key_id)
        path = self._path(record)
        if not os.path.lexists(path):
            raise Unsafe(
                "{problem}; put it back, or restore a backup with "
                "`ql3 restore ARCHIVE --root NEW_FOLDER`",
                problem=Message(
                    "the file {name} of the key {key} is missing",
                    name=os.path.relpath(path, self._root),
                    key=record.key_id,
                ),
            )
        text = private.read(path, description, KEY_TEXT_SIZE)
        return decode_key(text.decode("latin-1"))

    def _unwrap(self, key_id: str, wrapping_key: bytes) -> bytes:
        """Return a key that a cluster keeps in its database."""
        wrapped = self._db.value("SELECT wrapped FROM keys WHERE key_id = $key_id", key_id=key_id)
        key = _decrypt(wrapping_key, wrapped or "", place=key_id)
        if not key:
            raise Unsafe(
                "cluster_key_file does not hold this cluster's key; copy the file from another node"
            )
        return key

    def add(self, record: KeyRecord, key: bytes) -> None:
        """Store a key. Its file is durable before any row can refer to it."""
        if self._cluster_key_file is None:
            private.write(self._path(record), encode_key(key).encode())
            self._db.insert("keys", [record])
            return
        self._db.insert("keys", [record])
        self._db.execute(
            "UPDATE keys SET wrapped = $wrapped WHERE key_id = $key_id",
            wrapped=_encrypt(cluster_key.read(self._cluster_key_file), key, place=record.key_id),
            key_id=record.key_id,
        )

    def rotate(self, purpose: Purpose, now_ms: int) -> str:
        """Retire the active key, make a new one, and return its id."""
        key = os.urandom(KEY_SIZE)
        record = KeyRecord(
            key_id=f"{purpose}-{os.urandom(_KEY_ID_SIZE).hex()}",
            purpose=purpose,
            state="active",
            fingerprint=fingerprint(key),
            created_at_ms=now_ms,
        )
        self._db.execute(
            "UPDATE keys SET state = 'retired' WHERE purpose = $purpose AND state = 'active'",
            purpose=purpose,
        )
        self.add(record, key)
        return record.key_id

    def destroy(self, key_id: str) -> None:
        """Mark a key as destroyed. Call `erase_destroyed` after the commit."""
        self._db.execute(
            "UPDATE keys SET state = 'destroyed', wrapped = NULL WHERE key_id = $key_id",
            key_id=key_id,
        )

    def erase_destroyed(self) -> None:
        """Remove the files of keys whose destruction has committed.

        The copy that an upgrade saved goes too. It needs those keys, and a leaked one opens it.
        """
        remove_database(self._upgrade_copy)
        destroyed = self._db.records(
            KeyRecord,
            """
            SELECT key_id, purpose, state, fingerprint, created_at_ms
            FROM keys
            WHERE state = 'destroyed'
            """,
        )
        for record in destroyed:
            with suppress(FileNotFoundError):
                os.unlink(self._path(record))

    def encrypt(self, plain: bytes, place: str) -> Ciphertext:
        """Encrypt a value under the active data key.

        `place` names the row, so that a ciphertext copied to another row does not open. It is part
        of what is stored, so its English text must never change.
        """
        self._db.lock("secrets")  # A rotation must not miss a row that is still being written.
        key_id = self.active("data")
        return Ciphertext(key_id=key_id, sealed=_encrypt(self.material(key_id), plain, place=place))

    def decrypt(self, ciphertext: Ciphertext, place: str) -> bytes:
        """Decrypt the value that was encrypted for this place."""
        plain = _decrypt(self.material(ciphertext.key_id), ciphertext.sealed, place=place)
        if plain is None:
            raise Damaged("{place} cannot be decrypted; set it again", place=place)
        return plain

    def _path(self, record: KeyRecord) -> str:
        """Return the path of a key's file."""
        suffix = "pepper" if record.purpose == "pepper" else "key"
        return f"{self._folders[record.purpose]}/{encode_key(record.key_id.encode())}.{suffix}"


def _encrypt(key: bytes, plain: bytes, *, place: str) -> str:
    """Return a ciphertext in base64. NaCl is imported on use, since most commands need none."""
    from nacl.secret import Aead

    return b64encode(Aead(key).encrypt(plain, place.encode())).decode()


def _decrypt(key: bytes, sealed: str, *, place: str) -> bytes | None:
    """Return the plain bytes, or None if the key, the place or the ciphertext is wrong."""
    from nacl.exceptions import CryptoError
    from nacl.secret import Aead

    try:
        return Aead(key).decrypt(b64decode(sealed), place.encode())
    except (CryptoError, ValueError):
        return None
