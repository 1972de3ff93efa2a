"""The disk, the clock and the data key."""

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
    "data_key_unavailable": Wording(
        Message(
            "The key {key} cannot be read. Variables and channels need it, and no daemon starts "
            "without it. Put its file back, or restore a backup."
        ),
        remedy="ql3 verify",
    ),
    "clock_unset": Wording(
        Message("The clock shows {since}, so it has not been set."), remedy="date"
    ),
    "clock_behind": Wording(
        Message("The clock is behind the last Run, of {last}. It is wrong now, or was then."),
        remedy="date",
    ),
}
