"""How a Backfill stands."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

_SHOW = "ql3 backfill show {backfill}"

SENTENCES = {
    "backfill_running": Wording(
        Message(
            "Backfill {backfill} of {task} is under way, from {since} to {until}. Of {planned} "
            "planned, {succeeded} succeeded and {failed} failed so far."
        ),
        remedy=_SHOW,
    ),
    "backfill_behind": Wording(
        Message("Backfill {backfill} of {task} waits for Backfill {other} of the same Task."),
        remedy="ql3 backfill show {other}",
    ),
    "backfill_crowded": Wording(
        Message("Backfill {backfill} of {task} waits for its follower {follower} to catch up."),
        remedy="ql3 why {follower}",
    ),
    "backfill_unreadable": Wording(
        Message("Backfill {backfill} of {task} is held, because the Task cannot be read."),
        remedy="ql3 task show {task}",
    ),
    "backfill_unknown_times": Wording(
        Message(
            "Backfill {backfill} of {task} is held, because a schedule in its range cannot be read."
        ),
        remedy="ql3 verify",
    ),
    "backfill_damaged": Wording(
        Message("Backfill {backfill} of {task} is held, because its parameters are damaged."),
        remedy="ql3 backfill cancel {backfill}",
    ),
    "backfill_followers": Wording(
        Message("Backfill {backfill} of {task} has run its due times, and waits for followers."),
        remedy=_SHOW,
    ),
    "backfill_unserved": Wording(
        Message("Backfill {backfill} of {task} waits for a daemon, since none is running."),
        remedy="ql3 serve",
    ),
    "backfill_revised": Wording(
        Message("{task} has changed since Backfill {backfill} began. It runs revision {revision}.")
    ),
    "backfill_succeeded": Wording(
        Message(
            "Backfill {backfill} of {task} is done, from {since} to {until}: {succeeded} succeeded."
        )
    ),
    "backfill_failed": Wording(
        Message(
            "Backfill {backfill} of {task} has ended, from {since} to {until}: {succeeded} "
            "succeeded, {failed} failed, {cancelled} cancelled. Failures of followers: {followers}."
        ),
        remedy=_SHOW,
    ),
    "backfill_cancelled": Wording(
        Message(
            "Backfill {backfill} of {task} was cancelled. Of {planned} planned, {succeeded} "
            "succeeded and {failed} failed. Failures of followers: {followers}."
        ),
        remedy=_SHOW,
    ),
    "backfill_superseded": Wording(
        Message(
            "Backfill {backfill} of {task} ended early, because a change left the Task stale, "
            "disabled or archived. Of {planned} planned, {succeeded} succeeded and {failed} failed."
        ),
        remedy=_SHOW,
    ),
    "backfill_restored": Wording(
        Message(
            "Backfill {backfill} of {task} was under way in the backup that was restored, so it "
            "ended early. Of {planned} planned, {succeeded} had succeeded and {failed} failed."
        ),
        remedy=_SHOW,
    ),
    "backfill_failures": Wording(
        Message("Backfill {backfill} of {task} has failures that are not made up for: {count}."),
        remedy=_SHOW,
    ),
}
