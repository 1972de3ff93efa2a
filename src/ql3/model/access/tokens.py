"""The text of keys and tokens, in QingLong 3's formats."""

import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256
from typing import NamedTuple

from ql3.model.errors import Unauthenticated

KEY_SIZE = 32
"""The bytes in a key, and in a token's secret."""
KEY_TEXT_SIZE = 43
"""The characters in such a key's text."""

_KEY = rf"[A-Za-z0-9_-]{{{KEY_TEXT_SIZE}}}"
_TOKEN = rf"ql3c_(?P<id>[A-Za-z0-9][A-Za-z0-9._:-]{{0,63}})_(?P<secret>{_KEY})"


def encode_key(key: bytes) -> str:
    """Return a key as unpadded base64url."""
    return urlsafe_b64encode(key).decode().rstrip("=")


def decode_key(text: str) -> bytes | None:
    """Return the key that has exactly this spelling, or None."""
    if not re.fullmatch(_KEY, text):
        return None
    key = urlsafe_b64decode(text + "=")
    return key if encode_key(key) == text else None


def fingerprint(key: bytes) -> str:
    """Return the digest by which the database recognizes a key."""
    message = b"qinglong.local-owner-pepper.summary.v1\0" + encode_key(key).encode()
    return sha256(message).hexdigest()


class Token(NamedTuple):
    """A credential as its holder presents it."""

    credential_id: str
    secret: bytes

    @classmethod
    def parse(cls, text: str) -> "Token":
        """Read a token from its text."""
        if match := re.fullmatch(_TOKEN, text):
            secret = decode_key(match["secret"])
            if secret is not None:
                return cls(credential_id=match["id"], secret=secret)
        raise Unauthenticated("that is not a ql3 token; `ql3 token add` makes one")

    def text(self) -> str:
        """Return the text that the holder keeps."""
        return f"ql3c_{self.credential_id}_{encode_key(self.secret)}"

    def verifier(self, pepper: bytes) -> str:
        """Return the digest that is stored in place of the secret."""
        parts = (b"qinglong-api-credential-v1", self.credential_id.encode(), self.secret)
        return hmac.new(pepper, b"\0".join(parts), sha256).hexdigest()
