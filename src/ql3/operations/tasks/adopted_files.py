"""Works out what becomes of a source's files, from their digests.

The caller carries that out with the operations on scripts, since no request holds every file.
"""

import os
from collections import Counter
from collections.abc import Mapping
from hashlib import sha256

from ql3.deployment import script_files
from ql3.deployment.folder import is_configuration
from ql3.model import three_way
from ql3.model.adoption import SourceRow
from ql3.model.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from ql3.model.messages import Message
from ql3.operations.operation import Call
from ql3.operations.tasks import script_access
from ql3.operations.tasks.adoption_ledger import Ledger
from ql3.operations.tasks.adoption_reports import (
    FileStep,
    ReportLine,
    RowResult,
    Terms,
    gone_line,
    report_line,
)
from ql3.runner.local import working_copies
from ql3.store import adoption_records, audit
from ql3.store.adoption_records import FILE_ITEM

ROW_PREFIX = "file:"
STAYS_DELETED = Message("it was deleted here, and stays so; accepting this row brings it back")
_ABSENT = ""
"""In place of the digest of a file that does not exist."""
_REFUSALS = (Conflict, Forbidden, Invalid, TooLarge)


class AdoptedFiles:
    """The files of one adoption."""

    def __init__(
        self,
        call: Call,
        ledger: Ledger,
        terms: Terms,
        given: Mapping[str, str],
        replaced: Mapping[str, str],
    ) -> None:
        """`replaced` has the former digests of the files that the caller has just changed."""
        if given:
            call.rights.require("task.update")  # Comparing files tells of their content.
        self._call = call
        self._ledger = ledger
        self._terms = terms
        self._given = given
        self._replaced = replaced
        self._root = script_access.root_of(call)
        self._bases = adoption_records.file_digests(call.db, call.project_id)
        self._once_here: set[str] = set()
        """The paths that were here once, for lack of a record of what was copied."""
        if given and ledger.copied_without_bases:
            saved = audit.targets(call.db, call.project_id, "script.save")
            self._once_here = saved - replaced.keys()
        self._edited_by_jobs = working_copies.edited_files(self._root) if self._bases else set()
        self._patterns = tuple(
            row.removesuffix("*")
            for row in terms.accepted
            if row.startswith(ROW_PREFIX) and row.endswith("*")
        )
        self._counts: Counter[str] = Counter()
        self._arriving: set[str] = set()
        self.steps: list[FileStep] = []

    def has_row(self, row: str) -> bool:
        """Return whether a word of `--accept` names a file, or is a pattern for files."""
        path = row.removeprefix(ROW_PREFIX)
        return path != row and (path.endswith("*") or path in self._given or path in self._bases)

    def examine(self) -> list[ReportLine]:
        """Decide on every file, and return the lines of those that are neither new nor the same."""
        lines = []
        for path, digest in self._given.items():
            row = SourceRow(row=ROW_PREFIX + path)
            try:
                result = self._examine(row, path, digest)
            except _REFUSALS as error:
                row.judge("broken", error.message)
                result = "left_out"
            self._counts[result] += 1
            if row.reasons:
                lines.append(report_line(row, kind="file", name=path, result=result))
        return lines + self._examine_gone()

    def notes(self) -> list[Message]:
        """Return the note that counts the files."""
        if not self._given:
            return []
        note = Message(
            "Files: {new:,} new, {changed:,} changed, {kept:,} left as they are.",
            new=self._counts["new"],
            changed=self._counts["changed"],
            kept=self._counts["adopted"] + self._counts["conflict"],
        )
        return [note]

    def arrives(self, path: str) -> bool:
        """Return whether this adoption brings a file that was not here."""
        return path in self._arriving

    def will_exist(self, path: str) -> bool:
        """Return whether a path among the scripts leads to anything, once this is adopted."""
        if not self._terms.publish:
            if self.arrives(path):
                return True
            if any(step.deletes and step.path == path for step in self.steps):
                return False
        return os.path.exists(os.path.join(self._root, *script_files.steps(path)))

    def _examine(self, row: SourceRow, path: str, there: str) -> RowResult:
        present = self._digest_here(path)
        here = self._replaced.get(path, present)
        base = self._bases.get(path, _ABSENT)
        if here == base == _ABSENT and path in self._once_here:
            base = there
        outcome = three_way.outcome(base, here, there, cautious=self._terms.cautious)
        if outcome == "take" and path in self._edited_by_jobs:
            outcome = "conflict"
        if outcome == "keep" and here == _ABSENT and self._terms.overrules(row):
            outcome = "take"

        if outcome == "conflict":
            row.judge("decision", self._conflict(base, here))
            if not (self._terms.overrules(row) or row.row.startswith(self._patterns)):
                return "conflict"
        elif outcome != "take":
            if outcome == "keep":
                row.reasons.append(_kept(here))
            self._record(path, there)
            return "adopted"
        return self._take(row, path, there, here=here, present=present)

    def _take(self, row: SourceRow, path: str, there: str, *, here: str, present: str) -> RowResult:
        """Plan to save the source's file, or record that the caller has saved it."""
        script_access.check_change(self._call, path)
        if present == there:
            self._record(path, there)
        else:
            self.steps.append(FileStep(path=path, seen_digest=present or None))
            if self._terms.publish:
                raise Conflict("it was not saved among the scripts; run this again")
        if here == _ABSENT:
            self._arriving.add(path)
            return "new"
        row.reasons.append(Message("it is replaced by the source's"))
        return "changed"

    def _conflict(self, base: str, here: str) -> Message:
        if here == _ABSENT and base == _ABSENT:
            return Message("the last backup did not bring it; accepting adds it")
        if here == _ABSENT:
            return Message("it was deleted here; accepting brings back the source's")
        if base == _ABSENT or self._terms.cautious:
            return Message("it differs here, and either may be newer; accepting takes the source's")
        return Message("it has changed both here and in the source; accepting takes the source's")

    def _examine_gone(self) -> list[ReportLine]:
        """Return a line for each adopted file that the source has dropped, and that is still here.

        A backup may lack the scripts or the configuration as a whole, which drops nothing.
        """
        given_parts = set(map(is_configuration, self._given))
        lines = []
        for path in sorted(self._bases.keys() - self._given.keys()):
            if self._bases[path] == _ABSENT or is_configuration(path) not in given_parts:
                continue
            row = SourceRow(row=ROW_PREFIX + path)
            try:
                present = self._digest_here(path)
            except _REFUSALS:
                continue  # Whatever has taken its place is not the source's.
            if present == _ABSENT:
                self._record(path, _ABSENT)
            if present == _ABSENT and path not in self._replaced:
                continue
            reason = Message("it is no longer in the source; accepting deletes it here")
            line = gone_line(row, reason, self._terms, kind="file", name=path)
            if line.fate == "removed" and present != _ABSENT:
                self.steps.append(FileStep(path=path, seen_digest=present, deletes=True))
                if self._terms.publish:
                    line.fate = "conflict"
            lines.append(line)
        return lines

    def _digest_here(self, path: str) -> str:
        script_access.check_reading(self._call, path)
        if not os.path.isdir(self._root):  # Reading would create it.
            return _ABSENT
        try:
            return sha256(script_files.read(self._root, path)).hexdigest()
        except NotFound:
            return _ABSENT

    def _record(self, path: str, digest: str) -> None:
        if self._terms.publish and self._bases.get(path) != digest:
            self._ledger.note(FILE_ITEM + path, digest=digest)


def _kept(here: str) -> Message:
    if here == _ABSENT:
        return STAYS_DELETED
    return Message("it was edited here, and stays so")
