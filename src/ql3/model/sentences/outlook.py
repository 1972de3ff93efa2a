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
    "boot_no_node": Wording(
        Message("{task} will not run at boot, because no node has the name or label {label}."),
        remedy="ql3 task edit {task} --node '' --repin",
    ),
    "stranded_archived": Wording(
        Message(
            "{task} waits in vain: it depends on {upstream}, which is archived. Bring that back, "
            "or disable the Trigger {trigger}."
        ),
        remedy="ql3 task enable {upstream}",
    ),
    "stranded_disabled": Wording(
        Message(
            "{task} waits in vain: it depends on {upstream}, which is disabled. Enable that, or "
            "disable the Trigger {trigger}."
        ),
        remedy="ql3 task enable {upstream}",
    ),
    "stranded_stale": Wording(
        Message(
            "{task} waits in vain: it depends on {upstream}, which changed and was not repinned."
        ),
        remedy="ql3 trigger repin {upstream}",
    ),
    "stranded_damaged": Wording(
        Message("{task} waits in vain: it depends on {upstream}, whose definition is damaged."),
        remedy="ql3 verify",
    ),
    "stranded_unsupported": Wording(
        Message("{task} waits in vain: it depends on {upstream}, which needs a newer ql3.")
    ),
    "stranded_missing": Wording(
        Message("{task} waits in vain: it depends on {upstream}, which does not exist."),
        remedy="ql3 trigger remove {trigger}",
    ),
    "upstream_by_hand": Wording(
        Message("{upstream} has no active Trigger, so it runs only when started.")
    ),
    "followed": Wording(Message("Run {run} of {task} followed Run {parent} of {upstream}.")),
    "followed_expired": Wording(
        Message("Run {run} of {task} followed Run {parent}, which history no longer holds.")
    ),
    "upstream_failed": Wording(
        Message("{task} did not run after Run {parent} of {upstream}, because that Run failed.")
    ),
    "upstream_succeeded": Wording(
        Message("{task} did not run after Run {parent} of {upstream}, because that Run succeeded.")
    ),
    "upstream_cancelled": Wording(
        Message(
            "{task} did not run after Run {parent} of {upstream}, because that Run was cancelled."
        )
    ),
    "upstream_unfinished": Wording(
        Message("{task} is waiting for Run {parent} of {upstream} to end.")
    ),
    "upstream_not_run": Wording(Message("{task} did not run, because {upstream} did not.")),
    "upstream_unfollowed": Wording(
        Message("Run {parent} of {upstream} ended at {last}, and no Run of {task} followed it.")
    ),
    "upstream_unrecorded": Wording(
        Message("History holds no Run of {task} that followed Run {parent} of {upstream}.")
    ),
}
