"""Works out what becomes of a source's Variables, and writes them."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from ql3.model import entry_merges
from ql3.model.access.credentials import Assurance
from ql3.model.adoption import SourceRow, VariableRow
from ql3.model.entry_merges import BaseEntry, Merge
from ql3.model.errors import Conflict, Invalid
from ql3.model.fields import MAX_REVISION
from ql3.model.messages import Message
from ql3.model.variables import VariableEntry
from ql3.operations.operation import Call
from ql3.operations.tasks.adoption_ledger import Ledger
from ql3.operations.tasks.adoption_reports import (
    ReportLine,
    RowResult,
    Terms,
    gone_line,
    report_line,
)
from ql3.operations.variables import editing
from ql3.operations.variables.views import Viewer
from ql3.store import variables
from ql3.store.adoption_records import VARIABLE_ITEM
from ql3.store.variables import Variable

_Base = list[BaseEntry]


class _Update(NamedTuple):
    name: str
    seen_version: int
    merge: Merge
    keeps_base: bool
    """Whether the merge's base is a guess, which must not be recorded."""


class AdoptedVariables:
    """The Variables of one adoption."""

    def __init__(self, call: Call, ledger: Ledger, terms: Terms) -> None:
        self._call = call
        self._ledger = ledger
        self._terms = terms
        self._new: list[VariableRow] = []
        self._updates: list[_Update] = []
        self._deletions: list[str] = []
        # Comparing values tells of them, so it is only for those who may read them.
        self.may_compare = call.rights.allows("secret.manage")
        self.doubtful: set[str] = set()
        """Those that would not have the value that the source gives them."""

    @property
    def has_changes(self) -> bool:
        """Whether any Variable is to be stored or deleted."""
        return bool(self._new or self._deletions) or any(u.merge.is_change for u in self._updates)

    def examine(self, row: VariableRow) -> ReportLine:
        """Decide on a row, and return what the report says of it."""
        item = VARIABLE_ITEM + row.name
        was_adopted = self._ledger.find(item) is not None
        result: RowResult = "adopted" if was_adopted else "left_out"
        try:
            editing.check(row.name, row.entries)
            stored = self._find(row.name)
            # An empty base is that of a Variable whose removal from the source was taken over.
            if not was_adopted or self._ledger.base(item, _Base) == []:
                result = self._examine_new(row, stored)
            elif self._terms.merges and self.may_compare:
                result = self._merge(row, stored) if stored else self._examine_deleted(row)
            elif self._terms.merges:
                reason = Message("only an admin can compare it, or take over its changes")
                row.judge("incomplete", reason)
            elif self._clashes(row, stored):
                self.doubtful.add(row.name)
                if self.may_compare:
                    row.reasons.append(
                        Message("the stored value differs from the source's, and is kept")
                    )
        except Invalid as error:
            row.judge("broken", error.message)
            self.doubtful.add(row.name)
        return report_line(row, kind="variable", name=row.name, result=result)

    def examine_gone(self, present: Collection[str]) -> list[ReportLine]:
        """Return a line for each adopted Variable that is still here, and not in the source."""
        call = self._call
        lines = []
        for name in self._ledger.names(VARIABLE_ITEM):
            item = VARIABLE_ITEM + name
            if name in present or self._ledger.base(item, _Base) == []:
                continue
            if variables.find_marks(call.db, call.project_id, name) is None:
                continue
            row = SourceRow(row=f"env:{name}")
            reason = Message("it is no longer in the source; accepting deletes it here")
            line = gone_line(row, reason, self._terms, kind="variable", name=name)
            lines.append(line)
            if line.fate == "removed" and self._terms.publish:
                self._deletions.append(name)
                self._ledger.note(item, base=[])
        return lines

    def write(self, call: Call) -> None:
        """Store the Variables, and note their bases. `call` is that of the write transaction."""
        if self.has_changes:
            call.rights.require("secret.manage", Assurance.DELEGATED)
            self._save(call, [update for update in self._updates if update.merge.is_change])
        for name, _, merge, keeps_base in self._updates:
            if not keeps_base:
                self._ledger.note(VARIABLE_ITEM + name, base=merge.base())

    def _save(self, call: Call, changed: list[_Update]) -> None:
        editor = editing.Editor(call)
        copies = {row.name: [replace(entry) for entry in row.entries] for row in self._new}
        arriving = [entry for entries in copies.values() for entry in entries]
        arriving += [entry for update in changed for entry in update.merge.added]
        _give_free_ids(call, arriving, replaced=copies)

        for row in self._new:
            editor.authorize(row.name, shared=row.shared, masked=row.masked)
            editor.save(row.name, copies[row.name])
            if self._terms.merges:
                pairs = zip(row.entries, copies[row.name], strict=True)
                base = [entry_merges.base_entry(given, copy.entry_id) for given, copy in pairs]
                self._ledger.note(VARIABLE_ITEM + row.name, base=base)
        for name, seen_version, merge, _ in changed:
            stored = variables.find(call.db, call.keyring, call.project_id, name)
            if stored is None or stored.version != seen_version:
                raise Conflict("{name} has changed meanwhile; run this again", name=name)
            editor.authorize(name)
            editor.save(name, merge.entries)
        for name in self._deletions:
            editor.delete(name)

    def _find(self, name: str, version: int | None = None) -> Variable | None:
        call = self._call
        return variables.find(call.db, call.keyring, call.project_id, name, version)

    def _clashes(self, row: VariableRow, stored: Variable | None) -> bool:
        """Return whether a Variable of this name exists, and is not known to have this value."""
        if stored is None:
            return False
        return not self.may_compare or _values(stored.entries) != _values(row.entries)

    def _examine_new(self, row: VariableRow, stored: Variable | None) -> RowResult:
        clashes = self._clashes(row, stored)
        if clashes:
            reason = Message("a Variable of this name exists; accepting replaces its entries")
            row.judge("decision", reason)
        result = self._terms.result_of_new(row)
        if result == "new":
            self._create(row)
        elif clashes:
            self.doubtful.add(row.name)
        return result

    def _create(self, row: VariableRow) -> None:
        if self._terms.publish:
            self._new.append(row)
            self._ledger.note(VARIABLE_ITEM + row.name)

    def _examine_deleted(self, row: VariableRow) -> RowResult:
        """Leave a Variable that was deleted here so, unless someone accepts its new value."""
        base = self._ledger.base(VARIABLE_ITEM + row.name, _Base)
        if base and not Merge(base, [], row.entries, accept=True, cautious=False).added:
            row.reasons.append(Message("it was deleted here, and stays so"))
            return "adopted"
        row.judge("decision", Message("it was deleted here; accepting brings back the source's"))
        if not self._terms.overrules(row):
            self.doubtful.add(row.name)
            return "conflict"
        self._create(row)
        return "changed"

    def _merge(self, row: VariableRow, stored: Variable) -> RowResult:
        recorded = self._ledger.base(VARIABLE_ITEM + row.name, _Base)
        # Release 0.1.0 recorded no base. It is the first version, as long as that is kept.
        first = None if recorded else self._find(row.name, version=1)
        is_guess = not (recorded or first)
        base = recorded or entry_merges.base_from((first or stored).entries, row.entries)
        accept = self._terms.overrules(row)
        cautious = self._terms.cautious or is_guess
        merge = Merge(base, stored.entries, row.entries, accept=accept, cautious=cautious)
        editing.check(row.name, merge.entries)

        row.reasons += _changes(merge)
        if merge.conflicts:
            row.judge("decision", _conflict(merge.conflicts, cautious=cautious))
        is_open = bool(merge.conflicts) and not accept
        if is_open:
            self.doubtful.add(row.name)
        keeps_base = (is_guess and is_open) or (merge.base() == recorded and not merge.added)
        if self._terms.publish and (merge.is_change or not keeps_base):
            self._updates.append(_Update(row.name, stored.version, merge, keeps_base))
            self._ledger.note(VARIABLE_ITEM + row.name)
        if is_open:
            return "conflict"
        return "changed" if merge.is_change else "adopted"


def _changes(merge: Merge) -> list[Message]:
    """Say what a merge takes over, without a value."""
    said = []
    if merge.changed:
        said.append(Message("changed entries, taken over: {ids}", ids=_listed(merge.changed)))
    if merge.added:
        said.append(Message("new entries, taken over: {count}", count=len(merge.added)))
    if merge.removed:
        said.append(
            Message("entries that the source lacks, removed: {ids}", ids=_listed(merge.removed))
        )
    if merge.reordered:
        said.append(Message("the entries take the source's order"))
    return said


def _conflict(entry_ids: list[int], *, cautious: bool) -> Message:
    if cautious:
        return Message(
            "entries that differ from the source's, which may be older: {ids}; "
            "accepting takes the source's",
            ids=_listed(entry_ids),
        )
    return Message(
        "entries that changed both here and in the source: {ids}; accepting takes the source's",
        ids=_listed(entry_ids),
    )


def _listed(entry_ids: list[int]) -> str:
    return ", ".join(map(str, entry_ids))


def _give_free_ids(call: Call, arriving: list[VariableEntry], replaced: Collection[str]) -> None:
    """Give another id to each entry whose own is in use by a Variable that stays."""
    viewer = Viewer(call)
    taken: set[int] = set()
    for name in variables.names(call.db, call.project_id):
        if name not in replaced:
            taken.update(entry.entry_id for entry in viewer.view(name).entries)
    highest_id = max((entry.entry_id for entry in arriving), default=0)
    variables.reserve_entry_ids(call.db, min(highest_id, MAX_REVISION))
    for entry in arriving:
        if entry.entry_id in taken or not 0 < entry.entry_id <= MAX_REVISION:
            entry.entry_id = variables.new_entry_id(call.db)
        taken.add(entry.entry_id)


def _values(entries: list[VariableEntry]) -> list[tuple[str, bool]]:
    """Return what of a Variable's entries a job can notice."""
    return [(entry.value, entry.enabled) for entry in entries]
