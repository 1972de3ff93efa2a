"""Drafts of a manager's folder. An install changes a draft, which jobs see once it is whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from ql3.deployment.swapping import swap
from ql3.scripts.packages import records

_PREFIX = ".draft-"


@contextmanager
def scratch(folder: str, name: str) -> Iterator[str]:
    """Yield an empty folder inside `folder`, which is all that an install may write."""
    path = f"{folder}/{_PREFIX}{name}"
    os.mkdir(path)
    try:
        yield path
    finally:
        remove(path)


@contextmanager
def copy_of(folder: str) -> Iterator[str]:
    """Yield a draft that holds what a folder does.

    Packages' files are hard links, which is safe since pip and npm replace those and never
    rewrite them. The few files at the top are rewritten, and so are copied.
    """
    with scratch(folder, "copy") as draft:
        for name in _entries(folder):
            source, target = f"{folder}/{name}", f"{draft}/{name}"
            if os.path.isdir(source) and not os.path.islink(source):
                shutil.copytree(source, target, symlinks=True, copy_function=_link)
            else:
                shutil.copy(source, target, follow_symlinks=False)
        yield draft


def publish(draft: str, folder: str) -> None:
    """Replace what a folder holds by a draft's. The folder stays: the job's rights are tied to it.

    The packages lie in one entry, `lib` or `node_modules`, so they change together.
    """
    names = _entries(draft)
    # The sandbox of Linux before 5.19 lets nothing be renamed into another folder. `move` then
    # copies, which must be over before the first swap.
    for name in names:
        shutil.move(f"{draft}/{name}", f"{folder}/{_PREFIX}new-{name}")
    for name in sorted(names, key=lambda name: name == "bin"):  # Programs follow their packages.
        arrived, target = f"{folder}/{_PREFIX}new-{name}", f"{folder}/{name}"
        if os.path.lexists(target):
            swap(arrived, target)
        else:
            os.rename(arrived, target)
    for name in names:
        remove(f"{folder}/{_PREFIX}new-{name}")
    for name in set(_entries(folder)) - set(names):
        remove(f"{folder}/{name}")


def clear_leftovers(folder: str) -> None:
    """Remove the drafts of an install that was killed, and the cache that release 0.1.0 kept."""
    for name in os.listdir(folder):
        if name.startswith(_PREFIX) or name == ".cache":
            remove(f"{folder}/{name}")


def remove(path: str) -> None:
    """Remove a folder, a file or a link, if it is there."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        os.unlink(path)


def _entries(folder: str) -> list[str]:
    return [
        name
        for name in os.listdir(folder)
        if not name.startswith(_PREFIX) and name != records.FILE_NAME
    ]


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links, nor has the sandbox before Linux 5.19.
        shutil.copy2(source, target)
