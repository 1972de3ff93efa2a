"""One archive of a live deployment, and the way back from it.

The archive is a gzipped tar of the database, the settings, the scripts, and `keys.sealed`: the
peppers, data keys and console credential under a passphrase (Argon2id, then XSalsa20-Poly1305).
"""

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from contextlib import closing
from io import BytesIO

import msgspec
from nacl import pwhash
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from ql3.deployment import private, settings
from ql3.deployment.folder import DATABASE, PACKAGES, RUNTIME, Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import Assurance
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.errors import Conflict, Invalid
from ql3.model.tasks.definitions import Schemas
from ql3.operations.operation import Call, Request, operation
from ql3.store import access, audit, restoration, schema
from ql3.store.dialects.sqlite import Sqlite

_KEYS = "keys.sealed"
_SCRIPTS = "scripts"
# Small enough for a router's memory, and slow enough to make guessing costly.
_ARGON2_PASSES, _ARGON2_BYTES = 4, 32 << 20
_SHORTEST_PASSPHRASE = 8


class Backup(Request, kw_only=True):
    path: str
    passphrase: str


@operation("backup", "deployment.manage", Assurance.STRONG, audit_reads=True)
def backup(call: Call, request: Backup) -> int:
    """Write the archive to a new file on this machine, and return its size."""
    deployment = call.deployment
    if not isinstance(call.db, Sqlite):
        raise Invalid("a cluster is backed up with pg_dump, its key file and its scripts volume")
    if len(request.passphrase) < _SHORTEST_PASSPHRASE:
        raise Invalid(f"the passphrase needs at least {_SHORTEST_PASSPHRASE} characters")
    if os.path.lexists(request.path):
        raise Conflict(f"{request.path} exists; choose another name")
    if (
        os.path.commonpath([scripts := os.path.realpath(deployment.scripts), deployment.root])
        == scripts
    ):
        raise Invalid(
            f"the scripts folder {scripts} holds the deployment, whose keys would go unsealed; move one"
        )
    with tempfile.TemporaryDirectory(
        prefix=".ql3-backup-", dir=os.path.dirname(request.path)
    ) as scratch:
        # The keys are read on both sides of the snapshot, so a rotation in between loses none.
        keys = _key_files(deployment)
        private.write(f"{scratch}/{DATABASE}", b"")
        call.db.snapshot(f"{scratch}/{DATABASE}")
        sealed = _seal(_key_files(deployment) | keys, request.passphrase)
        with open(draft := f"{scratch}/archive", "wb") as file:
            os.fchmod(file.fileno(), 0o600)
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
                member = tarfile.TarInfo(_KEYS)
                member.size = len(sealed)
                archive.addfile(member, BytesIO(sealed))
                archive.add(f"{scratch}/{DATABASE}", DATABASE)
                for name, path in (
                    (settings.FILE, deployment.path(settings.FILE)),
                    (_SCRIPTS, deployment.scripts),
                ):
                    if os.path.exists(path):
                        archive.add(os.path.realpath(path), name, filter=_worth_keeping)
            file.flush()
            os.fsync(file.fileno())
        os.rename(draft, request.path)
    return os.path.getsize(request.path)


def _worth_keeping(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """What ql3 installs again by itself stays out."""
    installed = member.name == f"{_SCRIPTS}/{RUNTIME}" or os.path.basename(member.name) == PACKAGES
    return None if member.isdev() or installed or ".ql3-backup-" in member.name else member


def _key_files(deployment: Deployment) -> dict[str, bytes]:
    paths = [
        f"{folder}/{name}" for folder in deployment.keyrings.values() for name in os.listdir(folder)
    ]
    return {
        os.path.relpath(path, deployment.root): private.read(path, path, 1024)
        for path in (*paths, deployment.path("credential.json"))
        if os.path.exists(path)
    }


def _box(passphrase: str, salt: bytes) -> SecretBox:
    return SecretBox(
        pwhash.argon2id.kdf(
            SecretBox.KEY_SIZE, passphrase.encode(), salt, _ARGON2_PASSES, _ARGON2_BYTES
        )
    )


def _seal(files: dict[str, bytes], passphrase: str) -> bytes:
    salt = os.urandom(pwhash.argon2id.SALTBYTES)
    return salt + _box(passphrase, salt).encrypt(msgspec.json.encode(files))


def _unseal(sealed: bytes, passphrase: str) -> dict[str, bytes]:
    salt, rest = sealed[: pwhash.argon2id.SALTBYTES], sealed[pwhash.argon2id.SALTBYTES :]
    try:
        return msgspec.json.decode(_box(passphrase, salt).decrypt(rest), type=dict[str, bytes])
    except CryptoError:
        raise Invalid("that is not the passphrase of this backup") from None


def restore(deployment: Deployment, path: str, passphrase: str) -> None:
    """Unpack an archive into an empty folder. No due time before now will fire."""
    root = deployment.root
    if os.path.isdir(root) and set(os.listdir(root)) - {"lost+found"}:
        raise Conflict(
            f"{root} is not empty, and a restore overwrites nothing; name a new folder with --root"
        )
    os.makedirs(root, 0o700, exist_ok=True)
    os.chmod(root, 0o700)
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        _unpack(path, scratch, passphrase)
        with (
            closing(Sqlite(f"{scratch}/{DATABASE}", deployment.wake)) as db,
            db.migration_transaction(),
        ):
            schema.migrate(db)
            restoration.settle(db, Schemas(), db.now_ms())
            audit.record(db, "deployment.restore", access.owners(db, DEFAULT_PROJECT)[0])
        scripts = deployment.path(Settings.load({"root": scratch}, os.environ).scripts)
        if os.path.isdir(scripts) and os.listdir(scripts):
            raise Conflict(
                f"the scripts folder {scripts} is not empty, and a restore overwrites nothing"
            )
        if os.path.isdir(f"{scratch}/{_SCRIPTS}"):
            shutil.copytree(f"{scratch}/{_SCRIPTS}", scripts, symlinks=True, dirs_exist_ok=True)
        # The database goes last: it is what makes the folder a deployment.
        for name in sorted(
            set(os.listdir(scratch)) - {_SCRIPTS}, key=lambda name: name == DATABASE
        ):
            os.rename(f"{scratch}/{name}", f"{root}/{name}")
    os.sync()


def _confined(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo:
    """A link among the scripts may point anywhere, but nothing is written through one."""
    for name in (member.name, *[member.linkname] * member.islnk()):
        if member.isdev() or not os.path.realpath(os.path.join(folder, name)).startswith(
            folder + "/"
        ):
            raise tarfile.TarError("a member leads out of the folder")
    member.mode &= 0o777
    return member


def _unpack(path: str, scratch: str, passphrase: str) -> None:
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            first = archive.next()
            sealed = (
                archive.extractfile(first)
                if first and first.name == _KEYS and first.size < 1 << 20
                else None
            )
            if not sealed:
                raise tarfile.TarError("it holds no keys")
            keys = _unseal(sealed.read(), passphrase)
            archive.extraction_filter = lambda member, _: (
                member
            )  # Debian 12's Python has no filters of its own.
            archive.extractall(
                scratch, (_confined(each, scratch) for each in archive if each.name != _KEYS)
            )
            while stream.read(
                1 << 20
            ):  # The checksum is compared only at the end, which tar stops short of.
                pass
        # Root unpacks files with the owners that they had. That suits only the scripts.
        os.lchown(f"{scratch}/{DATABASE}", os.geteuid(), os.getegid())
        private.check_file(f"{scratch}/{DATABASE}", "the database in the backup")
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, FileNotFoundError) as error:
        raise Invalid(f"{path} is not a whole ql3 backup: {error}") from None
    for name, content in keys.items():
        folder = os.path.join(scratch, os.path.basename(os.path.dirname(name)))
        os.makedirs(folder, 0o700, exist_ok=True)
        private.write(os.path.join(folder, os.path.basename(name)), content)
