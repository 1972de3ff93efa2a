"""Every sentence that ql3 says about a due time or a problem, with the command that mends it.

`why`, `status`, notifications and the panel all speak through this table.
"""

from typing import NamedTuple

from ql3.model.messages import Message


class Wording(NamedTuple):
    """Two templates, which a Finding's values fill in."""

    sentence: Message
    remedy: str | None = None


SENTENCES = {
    # How a Run ended
    "succeeded": Wording(Message("{task} ran as Run {run} and succeeded after {took}.")),
    "failed": Wording(
        Message("{task} ran as Run {run} and failed with exit code {code} after {took}."),
        remedy="ql3 run logs {run}",
    ),
    "missing_package": Wording(
        Message(
            "{task} ran as Run {run} and failed for want of the module {module}. The {manager} "
            "package {package} should provide it."
        ),
        remedy="ql3 deps add {manager} {package}",
    ),
    "missing_module": Wording(
        Message(
            "{task} ran as Run {run} and failed for want of the module {module}. Install the "
            "{manager} package {package} where its command looks for it."
        ),
        remedy="{manager} install {package}",
    ),
    "unstartable": Wording(
        Message("{task} could not start as Run {run}: {error}."), remedy="ql3 task show {task}"
    ),
    "timed_out": Wording(
        Message("{task} ran as Run {run} and was stopped by its timeout after {took}."),
        remedy="ql3 run logs {run}",
    ),
    "lost": Wording(
        Message("Run {run} of {task} was lost, so its result is unknown: {error}."),
        remedy="ql3 run retry {run}",
    ),
    "cancelled": Wording(Message("Run {run} of {task} was cancelled on request.")),
    "replaced": Wording(Message("Run {run} of {task} was cancelled to make way for a newer one.")),
    "outdated": Wording(
        Message("Run {run} of {task} was cancelled while it waited, because the Task changed.")
    ),
    "discarded": Wording(
        Message("Run {run} of {task} was still waiting in the backup that was restored.")
    ),
    "recovered": Wording(Message("{task} is working again: Run {run} succeeded.")),
    # A Run that has not ended
    "running": Wording(
        Message("{task} has been running as Run {run} since {since}."),
        remedy="ql3 run logs {run} -f",
    ),
    "unobserved": Wording(
        Message("Run {run} of {task} started at {since}. No daemon is running to record its end."),
        remedy="ql3 serve",
    ),
    "retry_wait": Wording(
        Message("Run {run} of {task} failed, and tries again at {until}."),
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
    # A due time without a Run
    "missed_down": Wording(
        Message("{task} was skipped, because no daemon was running."), remedy="ql3 task run {task}"
    ),
    "missed": Wording(
        Message(
            "{task} was skipped, because the daemon reached it too late: the machine slept or "
            "stalled, or its clock jumped."
        ),
        remedy="ql3 task run {task}",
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
        Message(
            "{task} was skipped, because the daemon had not yet dealt with the time before, as "
            "during a large write."
        )
    ),
    "superseded": Wording(
        Message("{task} was skipped, because it was changed before the daemon reached that time.")
    ),
    "restored": Wording(
        Message("{task} was not run for that time, which lies between a backup and its restore.")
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
        Message("{task} has no record of that time, which the clock jumped over.")
    ),
    # What comes next
    "upcoming": Wording(Message("{task} will be due at {next}.")),
    "not_due": Wording(Message("{task} had no due time by then.")),
    "awaiting_boot": Wording(Message("{task} runs at the next boot.")),
    "awaiting_success": Wording(Message("{task} runs when {other} next succeeds.")),
    "awaiting_failure": Wording(Message("{task} runs when {other} next fails.")),
    "exhausted": Wording(Message("The Trigger {trigger} has no more due times.")),
    "unscheduled": Wording(Message("{task} has no Trigger, so it runs only when started.")),
    # What needs a person now
    "daemon_down": Wording(Message("No daemon is running, so nothing fires."), remedy="ql3 serve"),
    "daemon_late": Wording(
        Message("The daemon has not admitted what fell due at {since}. Its log says why.")
    ),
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
    "now_missed": Wording(
        Message("{task} missed its due time {last}, and has not run since."),
        remedy="ql3 task run {task}",
    ),
    "node_down": Wording(
        Message("The node {node} has been silent since {since}."), remedy="ql3 cluster nodes"
    ),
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
    "channel_failing": Wording(
        Message("Notifications to {channel} are failing."), remedy="ql3 notify test {channel}"
    ),
}
