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
from ql3.deployment.folder import DATABASE, LOST_AND_FOUND, PACKAGES, RUNTIME, Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid
from ql3.model.messages import Message
from ql3.model.tasks.definitions import Schemas
from ql3.operations.deployment import bootstrap
from ql3.operations.operation import Call, Request, operation
from ql3.store import audit, restoration, schema
from ql3.store.dialects.sqlite import Sqlite

_KEYS = "keys.sealed"
_SCRIPTS = "scripts"
_SCRATCH_PREFIX = ".ql3-backup-"
_MAX_KEY_FILE_SIZE = 1024
_MAX_SEALED_KEYS_SIZE = 1 << 20
_READ_SIZE = 1 << 20
_SHORTEST_PASSPHRASE = 8
# These are small enough for a router's memory, and slow enough to make guessing costly.
_ARGON2_PASSES = 4
_ARGON2_BYTES = 32 << 20

KeyFiles = dict[str, bytes]
"""The content of each secret file, by its path in the deployment."""


class Backup(Request, kw_only=True):
    path: str
    passphrase: str


@operation("backup", "deployment.manage", Assurance.STRONG, audit_reads=True)
def backup(call: Call, request: Backup) -> int:
    """Write the archive to a new file on this machine, and return its size."""
    deployment = call.deployment
    if not isinstance(call.db, Sqlite):
        raise Invalid("a cluster is backed up with pg_dump, its key file and its scripts volume")
    _check_backup(deployment, request)
    folder = os.path.dirname(request.path)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=folder) as scratch:
        snapshot = f"{scratch}/{DATABASE}"
        draft = f"{scratch}/archive"
        # The keys are read on both sides of the snapshot, so a rotation in between loses none.
        keys_before = _read_keys(deployment)
        private.write(snapshot, b"")
        call.db.snapshot(snapshot)
        sealed_keys = _seal(_read_keys(deployment) | keys_before, request.passphrase)
        _write_archive(draft, deployment, snapshot=snapshot, sealed_keys=sealed_keys)
        os.rename(draft, request.path)
    return os.path.getsize(request.path)


def _check_backup(deployment: Deployment, request: Backup) -> None:
    if len(request.passphrase) < _SHORTEST_PASSPHRASE:
        raise Invalid(
            "the passphrase needs at least {count} characters", count=_SHORTEST_PASSPHRASE
        )
    if os.path.lexists(request.path):
        raise Conflict("{path} exists; choose another name", path=request.path)
    scripts = os.path.realpath(deployment.scripts)
    if os.path.commonpath([scripts, deployment.root]) == scripts:
        raise Invalid(
            "the scripts folder {path} holds the deployment, whose keys would go unsealed; "
            "move one",
            path=scripts,
        )


def _write_archive(path: str, deployment: Deployment, *, snapshot: str, sealed_keys: bytes) -> None:
    optional = {settings.FILE: deployment.path(settings.FILE), _SCRIPTS: deployment.scripts}
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
            member = tarfile.TarInfo(_KEYS)
            member.size = len(sealed_keys)
            archive.addfile(member, BytesIO(sealed_keys))
            archive.add(snapshot, DATABASE)
            for name, source in optional.items():
                if os.path.exists(source):
                    archive.add(os.path.realpath(source), name, filter=_worth_keeping)
        file.flush()
        os.fsync(file.fileno())


def _worth_keeping(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leave out devices, this backup's own scratch folder, and what ql3 installs by itself."""
    installed = member.name == f"{_SCRIPTS}/{RUNTIME}" or os.path.basename(member.name) == PACKAGES
    if member.isdev() or installed or _SCRATCH_PREFIX in member.name:
        return None
    return member


def _read_keys(deployment: Deployment) -> KeyFiles:
    paths = [*deployment.key_files(), deployment.path("credential.json")]
    return {
        os.path.relpath(path, deployment.root): private.read(path, path, _MAX_KEY_FILE_SIZE)
        for path in paths
        if os.path.exists(path)
    }


def _box(passphrase: str, salt: bytes) -> SecretBox:
    key = pwhash.argon2id.kdf(
        SecretBox.KEY_SIZE,
        passphrase.encode(),
        salt,
        opslimit=_ARGON2_PASSES,
        memlimit=_ARGON2_BYTES,
    )
    return SecretBox(key)


def _seal(keys: KeyFiles, passphrase: str) -> bytes:
    salt = os.urandom(pwhash.argon2id.SALTBYTES)
    return salt + _box(passphrase, salt).encrypt(msgspec.json.encode(keys))


def _unseal(sealed: bytes, passphrase: str) -> KeyFiles:
    salt = sealed[: pwhash.argon2id.SALTBYTES]
    ciphertext = sealed[pwhash.argon2id.SALTBYTES :]
    try:
        return msgspec.json.decode(_box(passphrase, salt).decrypt(ciphertext), type=KeyFiles)
    except CryptoError:
        raise Invalid("that is not the passphrase of this backup") from None


def restore(deployment: Deployment, path: str, passphrase: str) -> None:
    """Unpack an archive into an empty folder. No due time before now will fire."""
    root = deployment.root
    if os.path.isdir(root) and set(os.listdir(root)) - {LOST_AND_FOUND}:
        raise Conflict(
            "{path} is not empty, and a restore overwrites nothing; name a new folder with --root",
            path=root,
        )
    os.makedirs(root, 0o700, exist_ok=True)
    os.chmod(root, 0o700)
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        _unpack(path, scratch=scratch, passphrase=passphrase)
        with closing(Sqlite(f"{scratch}/{DATABASE}", deployment.wake)) as db:
            _bring_up_to_date(db)
        _place_scripts(deployment, scratch)
        for name in set(os.listdir(scratch)) - {_SCRIPTS, DATABASE}:
            os.rename(f"{scratch}/{name}", f"{root}/{name}")
        # The database goes last: it is what makes the folder a deployment.
        os.rename(f"{scratch}/{DATABASE}", deployment.database)
    os.sync()


def _bring_up_to_date(db: Sqlite) -> None:
    """Migrate a restored database, and settle its past. The archive is its copy from before."""
    with db.migration_transaction():
        schema.migrate(db)
    with db.transaction():
        restoration.settle(db, Schemas(), db.now_ms())
        audit.record(db, "deployment.restore", bootstrap.oldest_owner(db))


def _place_scripts(deployment: Deployment, scratch: str) -> None:
    """Copy the unpacked scripts to the folder that the unpacked settings name."""
    scripts = deployment.path(Settings.load({"root": scratch}, os.environ).scripts)
    if os.path.isdir(scripts) and os.listdir(scripts):
        raise Conflict(
            "the scripts folder {path} is not empty, and a restore overwrites nothing", path=scripts
        )
    if os.path.isdir(f"{scratch}/{_SCRIPTS}"):
        shutil.copytree(f"{scratch}/{_SCRIPTS}", scripts, symlinks=True, dirs_exist_ok=True)


def _unpack(path: str, *, scratch: str, passphrase: str) -> None:
    database = f"{scratch}/{DATABASE}"
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            keys = _unseal(_read_sealed_keys(archive), passphrase)
            # Debian 12's Python has no filters of its own, so `_confined` does their work.
            archive.extraction_filter = lambda member, _: member
            members = (_confined(member, scratch) for member in archive if member.name != _KEYS)
            archive.extractall(scratch, members)
            # The checksum is compared only at the end, which tar stops short of.
            while stream.read(_READ_SIZE):
                pass
        # Root unpacks files with the owners that they had. That suits only the scripts.
        os.lchown(database, os.geteuid(), os.getegid())
        private.check_file(database, Message("the database in the backup"))
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, FileNotFoundError) as error:
        raise Invalid(
            "{path} is not a whole ql3 backup: {cause}", path=path, cause=str(error)
        ) from None
    for name, content in keys.items():
        folder = os.path.join(scratch, os.path.basename(os.path.dirname(name)))
        os.makedirs(folder, 0o700, exist_ok=True)
        private.write(os.path.join(folder, os.path.basename(name)), content)


def _read_sealed_keys(archive: tarfile.TarFile) -> bytes:
    """Read the archive's first member, which must be the keys."""
    first = archive.next()
    if first and first.name == _KEYS and first.size < _MAX_SEALED_KEYS_SIZE:
        file = archive.extractfile(first)
        if file:
            return file.read()
    raise tarfile.TarError("it holds no keys")


def _confined(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo:
    """Refuse a member that leads out of the folder.

    A symbolic link among the scripts may point anywhere, but nothing is written through one.
    """
    names = [member.name, member.linkname] if member.islnk() else [member.name]
    for name in names:
        target = os.path.realpath(os.path.join(folder, name))
        if member.isdev() or not target.startswith(f"{folder}/"):
            raise tarfile.TarError("a member leads out of the folder")
    member.mode &= 0o777
    return member
