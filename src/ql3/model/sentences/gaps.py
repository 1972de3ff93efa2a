"""Stretches of due times without a success, and the Runs that make up for them."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

_LOGS = "ql3 run logs {run}"

SENTENCES = {
    "gap_failed": Wording(
        Message("{task} failed for each of these times, for the last as Run {run}."), remedy=_LOGS
    ),
    "gap_timed_out": Wording(
        Message("{task} timed out for each of these times, for the last as Run {run}."),
        remedy=_LOGS,
    ),
    "gap_lost": Wording(
        Message("The Runs of {task} were lost, with unknown results. The last is Run {run}.")
    ),
    "gap_cancelled": Wording(
        Message("The Runs of {task} were cancelled. The last is Run {run}."),
        remedy="ql3 run show {run}",
    ),
    "gap_idle": Wording(
        Message("The Runs of {task} had nothing to do. The last is Run {run}."),
        remedy="ql3 run show {run}",
    ),
    "gap_replaced": Wording(
        Message("The Runs of {task} were cancelled to make way for newer ones.")
    ),
    "gap_upstream": Wording(
        Message("{task} did not run, because {upstream}, on which it depends, did not succeed.")
    ),
    "gap_unfollowed": Wording(
        Message("{task} did not run, although what it follows succeeded."),
        remedy="ql3 why {task} --at {due}",
    ),
    "gap_unreached": Wording(
        Message("{task} has not fired, because no daemon has reached it in time."),
        remedy="ql3 status",
    ),
    "made_up": Wording(
        Message("Run {run} of {task} made up for that time: it succeeded at {until}.")
    ),
    "made_up_all": Wording(Message("Later Runs have made up for all of these times.")),
    "made_up_some": Wording(Message("Later Runs have made up for {done} of these {count} times.")),
    "making_up": Wording(
        Message("Run {run} of {task} is to make up for that time, and has not finished."),
        remedy="ql3 run show {run}",
    ),
    "not_made_up": Wording(
        Message("Run {run} of {task} was to make up for that time, and did not succeed."),
        remedy=_LOGS,
    ),
}
