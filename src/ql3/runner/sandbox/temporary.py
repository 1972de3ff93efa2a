"""Makes and removes a job's temporary folder. As a program, it removes the one that it is given."""

import os
import sys
from contextlib import suppress

from ql3.runner import children
from ql3.runner.supervisor.protocol import Identity

_OWNER_ONLY = 0o700
_FOLDER_ITSELF = os.O_DIRECTORY | os.O_NOFOLLOW


def make(path: str, identity: Identity | None) -> None:
    """Make the folder for the job's account alone. Others share its parent, so it must be new."""
    os.mkdir(path, _OWNER_ONLY)
    if identity:
        try:
            os.chown(path, identity.uid, identity.gid, follow_symlinks=False)
        except OSError:
            os.rmdir(path)
            raise


def remove(path: str) -> None:
    """Remove the folder. If it is not empty, that may take long, and is left to a child process."""
    try:
        os.rmdir(path)
    except FileNotFoundError:
        pass
    except OSError:
        with suppress(OSError):
            argv = [*children.arguments(__name__), path]
            # Our standard output is the pipe to the runner, which waits for its end.
            os.posix_spawn(argv[0], argv, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])


def _remove_tree(path: str) -> None:
    """Remove a tree of any depth and any modes, without following a link.

    Folders are moved up to the top instead of being entered, so no path or stack grows.
    """
    top = _open_folder(path, parent=None)
    while names := os.listdir(top):
        for name in names:
            try:
                os.unlink(name, dir_fd=top)
            except IsADirectoryError:
                _dissolve(name, top)
    os.rmdir(path)


def _dissolve(name: str, top: int) -> None:
    """Remove a folder at the top, with its files. Its folders take its place."""
    folder = _open_folder(name, parent=top)
    for entry in os.listdir(folder):
        try:
            os.unlink(entry, dir_fd=folder)
        except IsADirectoryError:
            os.close(_open_folder(entry, parent=folder))  # Only a writable folder can be moved.
            os.rename(entry, os.urandom(16).hex(), src_dir_fd=folder, dst_dir_fd=top)
    os.close(folder)
    os.rmdir(name, dir_fd=top)


def _open_folder(name: str, *, parent: int | None) -> int:
    """Open a folder, after giving its owner back the rights that the job may have taken away."""
    handle = os.open(name, os.O_PATH | _FOLDER_ITSELF, dir_fd=parent)
    try:
        os.chmod(f"/proc/self/fd/{handle}", _OWNER_ONLY)
        return os.open(".", os.O_RDONLY, dir_fd=handle)
    finally:
        os.close(handle)


if __name__ == "__main__":
    _remove_tree(sys.argv[1])
