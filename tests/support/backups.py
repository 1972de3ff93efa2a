"""Looks inside a backup."""

import gzip
import io
import tarfile

from ql3.operations.deployment import encrypted_files


def decrypted(path, passphrase):
    """Return the gzipped tar in a backup, which is also what release 0.1.0 wrote."""
    with open(path, "rb") as file:
        return encrypted_files.Reader(file, passphrase).readall()


def names_in(path, passphrase):
    """Return the names of a backup's members."""
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(decrypted(path, passphrase)))) as archive:
        return archive.getnames()
