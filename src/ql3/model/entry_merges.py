"""Merges a source's newer entries into an adopted Variable, which may have changed here too."""

from itertools import chain

from msgspec.structs import replace

from ql3.model import three_way
from ql3.model.fields import Record
from ql3.model.three_way import Parts
from ql3.model.variables import VariableEntry

_PARTS = ("value", "enabled", "note", "pinned", "labels")


class BaseEntry(Record, kw_only=True):
    """An entry as the source last gave it."""

    source_id: int
    entry_id: int
    """Its id here, which differs if the source's was taken."""
    parts: Parts


def base_entry(given: VariableEntry, entry_id: int) -> BaseEntry:
    """Return the base of a source's entry that has this id here."""
    return BaseEntry(source_id=given.entry_id, entry_id=entry_id, parts=_parts(given))


def base_from(stored: list[VariableEntry], given: list[VariableEntry]) -> list[BaseEntry]:
    """Return a stored version as a base, for an adoption that recorded none."""
    unmatched = list(given)
    base = []
    for entry in stored:
        origin = _origin(entry, unmatched)
        if origin:
            unmatched.remove(origin)
        source_id = origin.entry_id if origin else -entry.entry_id
        base.append(BaseEntry(source_id=source_id, entry_id=entry.entry_id, parts=_parts(entry)))
    return base


def _origin(entry: VariableEntry, given: list[VariableEntry]) -> VariableEntry | None:
    """Return the source's entry that a stored one came from, though it may have got another id."""
    as_old = [other for other in given if other.created_at_ms == entry.created_at_ms]
    candidates = chain(
        (other for other in as_old if other.entry_id == entry.entry_id),
        (other for other in given if other.value == entry.value),
        as_old if len(as_old) == 1 else (),
    )
    return next(candidates, None)


class Merge:
    """The entries that result from one merge.

    A conflict keeps what is here, unless `accept` is set. Entries are named by their ids here.
    """

    def __init__(
        self,
        base: list[BaseEntry],
        here: list[VariableEntry],
        there: list[VariableEntry],
        *,
        accept: bool,
        cautious: bool,
    ) -> None:
        self.entries = [replace(entry) for entry in here]
        self.added: list[VariableEntry] = []
        """Those of `entries` that are new, and still have the source's ids."""
        self.changed: list[int] = []
        self.removed: list[int] = []
        self.reordered = False
        self.conflicts: list[int] = []

        self._accept = accept
        self._cautious = cautious
        self._there = there
        self._old_base = {old.source_id: old for old in base}
        self._paired: dict[int, VariableEntry] = {}
        """Those of `entries` that stand for one of the source's, by its id there."""
        self._unsettled: dict[int, list[str]] = {}
        """The parts that keep their base, by the source's id."""
        self._unsettled_removals: list[BaseEntry] = []
        self._keeps_old_order = False

        self._pair()
        for given in there:
            if given.entry_id in self._paired:
                self._merge_parts(given)
        self._merge_members()
        self._merge_order()

    @property
    def is_change(self) -> bool:
        """Whether the entries differ from those that were here."""
        return bool(self.added or self.changed or self.removed or self.reordered)

    def base(self) -> list[BaseEntry]:
        """Return the base of the next merge. Call it once the added entries have their ids."""
        base = []
        for given in self._there:
            old = self._old_base.get(given.entry_id)
            known = self._paired.get(given.entry_id) or old
            if known:
                new = base_entry(given, known.entry_id)
                unsettled = self._unsettled.get(given.entry_id, [])
                new.parts = three_way.next_base(old.parts if old else {}, new.parts, unsettled)
                base.append(new)
        if self._keeps_old_order:
            places = {source_id: place for place, source_id in enumerate(self._old_base)}
            base.sort(key=lambda entry: places.get(entry.source_id, len(places)))
        return base + self._unsettled_removals

    def _pair(self) -> None:
        """Find each given entry here: by the base, or if it is new to that, by its value."""
        unpaired = {entry.entry_id: entry for entry in self.entries}
        for given in self._there:
            old = self._old_base.get(given.entry_id)
            if old and old.entry_id in unpaired:
                self._paired[given.entry_id] = unpaired.pop(old.entry_id)
        by_value = {entry.value: entry for entry in unpaired.values()}
        for given in self._there:
            if given.entry_id not in self._paired and given.value in by_value:
                self._paired[given.entry_id] = by_value.pop(given.value)

    def _merge_parts(self, given: VariableEntry) -> None:
        entry = self._paired[given.entry_id]
        old = self._old_base.get(given.entry_id)
        if old is None:
            return
        outcomes = three_way.outcomes(
            old.parts, _parts(entry), _parts(given), cautious=self._cautious
        )
        taken = [name for name in _PARTS if outcomes[name] == "take"]
        if conflicts := [name for name in _PARTS if outcomes[name] == "conflict"]:
            self.conflicts.append(entry.entry_id)
            if self._accept:
                taken += conflicts
            else:
                self._unsettled[given.entry_id] = conflicts
        for name in taken:
            setattr(entry, name, getattr(given, name))
        if taken:
            entry.updated_at_ms = max(entry.updated_at_ms, given.updated_at_ms)
            self.changed.append(entry.entry_id)

    def _merge_members(self) -> None:
        """Add and remove entries, all or none of them.

        People also renew a value by deleting it and adding another. Half of that would leave a job
        with both values, or with neither.
        """
        given_ids = {given.entry_id for given in self._there}
        paired_ids = {entry.entry_id for entry in self._paired.values()}
        unpaired = {e.entry_id: e for e in self.entries if e.entry_id not in paired_ids}
        dropped = [old for old in self._old_base.values() if old.source_id not in given_ids]
        leaving = [old for old in dropped if old.entry_id in unpaired]
        missing = [given for given in self._there if given.entry_id not in self._paired]
        new = [given for given in missing if given.entry_id not in self._old_base]
        revived = [given for given in missing if self._has_new_value(given)]

        removals = [old.entry_id for old in leaving]
        conflicts = [self._old_base[given.entry_id].entry_id for given in revived]
        conflicts += [old.entry_id for old in leaving if _differs(unpaired[old.entry_id], old)]
        present = paired_ids | unpaired.keys()
        dropped_on_both_sides = [old for old in dropped if old.entry_id not in present]
        if revived or (new and dropped_on_both_sides):
            # What was added here may stand in for the very entry that the source has renewed.
            rivals = [entry_id for entry_id in unpaired if entry_id not in removals]
            conflicts += rivals
            removals += rivals
        if self._cautious:
            conflicts += [*removals, *(given.entry_id for given in new)]

        self.conflicts = sorted({*self.conflicts, *conflicts})
        if conflicts and not self._accept:
            self._unsettled_removals = leaving + dropped_on_both_sides
            self._unsettled |= {given.entry_id: ["value"] for given in revived}
            return
        self.removed = removals
        self.entries = [entry for entry in self.entries if entry.entry_id not in removals]
        for given in new + revived:
            entry = replace(given)
            self._paired[given.entry_id] = entry
            self.entries.append(entry)
            self.added.append(entry)

    def _has_new_value(self, given: VariableEntry) -> bool:
        old = self._old_base.get(given.entry_id)
        return old is not None and _differs(given, old)

    def _merge_order(self) -> None:
        """Put the entries in the source's order, unless they were moved here."""
        # The added entries' ids may clash with others yet, so entries go by their identity.
        source_ids = {id(entry): source_id for source_id, entry in self._paired.items()}
        added = {id(entry) for entry in self.added}
        kept = [source_ids.get(id(entry)) for entry in self.entries if id(entry) not in added]
        here = [source_id for source_id in kept if source_id in self._old_base]
        there = [given.entry_id for given in self._there if given.entry_id in here]
        base = [source_id for source_id in self._old_base if source_id in here]
        outcome = three_way.outcome(base, here, there, cautious=self._cautious)
        if outcome == "conflict":
            moved = [mine for mine, theirs in zip(here, there, strict=True) if mine != theirs]
            moved_ids = [self._paired[source_id].entry_id for source_id in moved if source_id]
            self.conflicts = sorted({*self.conflicts, *moved_ids})
            self._keeps_old_order = not self._accept
        self.reordered = outcome == "take" or (outcome == "conflict" and self._accept)
        if not (self.reordered or (outcome == "same" and self.added)):
            return

        places = {given.entry_id: place for place, given in enumerate(self._there)}
        ranks = {}
        rank = -1
        for entry in self.entries:
            # One that was added here stays behind its neighbour.
            if id(entry) in source_ids:
                rank = places[source_ids[id(entry)]]
            ranks[id(entry)] = rank
        self.entries.sort(key=lambda entry: ranks[id(entry)])


def _parts(entry: VariableEntry) -> Parts:
    return three_way.digests({name: getattr(entry, name) for name in _PARTS})


def _differs(entry: VariableEntry, old: BaseEntry) -> bool:
    """Return whether an entry has another value than its base."""
    return three_way.digest(entry.value) != old.parts["value"]
