"""Turns a Confinement into Landlock's rulesets.

A job gets two, and may do only what both allow. Its *grants* are a few rules, made for each job.
The *mask* allows reading everything but the system's secrets, which uid 0 owns even without
capabilities. That takes hundreds of rules, so it is kept until the system changes.
"""

from contextlib import ExitStack

from ql3.runner.sandbox import landlock, system_paths
from ql3.runner.sandbox.changes import Changes
from ql3.runner.sandbox.confinement import Confinement
from ql3.runner.sandbox.landlock import Ruleset
from ql3.runner.sandbox.system_paths import SystemPaths
from ql3.runner.supervisor.protocol import Identity

_MASKED = landlock.READ_FILE
"""Listing is left alone, since it cannot be allowed in /etc but not in the folders there."""
_USE_FILE = landlock.READ_FILE | landlock.WRITE_FILE | landlock.TRUNCATE
_USE_DEVICE = _USE_FILE | landlock.IOCTL_DEV
_USE_SEMAPHORES = _USE_FILE | landlock.MAKE_REG | landlock.REMOVE_FILE
_MAX_SYSTEMS = 3
"""Each holds a descriptor, and the supervisor has few to spare."""


class _System:
    """The part of the rules that jobs have in common."""

    def __init__(self, confinement: Confinement, changes: Changes) -> None:
        self._abi = confinement.abi
        self.paths = SystemPaths(
            programs=confinement.programs, private=confinement.private, watch=changes.watch
        )
        self.mask = self.new_mask(exceptions=[])
        self._secrets = tuple(map(_as_prefix, self.paths.secrets))
        self._above_secrets = {
            folder for secret in self.paths.secrets for folder in _folders_above(secret)
        }

    def new_mask(self, *, exceptions: list[str]) -> Ruleset:
        """Return a ruleset that hides the secrets, except within some paths."""
        mask = Ruleset(self._abi, _MASKED | landlock.REFER, scoped=False)
        try:
            mask.allow([*self.paths.all_but_secrets, *exceptions], _MASKED)
            # Any ruleset forbids moving files between folders, unless it allows that outright.
            mask.allow(["/"], landlock.REFER)
        except OSError:
            mask.close()
            raise
        return mask

    def hides_part_of(self, path: str) -> bool:
        """Tell whether the common mask would take away some of a path that a job is given."""
        prefix = _as_prefix(path)
        return prefix.startswith(self._secrets) or prefix in self._above_secrets


def _as_prefix(path: str) -> str:
    """Return what the paths beneath a folder start with."""
    return path.rstrip("/") + "/"


def _folders_above(path: str) -> list[str]:
    """Return the folders that lead to a full path, as prefixes."""
    return [path[: index + 1] for index, character in enumerate(path) if character == "/"]


class Rules:
    """Makes the rulesets of one job after another."""

    def __init__(self) -> None:
        self._changes = Changes()
        self._systems: dict[object, _System] = {}
        """One for each account that jobs run as, since its home is private."""

    def of_job(
        self, confinement: Confinement, identity: Identity | None, cleanup: ExitStack
    ) -> list[Ruleset]:
        """Return the rulesets to enforce. They last until `cleanup` ends, or the next call."""
        system = self.system_for(confinement)
        writable = [*confinement.write, confinement.temporary]

        grants = Ruleset(confinement.abi, landlock.ALL, scoped=True)
        cleanup.callback(grants.close)
        grants.allow([*system.paths.readable, *confinement.read], landlock.READ)
        grants.allow(writable, landlock.WRITE)
        grants.allow(system_paths.DEVICES, _USE_DEVICE)
        if system_paths.shared_memory_is_harmless(identity):
            grants.allow([system_paths.SHARED_MEMORY], _USE_SEMAPHORES)

        mask = system.mask
        exceptions = list(filter(system.hides_part_of, [*confinement.read, *writable]))
        if exceptions:
            mask = system.new_mask(exceptions=exceptions)
            cleanup.callback(mask.close)
        # The kernel copies the earlier rules for each ruleset, so the large one goes last.
        return [grants, mask]

    def system_for(self, confinement: Confinement) -> _System:
        """Return what a job has in common with others, looking at the system again if need be."""
        if self._changes.happened() or len(self._systems) > _MAX_SYSTEMS:
            for system in self._systems.values():
                system.mask.close()
            self._systems.clear()
        key = (confinement.abi, tuple(confinement.programs), tuple(confinement.private))
        if key not in self._systems:
            self._systems[key] = _System(confinement, self._changes)
        return self._systems[key]
