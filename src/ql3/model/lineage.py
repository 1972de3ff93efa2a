"""Which installation a backup is of, and how recent it is."""

from ql3.model.fields import Record


class Lineage(Record, kw_only=True):
    """Tells whether one copy of a source succeeds another. What is empty or 0 is unknown."""

    installation: str = ""
    rows_changed_at_ms: int = 0
    """The latest time that a row of its database states."""
    files_changed_at_ms: int = 0
    """It only breaks a tie, since copying a folder gives its files new times."""

    def is_foreign_to(self, other: "Lineage") -> bool:
        """Return whether the two are known to be of different installations."""
        both_known = bool(self.installation and other.installation)
        return both_known and self.installation != other.installation

    def is_older_than(self, other: "Lineage") -> bool:
        """Return whether this copy is known to have been made first."""
        if self.rows_changed_at_ms != other.rows_changed_at_ms:
            return 0 < self.rows_changed_at_ms < other.rows_changed_at_ms
        return 0 < self.files_changed_at_ms < other.files_changed_at_ms
