"""What about this machine endangers a deployment: its file system, its permissions and its free space."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import FILE
from ql3.model.findings import Finding
from ql3.model.units import format_size

_REMOTE = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|afs|ceph|lustre|vboxsf|davfs|fuse\.(sshfs|glusterfs|rclone|s3fs|ceph-fuse)"
)
_ENOUGH = 256 << 20


def problems(deployment: Deployment) -> Iterator[Finding]:
    with suppress(OSError), open("/proc/self/mounts", errors="replace") as mounts:
        # A cluster keeps its data elsewhere, but its receipts need working locks too.
        if _REMOTE.fullmatch(kind := file_system(deployment.spool, mounts.read())):
            yield Finding.of("network_disk", kind=kind)
    for path, mode in _loose(deployment):
        yield Finding.of("loose_permissions", path=path, mode=mode)
    with suppress(OSError):
        disk = os.statvfs(deployment.spool)
        # A router's whole flash is smaller than what a server needs to spare.
        if (free := disk.f_bavail * disk.f_frsize) < min(
            _ENOUGH, disk.f_blocks * disk.f_frsize // 10
        ):
            yield Finding.of("low_disk", free=format_size(free), path=deployment.spool)


def file_system(path: str, mounts: str) -> str:
    """Of the mounts above a path, the last one covers the others."""
    kind = ""
    for _, escaped, mounted, *_ in map(str.split, mounts.splitlines()):
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        kind = mounted if f"{path}/".startswith(f"{point.rstrip('/')}/") else kind
    return kind


def _loose(deployment: Deployment) -> Iterator[tuple[str, str]]:
    """Each path with the `chmod` that mends it."""
    private = [deployment.spool, deployment.logs, deployment.receipts]
    if not deployment.clustered:
        private += [deployment.database, deployment.credential_file]
        for folder in deployment.keyrings.values():
            with suppress(OSError):
                private += [folder, *(f"{folder}/{name}" for name in os.listdir(folder))]
    checks = [(path, stat.S_IRWXG | stat.S_IRWXO, "go=") for path in private]
    for path, forbidden, mend in (
        *checks,
        *((each, stat.S_IWOTH, "o-w") for each in (deployment.path(FILE), deployment.scripts)),
    ):
        with suppress(OSError):
            if os.stat(path).st_mode & forbidden:
                yield path, mend
