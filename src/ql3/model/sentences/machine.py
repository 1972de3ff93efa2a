"""The disk and the clock."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "network_disk": Wording(
        Message(
            "The deployment lies on a network file system ({kind}), where data can be lost. Move "
            "it to a local disk."
        )
    ),
    "loose_permissions": Wording(
        Message("{path} is open to other accounts."), remedy="chmod {mode} {path}"
    ),
    "low_disk": Wording(
        Message("Only {free} is free for {path}. On a full disk, no job starts."),
        remedy="df -h {path}",
    ),
    "clock_unset": Wording(
        Message("The clock shows {since}, so it has not been set."), remedy="date"
    ),
    "clock_behind": Wording(
        Message("The clock is behind the last Run, of {last}. It is wrong now, or was then."),
        remedy="date",
    ),
}
