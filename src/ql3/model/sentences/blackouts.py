"""What a Blackout does to a due time or a Run. `{note}` is its author, with any reason."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

_SHOW = "ql3 blackout show {blackout}"

SENTENCES = {
    "blackout": Wording(Message("{task} was skipped on purpose, in a Blackout.")),
    "blackout_skipped": Wording(
        Message("{task} was skipped on purpose, in the Blackout {blackout} ({note})."), _SHOW
    ),
    "blackout_will_skip": Wording(
        Message("{task} will be skipped then, in the Blackout {blackout} ({note})."), _SHOW
    ),
    "blackout_ahead": Wording(
        Message("{task} will be skipped at {next}, in the Blackout {blackout} ({note})."), _SHOW
    ),
    "blackout_covers": Wording(
        Message("{task} is in the Blackout {blackout} until {until} ({note})."), _SHOW
    ),
    "held_by_blackout": Wording(
        Message(
            "Run {run} of {task} is waiting until {until}, for the Blackout {blackout} ({note})."
        ),
        _SHOW,
    ),
    "blackout_of_all": Wording(
        Message(
            "Nothing starts on schedule until {until}, because of the Blackout {blackout} ({note})."
        ),
        _SHOW,
    ),
    "blackout_of_some": Wording(
        Message(
            "Some Tasks do not start on schedule until {until}, because of the Blackout "
            "{blackout} ({note})."
        ),
        _SHOW,
    ),
}
