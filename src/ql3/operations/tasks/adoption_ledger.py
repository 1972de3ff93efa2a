"""What earlier adoptions recorded of a source, and what this one adds to that."""

from itertools import zip_longest
from typing import TypeVar

from msgspec.structs import replace

from ql3.model.errors import Conflict
from ql3.model.fields import Record
from ql3.model.lineage import Lineage
from ql3.model.messages import Message
from ql3.operations.operation import Call
from ql3.store import adoption_records, variables
from ql3.store.adoption_records import SOURCE_ITEM, VARIABLE_ITEM, AdoptionRecord

T = TypeVar("T")


class SourceBase(Record, kw_only=True):
    """What concerns a source as a whole, as it was last adopted."""

    lineage: Lineage
    channel: str
    """The digest of its channel's URL, or empty while the channel is as release 0.1.0 left it."""


class Ledger:
    """A Project's records, read on a snapshot, and the changes to them that await the commit."""

    def __init__(self, call: Call, source_name: str) -> None:
        self._call = call
        self._source_name = source_name
        self._old = adoption_records.read(call.db, call.project_id)
        self._new: dict[str, AdoptionRecord] = {}
        self._new_bases: dict[str, object] = {}
        self.source_item = SOURCE_ITEM + source_name

    @property
    def has_changes(self) -> bool:
        """Whether there is anything to save."""
        return bool(self._new)

    @property
    def copied_without_bases(self) -> bool:
        """Whether release 0.1.0 copied the source's files, of which it recorded no digests."""
        return f"{self.source_item} files" in self._old

    def find(self, item: str) -> AdoptionRecord | None:
        """Return an item's record from earlier adoptions."""
        return self._old.get(item)

    def is_of_this_source(self, record: AdoptionRecord) -> bool:
        """Return whether an item first came from a source of this name."""
        return record.source == self._source_name

    def base(self, item: str, kind: type[T]) -> T | None:
        """Return what the source last gave an item, if that was recorded."""
        record = self._old.get(item)
        return adoption_records.base_of(self._call.keyring, record, kind) if record else None

    def names(self, prefix: str) -> list[str]:
        """Return the names of the items of one kind that came from this source."""
        return sorted(
            item.removeprefix(prefix)
            for item, record in self._old.items()
            if self.is_of_this_source(record) and item.startswith(prefix)
        )

    def doubt(self, lineage: Lineage) -> Message | None:
        """Return why a copy of the source is no successor of the last one, if it is not."""
        base = self.base(self.source_item, SourceBase)
        last = base.lineage if base else self._lineage_of_first_versions()
        if lineage.is_foreign_to(last):
            return Message(
                "This is another installation than the one adopted before, so each difference is "
                "a conflict. To keep both, adopt it into another Project."
            )
        if lineage.is_older_than(last):
            return Message(
                "This backup seems older than the one adopted last, "
                "so each difference is a conflict."
            )
        return None

    def _lineage_of_first_versions(self) -> Lineage:
        """Return how recent a copy was at least, for an adoption that recorded no lineage."""
        call = self._call
        times = [0]
        for name in self.names(VARIABLE_ITEM):
            if first := variables.find(call.db, call.keyring, call.project_id, name, 1):
                times += [entry.updated_at_ms for entry in first.entries]
        return Lineage(rows_changed_at_ms=max(times))

    def note(
        self,
        item: str,
        *,
        digest: str | None = None,
        active: bool | None = None,
        base: object = None,
    ) -> None:
        """Note an item as adopted. What is left out stays as it was recorded."""
        blank = AdoptionRecord(self._call.project_id, item, self._source_name)
        record = replace(self._old.get(item, blank))
        record = self._new.setdefault(record.item, record)
        if digest is not None:
            record.digest = digest
        if active is not None:
            record.active = active
        if base is not None:
            self._new_bases[item] = base

    def lock(self, call: Call) -> None:
        """Take this adoption's turn, and refuse if the records are no longer those that it read."""
        call.db.lock(f"adoptions {call.project_id}")
        stored = adoption_records.each(call.db, call.project_id)
        if any(now != then for now, then in zip_longest(stored, self._old.values())):
            raise Conflict("another adoption ran meanwhile; run this one again")

    def save(self, call: Call) -> None:
        """Store what was noted."""
        for item, base in self._new_bases.items():
            self._new[item] = adoption_records.with_base(call.keyring, self._new[item], base)
        adoption_records.save(call.db, list(self._new.values()))
