"""One archive of a live deployment, and the way back from it.

The archive is a gzipped tar of the database, the settings, the scripts, and `keys.sealed`: the
peppers, data keys and console credential under a passphrase (Argon2id, then XSalsa20-Poly1305).
If anything was left out, `left-out.txt` names it.
"""

import gzip
import os
import shutil
import tarfile
import zlib
from contextlib import ExitStack, closing, suppress
from io import BytesIO

import msgspec
from nacl import pwhash
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from ql3.deployment import private, scratch, settings
from ql3.deployment.folder import DATABASE, LOST_AND_FOUND, RUNTIME, Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, Unavailable, Unsafe
from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.model.tasks.definitions import Schemas
from ql3.operations.deployment import bootstrap
from ql3.operations.deployment.live_files import LiveFiles
from ql3.operations.operation import Call, Request, operation
from ql3.store import audit, database_file, restoration, schema
from ql3.store.dialects.sqlite import Sqlite

_KEYS = "keys.sealed"
_SCRIPTS = "scripts"
_WARNINGS = "left-out.txt"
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


class Written(Record, kw_only=True):
    """The size of an archive, and a sentence for each file that it lacks or may hold in part."""

    size: int
    warnings: list[str]


@operation("backup", "deployment.manage", Assurance.STRONG, audit_reads=True)
def backup(call: Call, request: Backup) -> Written:
    """Write the archive to a new file on this machine."""
    deployment = call.deployment
    if not isinstance(call.db, Sqlite):
        raise Invalid("a cluster is backed up with pg_dump, its key file and its scripts volume")
    _check_backup(deployment, request)
    folder = os.path.dirname(request.path)
    warnings = _missing_keys(call)
    try:
        with scratch.folder(folder, noted_in=deployment.root) as work:
            snapshot = f"{work}/{DATABASE}"
            draft = f"{work}/archive"
            # The keys are read on both sides of the snapshot, so a rotation in between loses none.
            keys_before = _read_keys(deployment)
            private.write(snapshot, b"")
            call.db.snapshot(snapshot)
            sealed_keys = _seal(_read_keys(deployment) | keys_before, request.passphrase)
            _write_archive(
                draft, deployment, snapshot=snapshot, sealed_keys=sealed_keys, warnings=warnings
            )
            os.rename(draft, request.path)
    except OSError as error:
        raise _not_written(folder, cause=error.strerror or str(error)) from None
    except Unavailable as error:
        raise _not_written(folder, cause=str(error.__cause__ or error)) from None
    with suppress(OSError):  # Not every folder that takes a file can be opened and synced.
        private.sync_folder(folder)
    return Written(size=os.path.getsize(request.path), warnings=warnings)


def _not_written(folder: str, *, cause: str) -> Unavailable:
    return Unavailable(
        "no backup was written in {path}: {cause}", code="BACKUP_FAILED", path=folder, cause=cause
    )


def _missing_keys(call: Call) -> list[str]:
    """Return a warning for each key that the database needs, and that cannot be read."""
    warnings: list[str] = []
    for key in [*call.keyring.usable("pepper"), *call.keyring.usable("data")]:
        try:
            call.keyring.material(key.key_id)
        except Unavailable as error:
            warnings.append(
                Message("{path} was left out: {cause}.", path=key.key_id, cause=error.message)
            )
    return warnings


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


def _write_archive(
    path: str, deployment: Deployment, *, snapshot: str, sealed_keys: bytes, warnings: list[str]
) -> None:
    """Write the archive. Add to `warnings` what it lacks, and store them all in it."""
    optional = {settings.FILE: deployment.path(settings.FILE), _SCRIPTS: deployment.scripts}
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
            _add_bytes(archive, _KEYS, sealed_keys)
            archive.add(snapshot, DATABASE)
            os.unlink(snapshot)  # The scripts may need its room.
            files = LiveFiles(
                archive, scratch_folder=os.path.dirname(path), skipped=f"{_SCRIPTS}/{RUNTIME}"
            )
            for name, source in optional.items():
                if os.path.lexists(source):
                    files.add_tree(os.path.realpath(source), name)
            warnings += files.warnings
            if warnings:
                _add_bytes(archive, _WARNINGS, "".join(f"{line}\n" for line in warnings).encode())
        file.flush()
        os.fsync(file.fileno())


def _add_bytes(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, BytesIO(content))


def _read_keys(deployment: Deployment) -> KeyFiles:
    """Read the secret files. One that cannot be read matters only if `_missing_keys` names it."""
    keys = {}
    for path in [*deployment.key_files(), deployment.path("credential.json")]:
        with suppress(Unsafe):
            name = os.path.relpath(path, deployment.root)
            keys[name] = private.read(path, path, _MAX_KEY_FILE_SIZE)
    return keys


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


def restore(deployment: Deployment, path: str, passphrase: str) -> list[str]:
    """Unpack an archive into an empty folder, and return its backup's warnings.

    No due time before now will fire. A restore that fails leaves the folder empty.
    """
    root = deployment.root
    scratch.sweep(root)
    if os.path.isdir(root) and set(os.listdir(root)) - {LOST_AND_FOUND}:
        raise Conflict(
            "{path} is not empty, and a restore overwrites nothing; name a new folder with --root",
            path=root,
        )
    os.makedirs(root, 0o700, exist_ok=True)
    os.chmod(root, 0o700)
    with scratch.folder(root) as work, ExitStack() as undo:
        _unpack(path, folder=work, passphrase=passphrase)
        database_file.check(f"{work}/{DATABASE}", lock_timeout_ms=0)
        with closing(Sqlite(f"{work}/{DATABASE}", deployment.wake)) as db:
            _bring_up_to_date(db)
        warnings = _read_warnings(work)
        _place_scripts(deployment, work, undo)
        names = set(os.listdir(work)) - {_SCRIPTS, _WARNINGS, DATABASE}
        # The database goes last: it is what makes the folder a deployment.
        for name in [*names, DATABASE]:
            undo.callback(_remove, f"{root}/{name}")
            os.rename(f"{work}/{name}", f"{root}/{name}")
        undo.pop_all()
    os.sync()
    return warnings


def _read_warnings(folder: str) -> list[str]:
    path = f"{folder}/{_WARNINGS}"
    if os.path.islink(path) or not os.path.isfile(path):
        return []
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read().splitlines()


def _remove(path: str) -> None:
    """Remove a file or a folder as far as that is possible."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.unlink(path)


def _bring_up_to_date(db: Sqlite) -> None:
    """Migrate a restored database, and settle its past. The archive is its copy from before."""
    with db.migration_transaction():
        schema.migrate(db)
    with db.transaction():
        restoration.settle(db, Schemas(), db.now_ms())
        audit.record(db, "deployment.restore", bootstrap.oldest_owner(db))


def _place_scripts(deployment: Deployment, folder: str, undo: ExitStack) -> None:
    """Copy the unpacked scripts to the folder that the unpacked settings name."""
    scripts = deployment.path(Settings.load({"root": folder}, os.environ).scripts)
    if os.path.isdir(scripts) and os.listdir(scripts):
        raise Conflict(
            "the scripts folder {path} is not empty, and a restore overwrites nothing", path=scripts
        )
    unpacked = f"{folder}/{_SCRIPTS}"
    if not os.path.isdir(unpacked):
        return
    if os.path.lexists(scripts):  # It may be a mount point, which nothing can be renamed over.
        for name in os.listdir(unpacked):
            undo.callback(_remove, f"{scripts}/{name}")
        shutil.copytree(unpacked, scripts, symlinks=True, dirs_exist_ok=True)
        return
    parent = os.path.dirname(scripts)
    os.makedirs(parent, exist_ok=True)
    with scratch.folder(parent) as work:
        shutil.copytree(unpacked, f"{work}/{_SCRIPTS}", symlinks=True)
        undo.callback(_remove, scripts)
        os.rename(f"{work}/{_SCRIPTS}", scripts)


def _unpack(path: str, *, folder: str, passphrase: str) -> None:
    database = f"{folder}/{DATABASE}"
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            keys = _unseal(_read_sealed_keys(archive), passphrase)
            # Debian 12's Python has no filters of its own, so `_confined` does their work.
            archive.extraction_filter = lambda member, _: member
            members = (_confined(member, folder) for member in archive if member.name != _KEYS)
            archive.extractall(folder, members)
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
        key_folder = os.path.join(folder, os.path.basename(os.path.dirname(name)))
        os.makedirs(key_folder, 0o700, exist_ok=True)
        private.write(os.path.join(key_folder, os.path.basename(name)), content)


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
