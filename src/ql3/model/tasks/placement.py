"""The choice of where the jobs of one machine run, once they are in a cluster."""

from ql3.model.errors import Invalid
from ql3.model.fields import check_slug

ANY_NODE = "any"
"""In place of a node's name or label, this binds the Tasks to none."""


def label_of(choice: str) -> str | None:
    """Return the `node` that a choice gives to Tasks."""
    check_slug("node", choice)
    return None if choice == ANY_NODE else choice


def choice_needed() -> Invalid:
    """Return the refusal to move jobs into a cluster without that choice."""
    return Invalid(
        "these jobs ran on one machine, and in a cluster any node could run them; "
        "give --node that machine's name or label, or the word any"
    )
