"""What endangers a deployment on this machine: file system, permissions and free space."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import FILE
from ql3.model.findings import Finding
from ql3.model.units import format_size

_REMOTE_FILE_SYSTEM = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|afs|ceph|lustre|vboxsf|davfs"
    r"|fuse\.(sshfs|glusterfs|rclone|s3fs|ceph-fuse)"
)
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")
_ENOUGH_FREE_BYTES = 256 << 20


def problems(deployment: Deployment) -> Iterator[Finding]:
    """Yield what a person should put right on this machine."""
    # A cluster keeps its data elsewhere, but its receipts need working locks too.
    with suppress(OSError), open("/proc/self/mounts", errors="replace") as mounts:
        kind = file_system(deployment.spool, mounts.read())
        if _REMOTE_FILE_SYSTEM.fullmatch(kind):
            yield Finding.of("network_disk", kind=kind)
    yield from _loose_permissions(deployment)
    with suppress(OSError):
        disk = os.statvfs(deployment.spool)
        free = disk.f_bavail * disk.f_frsize
        total = disk.f_blocks * disk.f_frsize
        # A router's whole flash is smaller than what a server needs to spare.
        if free < min(_ENOUGH_FREE_BYTES, total // 10):
            yield Finding.of("low_disk", free=format_size(free), path=deployment.spool)


def file_system(path: str, mounts: str) -> str:
    """Return the type of a path's file system. Of the mounts above it, the last covers the rest."""
    kind = ""
    for line in mounts.splitlines():
        _, escaped_point, mounted_kind, *_ = line.split()
        point = _OCTAL_ESCAPE.sub(lambda escape: chr(int(escape[1], 8)), escaped_point)
        if f"{path}/".startswith(f"{point.rstrip('/')}/"):
            kind = mounted_kind
    return kind


def _loose_permissions(deployment: Deployment) -> Iterator[Finding]:
    """Yield each path that others can reach too far, with the `chmod` mode that puts it right."""
    for path in _private_paths(deployment):
        if _grants(path, stat.S_IRWXG | stat.S_IRWXO):
            yield Finding.of("loose_permissions", path=path, mode="go=")
    for path in (deployment.path(FILE), deployment.scripts):
        if _grants(path, stat.S_IWOTH):
            yield Finding.of("loose_permissions", path=path, mode="o-w")


def _private_paths(deployment: Deployment) -> list[str]:
    paths = [deployment.spool, deployment.logs, deployment.receipts]
    if not deployment.clustered:
        paths += [deployment.database, deployment.upgrade_copy, deployment.credential_file]
        paths += deployment.keyrings.values()
        with suppress(OSError):
            paths += deployment.key_files()
    return paths


def _grants(path: str, permissions: int) -> bool:
    """Tell whether a path exists and grants any of these permissions."""
    try:
        return bool(os.stat(path).st_mode & permissions)
    except OSError:
        return False
