"""The secret files of a deployment, sealed under a passphrase (Argon2id, XSalsa20-Poly1305)."""

import os
from contextlib import suppress

import msgspec
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from ql3.deployment import private
from ql3.deployment.folder import Deployment
from ql3.model.errors import Unsafe
from ql3.operations.deployment.encrypted_files import SALT_SIZE, derive_key, wrong_passphrase

_MAX_KEY_FILE_SIZE = 1024

KeyFiles = dict[str, bytes]
"""The content of each secret file, by its path in the deployment."""


def read(deployment: Deployment) -> KeyFiles:
    """Read the secret files. One that cannot be read matters only if the database needs it."""
    keys = {}
    for path in [*deployment.key_files(), deployment.path("credential.json")]:
        with suppress(Unsafe):
            name = os.path.relpath(path, deployment.root)
            keys[name] = private.read(path, path, _MAX_KEY_FILE_SIZE)
    return keys


def write(keys: KeyFiles, root: str) -> None:
    """Write the secret files into a deployment's folder."""
    for name, content in keys.items():
        folder = os.path.join(root, os.path.basename(os.path.dirname(name)))
        os.makedirs(folder, 0o700, exist_ok=True)
        private.write(os.path.join(folder, os.path.basename(name)), content)


def seal(keys: KeyFiles, passphrase: str) -> bytes:
    """Return the secret files, encrypted."""
    salt = os.urandom(SALT_SIZE)
    return salt + SecretBox(derive_key(passphrase, salt)).encrypt(msgspec.json.encode(keys))


def unseal(sealed: bytes, passphrase: str) -> KeyFiles:
    """Return the secret files that `seal` encrypted."""
    try:
        box = SecretBox(derive_key(passphrase, salt=sealed[:SALT_SIZE]))
        return msgspec.json.decode(box.decrypt(sealed[SALT_SIZE:]), type=KeyFiles)
    except CryptoError:
        raise wrong_passphrase() from None
