"""How a Run ended."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "succeeded": Wording(Message("{task} ran as Run {run} and succeeded after {took}.")),
    "failed": Wording(
        Message("{task} ran as Run {run} and failed with exit code {code} after {took}."),
        remedy="ql3 run logs {run}",
    ),
    "signal_exit": Wording(
        Message(
            "{task} ran as Run {run} and failed with exit code {code} after {took}. That code "
            "usually means that the signal {signal} ended a program."
        ),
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
    "missing_task_command": Wording(
        Message(
            "Run {run} of {task} failed for want of the command task. If QingLong's is meant, give "
            "the Task that command, and name the Variables that it needs."
        ),
        remedy="ql3 task edit {task} --qinglong --repin",
    ),
    "denied": Wording(
        Message("Run {run} of {task} failed in the sandbox, and says that it was denied {path}."),
        remedy="ql3 task show {task}",
    ),
    "denied_for_good": Wording(
        Message(
            "Run {run} of {task} failed, and says that it was denied {path}. The sandbox never "
            "grants that. Find out why the job wants it."
        ),
        remedy="ql3 run logs {run}",
    ),
    "denied_top": Wording(
        Message(
            "Run {run} of {task} failed, and says that it was denied {path}. No sandboxed job "
            "writes the top of the scripts. Move the script into a folder there, or start it "
            "with `task`, which runs a copy."
        ),
        remedy="ql3 task show {task}",
    ),
    "denied_read": Wording(
        Message(
            "Run {run} of {task} failed in the sandbox, and says that it was denied {path}. If "
            "you trust the job with it, an owner can let it read {grant}."
        ),
        remedy="ql3 task edit {task} --read {grant} --repin",
    ),
    "denied_write": Wording(
        Message(
            "Run {run} of {task} failed in the sandbox, and says that it was denied {path}. If "
            "you trust the job with it, an owner can let it write {grant}."
        ),
        remedy="ql3 task edit {task} --write {grant} --repin",
    ),
    "denied_new": Wording(
        Message(
            "Run {run} of {task} failed in the sandbox, and says that it was denied {path}. Its "
            "folder holds the deployment, so the job cannot create it. If you trust the job with "
            "it, an owner can grant it and create it. For a folder, use mkdir in place of touch."
        ),
        remedy="ql3 task edit {task} --write {grant} --repin && touch {grant}",
    ),
    "denied_folder": Wording(
        Message(
            "Run {run} of {task} failed in the sandbox, and says that it was denied {path}. If "
            "you trust the job to read and change the scripts there, give it that folder."
        ),
        remedy="ql3 task edit {task} --folder {folder} --repin",
    ),
    "unstartable": Wording(
        Message("{task} could not start as Run {run}: {error}."), remedy="ql3 task show {task}"
    ),
    "timed_out": Wording(
        Message("{task} ran as Run {run} and was stopped by its timeout after {took}."),
        remedy="ql3 run logs {run}",
    ),
    "over_limit": Wording(
        Message("{task} ran as Run {run} and was killed after {took}: {error}."),
        remedy="ql3 task show {task}",
    ),
    "lost": Wording(
        Message("Run {run} of {task} was lost, so its result is unknown: {error}."),
        remedy="ql3 run retry {run}",
    ),
    "idle": Wording(
        Message(
            "{task} started as Run {run} and had nothing to do, as its exit code {code} says. "
            "That is neither a success nor a failure."
        )
    ),
    "cancelled": Wording(Message("Run {run} of {task} was cancelled on request.")),
    "replaced": Wording(Message("Run {run} of {task} was cancelled to make way for a newer one.")),
    "outdated": Wording(
        Message("Run {run} of {task} was cancelled while it waited, because the Task changed.")
    ),
    "taken_over": Wording(
        Message("Run {run} of {task} was waiting when the Task changed, so Run {other} took over."),
        remedy="ql3 run show {other}",
    ),
    "retry_taken_over": Wording(
        Message(
            "Run {run} of {task} did not succeed, and the Task changed before it could try again, "
            "so Run {other} took over."
        ),
        remedy="ql3 run show {other}",
    ),
    "inherited_retry": Wording(
        Message("Run {other} of {task} failed. Run {run} took over, and tries again at {until}."),
        remedy="ql3 run logs {other}",
    ),
    "discarded": Wording(
        Message("Run {run} of {task} was still waiting in the backup that was restored.")
    ),
    "recovered": Wording(Message("{task} is working again: Run {run} succeeded.")),
}
