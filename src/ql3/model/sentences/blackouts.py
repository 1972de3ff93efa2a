"""What a Blackout does to a due time or a Run."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "blackout": Wording(Message("{task} was skipped on purpose, in a Blackout.")),
}
