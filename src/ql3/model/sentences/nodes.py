"""The nodes of a cluster, and the Runs on those that have fallen silent."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

_FORGET = "ql3 cluster forget {node}"

SENTENCES = {
    "node_down": Wording(
        Message("The node {node} has been silent since {since}."), remedy="ql3 cluster nodes"
    ),
    "silent_fenced": Wording(
        Message(
            "Run {run} of {task} is on the node {node}, which has been silent since {since}. "
            "Its job may still be running, so the Task waits for the node until {until}. "
            "If you know that the job is gone, forget the node."
        ),
        remedy=_FORGET,
    ),
    "silent_unfenced": Wording(
        Message(
            "Run {run} of {task} is on the node {node}, which has been silent since {since}. "
            "An older ql3 started its job, and will not stop it, so the Task waits until the node "
            "returns. If you know that the job is gone, forget the node."
        ),
        remedy=_FORGET,
    ),
    "silent_overdue": Wording(
        Message(
            "Run {run} of {task} is on the node {node}, which has been silent since {since}. "
            "It is given up as lost once another node has served for a whole lease."
        ),
        remedy="ql3 cluster nodes",
    ),
    "behind_silent_fenced": Wording(
        Message(
            "Run {run} of {task} is waiting until {until} for Run {other}, whose node {node} has "
            "been silent since {since}. If you know that its job is gone, forget the node."
        ),
        remedy=_FORGET,
    ),
    "behind_silent_unfenced": Wording(
        Message(
            "Run {run} of {task} is waiting for Run {other}, whose node {node} has been silent "
            "since {since}. An older ql3 started that job, and will not stop it. If you know that "
            "it is gone, forget the node."
        ),
        remedy=_FORGET,
    ),
    "behind_silent_overdue": Wording(
        Message(
            "Run {run} of {task} is waiting for Run {other} to be given up as lost. Its node "
            "{node} has been silent since {since}."
        ),
        remedy="ql3 cluster nodes",
    ),
}
