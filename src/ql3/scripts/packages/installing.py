"""The job behind `ql install`: make a manager's folder hold the listed packages.

It records the outcome in that folder, where `ql3 deps list` reads it.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from ql3.deployment.folder import PACKAGES
from ql3.model.errors import Ql3Error
from ql3.model.messages import Message
from ql3.model.packages import Manager, name_of
from ql3.scripts.packages import drafts, records
from ql3.scripts.packages.installer import Installer
from ql3.scripts.packages.npm import Npm
from ql3.scripts.packages.package_set import PackageSet
from ql3.scripts.packages.pip import Pip
from ql3.scripts.packages.records import Installed


def run(manager: Manager, requirements: list[str], root: str) -> None:
    """Install the requirements, repair them, and uninstall what is no longer among them.

    A package that fails keeps no other from being installed, and harms none.
    """
    folder = records.folder_of(root, manager)
    with _locked(folder):
        drafts.clear_leftovers(folder)
        with drafts.scratch(folder, "cache") as cache:
            installer = Pip() if manager == "pip" else Npm(cache)
            if manager == "npm":
                _link_node_modules(root)
            _Install(installer, requirements, root).run()


class _Install:
    """One Run of a manager's Task."""

    def __init__(self, installer: Installer, requirements: list[str], root: str) -> None:
        self._installer = installer
        self._manager = installer.manager
        self._requirements = requirements
        self._names = {name_of(self._manager, requirement) for requirement in requirements}
        self._folder = records.folder_of(root, self._manager)
        self._save = partial(records.write, root, self._manager)
        self._before = records.read(root, self._manager)

    def run(self) -> None:
        """Change the folder, and report on it."""
        installer, record = self._installer, self._before
        is_current = record.is_for(installer.runtime)
        if is_current:
            record = replace(record, runtime=installer.runtime, machine=os.uname().machine)
        packages = PackageSet(installer, self._folder, record, self._save)
        removed = packages.held_names() - self._names
        to_do = [wanted for wanted in self._requirements if not packages.is_whole(wanted)]
        earlier_names = {name_of(self._manager, listed) for listed in record.requirements}
        is_only_retry = earlier_names <= self._names and all(map(self._failed_before, to_do))

        if is_current and installer.is_set_up(self._folder):
            packages.make_hold(self._requirements)
        else:
            packages = self._install_afresh(packages)

        self._report_removals(packages, removed)
        self._report_failures(packages, is_only_retry=is_only_retry)
        count = sum(map(packages.is_whole, self._requirements))
        print(Message("Packages installed: {count}.", count=count))

    def _install_afresh(self, old: PackageSet) -> PackageSet:
        """Replace all that the folder holds, unless that would lose a package that works."""
        runtime = self._installer.runtime
        failed = dict.fromkeys(filter(self._failed_before, self._requirements), False)
        record = Installed(runtime=runtime, machine=os.uname().machine, requirements=failed)
        with drafts.scratch(self._folder, "fresh") as draft:
            self._installer.create(draft)
            fresh = PackageSet(self._installer, draft, record)
            fresh.make_hold(self._requirements)
            lost = (old.whole_names() & self._names) - fresh.whole_names()
            if not lost:
                drafts.publish(draft, self._folder)
                self._save(fresh.record)
                return fresh
        old.make_hold(self._requirements)
        raise Ql3Error(
            "could not install {packages} for {runtime}, so the earlier packages stay in use; "
            "`ql3 deps install {manager}` tries again",
            packages=", ".join(sorted(lost)),
            runtime=runtime,
            manager=self._manager,
        )

    def _report_removals(self, packages: PackageSet, removed: set[str]) -> None:
        if remaining := removed & packages.held_names():
            raise Ql3Error(
                "could not remove {packages}; `ql3 deps install {manager}` tries again",
                packages=", ".join(sorted(remaining)),
                manager=self._manager,
            )
        for name in sorted(removed):
            if needing := packages.needing(name):
                print(
                    Message(
                        "{name} is off the list, but stays as a dependency of {packages}.",
                        name=name,
                        packages=", ".join(needing),
                    )
                )
            else:
                print(Message("Removed {name}.", name=name))

    def _report_failures(self, packages: PackageSet, *, is_only_retry: bool) -> None:
        """Fail for what failed now. An old failure fails only a Run that had nothing else to do."""
        failed = [wanted for wanted in self._requirements if not packages.is_whole(wanted)]
        old = [] if is_only_retry else [*filter(self._failed_before, failed)]
        if old:
            notice = Message(
                "Still not installed: {packages}. `ql3 deps remove {manager} NAME` "
                "takes a package off the list.",
                packages=", ".join(old),
                manager=self._manager,
            )
            print(notice)
        if new := [wanted for wanted in failed if wanted not in old]:
            raise Ql3Error(
                "could not install {packages}; check the names, "
                "or set a mirror with `ql3 deps mirror`",
                packages=", ".join(new),
            )

    def _failed_before(self, requirement: str) -> bool:
        return self._before.requirements.get(requirement) is False


def _link_node_modules(root: str) -> None:
    """Serve `import`, which ignores NODE_PATH and looks only in the folders above a script."""
    with suppress(FileExistsError):  # The runner makes the link for a sandboxed install.
        os.symlink(f"{PACKAGES}/npm/node_modules", f"{root}/node_modules")


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Create a manager's folder if need be, and keep other installs out of it."""
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
