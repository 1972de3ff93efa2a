"""A due time without a Run."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

_RUN_FOR_IT = "ql3 task run {task} --for {due}"

SENTENCES = {
    "missed_down": Wording(
        Message("{task} was skipped, because no daemon was running."), remedy=_RUN_FOR_IT
    ),
    "missed_node_down": Wording(
        Message("{task} was skipped, because no node reached it in time. {node} was not running."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_ended_unseen": Wording(
        Message(
            "{task} was skipped, because no daemon was working. One ended without a trace, at "
            "some time between {since} and {until}."
        ),
        remedy=_RUN_FOR_IT,
    ),
    "missed_disk_full": Wording(
        Message("{task} was skipped, because the disk was full."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_read_only": Wording(
        Message("{task} was skipped, because the daemon's folder or database was read-only."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_locked": Wording(
        Message("{task} was skipped, because another process kept the database locked."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_unreachable": Wording(
        Message("{task} was skipped, because the database was unreachable."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_failed": Wording(
        Message("{task} was skipped, because the daemon kept failing: {error}."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_clock_stepped": Wording(
        Message("{task} was skipped, because the clock jumped from {since} to {until}."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_suspended": Wording(
        Message("{task} was skipped, because the machine was suspended."),
        remedy=_RUN_FOR_IT,
    ),
    "missed_stalled": Wording(
        Message(
            "{task} was skipped, because the daemon stood still until {until}. The cause of that "
            "is not known."
        ),
        remedy=_RUN_FOR_IT,
    ),
    "missed_before_start": Wording(
        Message(
            "{task} was skipped. The daemon that found it had been started too late for it, and "
            "nothing more is recorded."
        ),
        remedy=_RUN_FOR_IT,
    ),
    "missed": Wording(
        Message(
            "{task} was skipped, because no daemon reached it in time. The cause is not known."
        ),
        remedy=_RUN_FOR_IT,
    ),
    "missed_variously": Wording(
        Message("{task} was skipped. No single recorded cause covers all of these times."),
        remedy="ql3 outages",
    ),
    "overlap": Wording(
        Message("{task} was skipped, because its previous Run had not finished."),
        remedy="ql3 run list --task {task}",
    ),
    "backlog": Wording(
        Message("{task} was skipped, because an earlier due time was still waiting."),
        remedy="ql3 run list --task {task}",
    ),
    "held_up": Wording(
        Message("{task} was skipped, because the daemon had not yet dealt with the time before.")
    ),
    "superseded": Wording(
        Message("{task} was skipped, because it was changed before the daemon reached that time.")
    ),
    "restored": Wording(
        Message(
            "{task} has no Run here for that time, which lies between a backup and its restore. "
            "It may have run elsewhere, in the deployment that was backed up."
        )
    ),
    "damaged": Wording(
        Message("{task} could not fire, because a stored definition is damaged."),
        remedy="ql3 verify",
    ),
    "disabled": Wording(
        Message("{task} could not fire, because its Trigger {trigger} was disabled."),
        remedy="ql3 trigger enable {trigger}",
    ),
    "paused": Wording(
        Message("{task} could not fire, because the Task was disabled."),
        remedy="ql3 task enable {task}",
    ),
    "stale": Wording(
        Message(
            "{task} could not fire, because the Task changed and its Trigger {trigger} was not "
            "repinned."
        ),
        remedy="ql3 trigger repin {task}",
    ),
    "archived": Wording(
        Message("{task} has not fired, because its Project is archived."),
        remedy="ql3 project restore {project}",
    ),
    "no_daemon": Wording(
        Message("{task} has not fired, because no daemon is running."), remedy="ql3 serve"
    ),
    "due": Wording(Message("{task} is due, and the daemon is about to admit it.")),
    "overdue": Wording(
        Message("{task} is overdue: the daemon has not admitted it, and has not said why.")
    ),
    "unsupported": Wording(
        Message(
            "{task} was skipped, because the daemon of that time could not read its definition."
        )
    ),
    "unread": Wording(
        Message("{task} has not fired, because no daemon has understood its definition yet.")
    ),
    "expired": Wording(Message("The history of {task} no longer reaches back that far.")),
    "unrecorded": Wording(
        Message("{task} has no record of that time, and the cause is not known.")
    ),
    "now_missed": Wording(
        Message("{task} missed its due time {last}, and has not run for it or a later one."),
        remedy=_RUN_FOR_IT,
    ),
}
