"""Keeps the jobs that ran on one machine to that machine, when a cluster adopts them."""

from msgspec.structs import replace

from ql3.model.messages import Message
from ql3.model.tasks import placement
from ql3.model.tasks.options import TaskOptions
from ql3.operations.operation import Call
from ql3.store import nodes


def placed(call: Call, options: TaskOptions, choice: str | None, *, publish: bool) -> TaskOptions:
    """Return a new Task's options with the chosen node. A cluster publishes none without one."""
    if choice is not None:
        label = placement.label_of(choice)
        return replace(options, node=label) if label else options
    if publish and call.deployment.clustered:
        raise placement.choice_needed()
    return options


def notes(call: Call, choice: str | None, *, creates: bool) -> list[str]:
    """Say what is amiss with the choice of a node. `creates` is whether there are new Tasks."""
    if not creates or choice == placement.ANY_NODE:
        return []
    if choice is None:
        needed = Message(
            "In a cluster, adopting needs --node, or the panel's Node: "
            "the name or label of the machine that the jobs belong on, or the word any."
        )
        return [needed] if call.deployment.clustered else []
    if any(choice in node.answers_to for node in nodes.every(call.db)):
        return []
    return [Message("No node has the name or label {node}. Runs wait until one has.", node=choice)]
