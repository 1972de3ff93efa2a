"""A follower that waits its turn, or for its parent's node."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

_ANY_NODE = "ql3 task edit {task} --no-same-node --repin"

SENTENCES = {
    "turn_waiting": Wording(
        Message(
            "{task} will follow Run {parent} of {upstream} in its turn. Its Run {other} comes "
            "first."
        ),
        remedy="ql3 run show {other}",
    ),
    "turns_waiting": Wording(
        Message("{task} has upstream Runs still to follow after its Run {other}: {count}."),
        remedy="ql3 run show {other}",
    ),
    "upstream_pending": Wording(Message("{task} is waiting for {upstream}, which has yet to run.")),
    "overflow": Wording(
        Message("{task} was skipped, because too many upstream Runs were waiting for it already."),
        remedy="ql3 gaps {task}",
    ),
    "now_overflowing": Wording(
        Message(
            "{task} cannot keep up with its upstream, and was last skipped for that at {last}. "
            "Upstream Runs still to follow: {count}."
        ),
        remedy="ql3 gaps {task}",
    ),
    "parent_node_down": Wording(
        Message("Run {run} of {task} is waiting for {node}, where its parent ran, which is down."),
        remedy=_ANY_NODE,
    ),
    "parent_node_draining": Wording(
        Message(
            "Run {run} of {task} is waiting for {node}, where its parent ran, which is draining."
        ),
        remedy="ql3 cluster drain {node} --undo",
    ),
    "parent_node_forgotten": Wording(
        Message(
            "Run {run} of {task} is waiting for {node}, where its parent ran, which is no longer "
            "in the cluster."
        ),
        remedy=_ANY_NODE,
    ),
}
