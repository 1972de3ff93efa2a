"""Lists of paths in a pull's log."""

from ql3.model.messages import Message


def first_of(names: list[str], most: int) -> str:
    """Name at most this many, and count the others."""
    listed = ", ".join(names[:most])
    if len(names) <= most:
        return listed
    return Message("{names} and {count:,} more", names=listed, count=len(names) - most)
