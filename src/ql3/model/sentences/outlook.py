"""When a Task will run next, or what keeps it from firing."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "upcoming": Wording(Message("{task} will be due at {next}.")),
    "not_due": Wording(Message("{task} had no due time by then.")),
    "awaiting_boot": Wording(Message("{task} runs at the next boot.")),
    "awaiting_success": Wording(Message("{task} runs when {other} next succeeds.")),
    "awaiting_failure": Wording(Message("{task} runs when {other} next fails.")),
    "exhausted": Wording(Message("The Trigger {trigger} has no more due times.")),
    "unscheduled": Wording(Message("{task} has no Trigger, so it runs only when started.")),
    "now_stale": Wording(
        Message("{task} does not fire: it changed, and its Trigger {trigger} was not repinned."),
        remedy="ql3 trigger repin {task}",
    ),
    "now_damaged": Wording(
        Message(
            "{task} does not fire: its Trigger {trigger}, or the revision it pins, is damaged."
        ),
        remedy="ql3 verify",
    ),
    "now_unsupported": Wording(
        Message(
            "{task} does not fire: the daemon is too old to understand it or its Trigger "
            "{trigger}. Upgrade ql3 and restart the daemon; no repin is needed."
        )
    ),
    "now_paused": Wording(
        Message("{task} does not fire, because the Task is disabled."),
        remedy="ql3 task enable {task}",
    ),
    "now_disabled": Wording(
        Message("{task} does not fire by {trigger}, which is disabled."),
        remedy="ql3 trigger enable {trigger}",
    ),
}
