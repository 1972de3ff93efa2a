"""The names and slots of locks. Tasks that name one lock share its slots."""

from typing import Annotated

from msgspec import Meta

from ql3.model.errors import Invalid
from ql3.model.fields import Record, check_slug

DEFAULT_SLOTS = 1
MAX_SLOTS = 1000
MAX_LOCKS_OF_TASK = 16
MAX_SETTINGS = 1000
"""How many locks of one Project may have their slots set."""

Slots = Annotated[int, Meta(ge=1, le=MAX_SLOTS)]


class LockOptions(Record, kw_only=True):
    """What a manifest states of a lock."""

    slots: Slots = DEFAULT_SLOTS


def check_name(name: str) -> None:
    """Refuse a lock's name that is no slug, or that another spelling could be mistaken for."""
    check_slug("lock", name)
    if name != name.lower():
        raise Invalid("a lock's name is in lower case; write {name}", name=name.lower())


def normalized_names(names: list[str]) -> list[str]:
    """Return a Task's locks in order, each once."""
    distinct = sorted(set(names))
    if len(distinct) > MAX_LOCKS_OF_TASK:
        raise Invalid("a Task takes at most {limit} locks", limit=MAX_LOCKS_OF_TASK)
    for name in distinct:
        check_name(name)
    return distinct
