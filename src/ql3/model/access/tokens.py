"""The text of keys and tokens, in QingLong 3's formats."""

import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256
from typing import NamedTuple

from ql3.model.errors import Unauthenticated


def encode_key(key: bytes) -> str:
    return urlsafe_b64encode(key).decode().rstrip("=")


def decode_key(text: str) -> bytes | None:
    """The 32 bytes that have exactly this spelling."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}", text):
        return None
    key = urlsafe_b64decode(text + "=")
    return key if encode_key(key) == text else None


def fingerprint(key: bytes) -> str:
    return sha256(
        b"qinglong.local-owner-pepper.summary.v1\0" + encode_key(key).encode()
    ).hexdigest()


class Token(NamedTuple):
    """A credential as its holder presents it, in QingLong 3's format."""

    credential_id: str
    secret: bytes

    @classmethod
    def parse(cls, text: str) -> "Token":
        found = re.fullmatch(r"ql3c_([A-Za-z0-9][A-Za-z0-9._:-]{0,63})_(.{43})", text)
        if not found or not (secret := decode_key(found[2])):
            raise Unauthenticated("that is not a ql3 token; `ql3 token add` makes one")
        return cls(found[1], secret)

    def text(self) -> str:
        return f"ql3c_{self.credential_id}_{encode_key(self.secret)}"

    def verifier(self, pepper: bytes) -> str:
        message = (
            b"qinglong-api-credential-v1\0" + self.credential_id.encode() + b"\0" + self.secret
        )
        return hmac.new(pepper, message, sha256).hexdigest()
