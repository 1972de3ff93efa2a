"""The nodes of a cluster."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "node_down": Wording(
        Message("The node {node} has been silent since {since}."), remedy="ql3 cluster nodes"
    ),
}
