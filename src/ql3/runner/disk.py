"""The part of a disk that logs leave free, so that the database and receipts can be written."""

_LARGEST_RESERVE = 64 << 20
_RESERVED_SHARE = 10
"""A small disk, such as a router's flash, reserves one part in this many."""


def disk_reserve(total_bytes: int) -> int:
    """Return the free bytes below which no log is written, on a disk of this size."""
    return min(_LARGEST_RESERVE, total_bytes // _RESERVED_SHARE)
