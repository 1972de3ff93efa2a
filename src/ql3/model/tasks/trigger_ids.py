"""The ids that Triggers get when nobody names them, such as `backup:1`."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import count

_MAX_STEM_BYTES = 120
_HASHED_STEM_LENGTH = 16


def unused_ids(task_id: str, taken: Iterable[str]) -> Iterator[str]:
    """Yield the numbered ids that are free for a Task's Triggers, lowest first."""
    used = set(taken)
    stem = _stem(task_id)
    for number in count(1):
        trigger_id = f"{stem}:{number}"
        if trigger_id not in used:
            yield trigger_id


def _stem(task_id: str) -> str:
    """Return how a Task's numbered Trigger ids begin. A long id is hashed to leave room."""
    encoded = task_id.encode()
    if len(encoded) <= _MAX_STEM_BYTES:
        return task_id
    return sha256(encoded).hexdigest()[:_HASHED_STEM_LENGTH]
