"""What keeps the daemon from working."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "daemon_down": Wording(Message("No daemon is running, so nothing fires."), remedy="ql3 serve"),
    "daemon_late": Wording(
        Message("The daemon has not admitted what fell due at {since}. Its log says why.")
    ),
    "channel_failing": Wording(
        Message("Notifications to {channel} are failing."), remedy="ql3 notify test {channel}"
    ),
}
