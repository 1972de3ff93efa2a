"""A Run that runs or waits."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "running": Wording(
        Message("{task} has been running as Run {run} since {since}."),
        remedy="ql3 run logs {run} -f",
    ),
    "claimed": Wording(
        Message(
            "Run {run} of {task} was claimed at {since}, in a burst. Whether it has got a slot "
            "is not recorded yet."
        ),
        remedy="ql3 run logs {run} -f",
    ),
    "claimed_unobserved": Wording(
        Message(
            "Run {run} of {task} was claimed at {since}, in a burst. No daemon is running to "
            "record whether it started."
        ),
        remedy="ql3 serve",
    ),
    "stopping": Wording(
        Message("Run {run} of {task} is being stopped. It ends when all its processes have."),
        remedy="ql3 run logs {run} -f",
    ),
    "unstoppable": Wording(
        Message("Run {run} of {task} cannot be stopped, so it still counts as running: {error}.")
    ),
    "behind_unstoppable": Wording(
        Message(
            "Run {run} of {task} is waiting for Run {other}, which cannot be stopped: {error}."
        ),
        remedy="ql3 run show {other}",
    ),
    "unobserved": Wording(
        Message("Run {run} of {task} started at {since}. No daemon is running to record its end."),
        remedy="ql3 serve",
    ),
    "end_unknown": Wording(
        Message(
            "Run {run} of {task} started at {since}. The daemon is held up, so it is not known "
            "whether the Run has ended."
        ),
        remedy="ql3 status",
    ),
    "retry_wait": Wording(
        Message("Run {run} of {task} did not succeed, and tries again at {until}."),
        remedy="ql3 run logs {run}",
    ),
    "delayed": Wording(
        Message("Run {run} of {task} is waiting out its random delay, until {until}.")
    ),
    "behind_run": Wording(
        Message("Run {run} of {task} is waiting for Run {other} to finish."),
        remedy="ql3 run cancel {other}",
    ),
    "behind_slots": Wording(
        Message("Run {run} of {task} is waiting for a free slot: all {slots} are taken."),
        remedy="ql3 run list --state running",
    ),
    "behind_share": Wording(
        Message(
            "Run {run} of {task} is waiting, because the Task is running already, and the last "
            "free slots are kept for other Tasks."
        ),
        remedy="ql3 run list --task {task} --state running",
    ),
    "more": Wording(Message("Problems of that kind that are not listed: {count}.")),
    "start_fails": Wording(
        Message("Run {run} of {task} has not started, and is being tried again: {error}."),
        remedy="ql3 run show {run}",
    ),
    "start_failed": Wording(
        Message(
            "Run {run} of {task} did not start, for a reason that is not known. The next try is "
            "at {until}."
        ),
        remedy="ql3 run show {run}",
    ),
    "not_started": Wording(
        Message(
            "Run {run} of {task} has waited since {since}. Nothing holds it back now, but the "
            "daemon has not started it."
        )
    ),
    "blocking": Wording(
        Message("{task} has been skipped since {since}, because Run {run} has not finished."),
        remedy="ql3 run show {run}",
    ),
    "no_node": Wording(
        Message("Run {run} of {task} is waiting, because no node has the label {label}."),
        remedy="ql3 task edit {task} --node '' --repin",
    ),
    "draining": Wording(
        Message(
            "Run {run} of {task} is waiting, because every node that could run it is draining."
        ),
        remedy="ql3 cluster nodes",
    ),
    "unserved": Wording(
        Message("Run {run} of {task} is waiting, because no daemon is running."), remedy="ql3 serve"
    ),
    "starting": Wording(Message("Run {run} of {task} is about to start.")),
    "declined": Wording(
        Message(
            "Run {run} of {task} is waiting for a newer daemon, which understands its Task. "
            "Upgrade ql3 and restart the daemon."
        )
    ),
}
