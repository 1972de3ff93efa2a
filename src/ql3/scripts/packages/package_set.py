"""Changes the packages in a folder by steps, each of which happens whole or not at all."""

import os
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from ql3.model.messages import Message
from ql3.model.packages import name_of
from ql3.scripts.packages import drafts, records
from ql3.scripts.packages.installer import Contents, Installer
from ql3.scripts.packages.records import Fingerprint, Installed


class PackageSet:
    """The packages in a folder, and the record of them."""

    def __init__(
        self,
        installer: Installer,
        folder: str,
        record: Installed,
        save: Callable[[Installed], None] = lambda record: None,
    ) -> None:
        """Compare a folder with its record. `save` gets the record after each step."""
        self.record = record
        self._installer = installer
        self._folder = folder
        self._save = save
        self._contents = installer.contents(folder)
        self._held = [*record.needs] or [name for name, ok in record.requirements.items() if ok]
        """The requirements that were installed, including any that have been damaged since."""
        self._damaged = self._find_damage()

    def is_whole(self, requirement: str) -> bool:
        """Return whether a requirement is installed, with all that it needs, and undamaged."""
        if requirement not in self._held:
            return False
        needs = self._contents.needs(requirement)
        return needs.is_met and self._damaged.isdisjoint(self._keys_of(requirement))

    def is_broken(self, requirement: str) -> bool:
        """Return whether a requirement was installed, and is not whole any more."""
        return requirement in self._held and not self.is_whole(requirement)

    def whole_names(self) -> set[str]:
        """Return the names of the requirements that are whole."""
        return self._names(filter(self.is_whole, self._held))

    def needing(self, name: str) -> list[str]:
        """Return the requirements that take the package of this name."""
        keys = {key for key, package in self._contents.packages.items() if package.name == name}
        return [wanted for wanted in self._held if keys.intersection(self._keys_of(wanted))]

    def held_names(self) -> set[str]:
        """Return the names of the requirements that were installed, and have not been removed."""
        return self._names(self._held)

    def make_hold(self, requirements: list[str]) -> None:
        """Remove, repair and install, in that order. A step that fails keeps no other back."""
        self._update_record(still_valid=self.record.packages)
        names = self._names(requirements)
        surplus = [wanted for wanted in self._held if self._name(wanted) not in names]
        if surplus:
            self._step([], dropped=surplus)

        broken = [*filter(self.is_broken, requirements)]
        if broken:
            print(
                Message(
                    "Repairing {packages} since files are missing or have changed.",
                    packages=", ".join(broken),
                )
            )
        absent = [wanted for wanted in requirements if wanted not in self._held]
        failed_before = [name for name in absent if self.record.requirements.get(name) is False]
        self._install(broken)
        self._install([wanted for wanted in absent if wanted not in failed_before])
        for requirement in failed_before:
            self._step([requirement])

        outcomes = {wanted: self.is_whole(wanted) for wanted in (*self._held, *requirements)}
        self.record = replace(self.record, requirements=outcomes)
        self._save(self.record)

    def _install(self, requirements: list[str]) -> None:
        """Install requirements together, or failing that one by one."""
        if not requirements or self._step(requirements) or len(requirements) == 1:
            return
        for requirement in requirements:
            self._step([requirement])

    def _step(self, targets: list[str], dropped: Iterable[str] = ()) -> bool:
        """Install and drop requirements in a draft, and publish it unless that did harm."""
        installer = self._installer
        leaving = self._names([*targets, *dropped])
        others = [wanted for wanted in self._held if self._name(wanted) not in leaving]
        # One that lacks a package would make this step depend on fetching it.
        kept = [wanted for wanted in others if self._contents.needs(wanted).is_met]
        renewed = {key for wanted in targets for key in self._keys_of(wanted)} & self._damaged
        candidates = {key for wanted in self._held for key in self._keys_of(wanted)}
        candidates -= {key for wanted in others for key in self._keys_of(wanted)}

        with drafts.copy_of(self._folder) as draft:
            self._discard(draft, renewed)
            if targets and not installer.install(draft, targets, kept):
                return False
            if not installer.prune(draft, [*kept, *targets], candidates):
                return False
            contents = installer.contents(draft)
            # Two packages may have a file in common, which goes with either.
            if hurt := self._hurt_in(draft, contents):
                self._discard(draft, hurt)
                if not installer.install(draft, [*kept, *targets], []):
                    return False
                contents = installer.contents(draft)
            if not all(contents.needs(wanted).is_met for wanted in (*kept, *targets)):
                print(
                    Message(
                        "{manager} succeeded, but left a package missing.",
                        manager=installer.manager,
                    )
                )
                return False
            drafts.publish(draft, self._folder)

        self._damaged -= renewed | (contents.packages.keys() - self._contents.packages.keys())
        self._contents = contents
        self._held = [*others, *targets]
        self._update_record(still_valid={})
        return True

    def _find_damage(self) -> set[str]:
        """Return the packages that are gone, changed, or compiled for another Node."""
        damaged = self.record.packages.keys() - self._contents.packages.keys()
        is_other_runtime = not self.record.is_for(self._installer.runtime)
        for key, package in self._contents.packages.items():
            known = self.record.packages.get(key)
            if known is None:
                is_intact = _has_all(self._folder, package.files)
            else:
                is_intact = records.fingerprint(self._folder, known.paths) == known
            is_addon = any(path.endswith(".node") for path in package.files)
            if not is_intact or (is_addon and is_other_runtime):
                damaged.add(key)
        return damaged

    def _hurt_in(self, draft: str, contents: Contents) -> set[str]:
        """Return the packages that are whole in the folder, and lack a file in its draft."""
        return {
            key
            for key, known in self.record.packages.items()
            if key in contents.packages and known.intact and not _has_all(draft, known.paths)
        }

    def _discard(self, draft: str, keys: set[str]) -> None:
        for key in keys:
            known = self.record.packages.get(key)
            files = [*self._files_of(key), *(known.paths if known else [])]
            self._installer.discard(draft, key, files)

    def _keys_of(self, requirement: str) -> set[str]:
        """Return the packages that a requirement takes. If some are gone, also those it took."""
        needs = self._contents.needs(requirement)
        return {*needs.keys, *([] if needs.is_met else self.record.needs.get(requirement, []))}

    def _update_record(self, still_valid: Mapping[str, Fingerprint]) -> None:
        """Record what the folder holds. A fingerprint that is not given is taken anew."""
        needs = {wanted: sorted(self._keys_of(wanted)) for wanted in self._held}
        keys = sorted({key for keys in needs.values() for key in keys})
        failed = {wanted: False for wanted, ok in self.record.requirements.items() if not ok}
        self.record = replace(
            self.record,
            requirements=failed | {wanted: self.is_whole(wanted) for wanted in self._held},
            links=self._installer.links(self._folder),
            needs=needs,
            packages={key: self._fingerprint(key, still_valid.get(key)) for key in keys},
        )
        self._save(self.record)

    def _fingerprint(self, key: str, known: Fingerprint | None) -> Fingerprint:
        is_intact = key in self._contents.packages and key not in self._damaged
        if not is_intact:
            known = self.record.packages.get(key)
        if known is None:
            known = records.fingerprint(self._folder, self._files_of(key))
        return replace(known, intact=is_intact)

    def _files_of(self, key: str) -> list[str]:
        package = self._contents.packages.get(key)
        return package.files if package else []

    def _name(self, requirement: str) -> str:
        return name_of(self._installer.manager, requirement)

    def _names(self, requirements: Iterable[str]) -> set[str]:
        return set(map(self._name, requirements))


def _has_all(folder: str, paths: list[str]) -> bool:
    return all(os.path.lexists(os.path.join(folder, path)) for path in paths)
