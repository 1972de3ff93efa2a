"""What the panel says after a write: a sentence for each operation, naming what it acted on."""

from typing import NamedTuple

from msgspec.structs import asdict

from ql3.model.messages import Message
from ql3.operations.operation import WriteRequest, WriteResult

_MOST_NAMED = 5

SENTENCES = {
    "account.password": Message("Your password is set."),
    "account.sign_out": Message("You are signed out."),
    "account.totp": Message("Your second factor is on."),
    "adoption.apply": Message("Adopted the file."),
    "app.add": Message("Added the app {name}."),
    "backfill.cancel": Message("Cancelled Backfill {backfill_id}."),
    "backfill.dismiss": Message("Dismissed Backfill {backfill_id}."),
    "backfill.start": Message("Started a Backfill of {task}."),
    "blackout.add": Message("Saved the Blackout {name}."),
    "blackout.end": Message("Ended the Blackout {name}."),
    "channel.add": Message("Added the channel {name}."),
    "channel.edit": Message("Saved the channel {name}."),
    "channel.remove": Message("Removed the channel {name}."),
    "credential.revoke": Message("Revoked. It no longer gives access."),
    "key.rotate": Message("Encrypted the secrets with a new key."),
    "link.issue": Message("Made a sign-in link."),
    "lock.set": Message("Set the slots of the lock {name} to {slots}."),
    "manifest.apply": Message("Applied the manifest."),
    "node.drain": Message("The node {name} takes no new Runs."),
    "node.forget": Message("Forgot the node {name}."),
    "package.add": Message("Asked for the {manager} packages to be installed."),
    "package.mirror": Message("Saved the mirror for {manager}."),
    "package.remove": Message("Took the packages off the list for {manager}."),
    "pepper.destroy": Message("Destroyed the pepper {name}."),
    "pepper.rotate": Message("Made a new pepper."),
    "project.add": Message("Added the Project {name}."),
    "project.archive": Message("Archived the Project {project_id}."),
    "run.cancel": Message("Asked Run {run_id} to stop."),
    "run.retry": Message("Queued Run {run_id} again."),
    "run.start": Message("Queued a Run of {task}."),
    "run.start_many": Message("Queued Runs of the chosen Tasks."),
    "script.delete": Message("Deleted {path}."),
    "script.rename": Message("Renamed {path} to {new_path}."),
    "script.save": Message("Saved {path}."),
    "script.try": Message("Queued a trial of {path}."),
    "script.upload": Message("Stored the uploaded files."),
    "status.dismiss": Message("Dismissed all that can be dismissed."),
    "subscription.add": Message("Added the subscription {folder}."),
    "subscription.edit": Message("Saved the subscription {folder}."),
    "subscription.remove": Message("Removed the subscription {folder}."),
    "task.add": Message("Added {task}."),
    "task.add_named": Message("Added {task}."),
    "task.archive": Message("Archived {task}."),
    "task.archive_many": Message("Archived the chosen Tasks."),
    "task.disable": Message("Disabled {task}."),
    "task.disable_many": Message("Disabled the chosen Tasks."),
    "task.dismiss": Message("Dismissed the problem of {task}."),
    "task.edit": Message("Saved {task}."),
    "task.enable": Message("Enabled {task}."),
    "task.enable_many": Message("Enabled the chosen Tasks."),
    "task.favorite": Message("Pinned {task}."),
    "task.put": Message("Saved {task}."),
    "task.rollback": Message("Rolled {task} back to revision {revision}."),
    "task.stop": Message("Asked the Runs of {task} to stop."),
    "task.unfavorite": Message("Unpinned {task}."),
    "token.add": Message("Made the token {name}."),
    "trigger.add": Message("Added a Trigger to {task}."),
    "trigger.disable": Message("Turned off the Trigger {trigger_id}."),
    "trigger.edit": Message("Saved the Trigger {trigger_id}."),
    "trigger.enable": Message("Turned on the Trigger {trigger_id}."),
    "trigger.put": Message("Saved the Trigger {trigger_id}."),
    "trigger.remove": Message("Removed the Trigger {trigger_id}."),
    "trigger.repin": Message("Repinned {trigger_id} to the Task's current revision."),
    "user.role": Message("{user_id} now has the role {role}."),
    "user.switch": Message("Enabled the account {user_id}."),
    "variable.add_entry": Message("Added an entry to {name}."),
    "variable.delete": Message("Deleted the Variable {name}."),
    "variable.edit_entry": Message("Saved the entry of {name}."),
    "variable.mark": Message("Saved how these Variables are treated: {names}."),
    "variable.remove_entry": Message("Removed an entry of {name}."),
    "variable.rename": Message("Renamed the Variable {name} to {new_name}."),
    "variable.set": Message("Saved the Variables."),
}
"""By operation. A place is a field of its request or its result, and `task` is `task_id`."""

OPPOSITES = {
    "node.drain": ("draining", Message("The node {name} takes Runs again.")),
    "package.mirror": ("url", Message("{manager} now uses no mirror.")),
    "project.archive": ("archived", Message("Restored the Project {project_id}.")),
    "user.role": ("role", Message("Removed {user_id} from this Project.")),
    "user.switch": ("enabled", Message("Disabled the account {user_id}.")),
}
"""For an operation that also undoes: the field that is then empty or false, and the sentence."""


class Write(NamedTuple):
    """A write that a form has made."""

    operation: str
    request: WriteRequest
    result: WriteResult

    def confirmation(self) -> Message:
        """Return the sentence that says what was done."""
        fields = asdict(self.result) | asdict(self.request)
        sentence = SENTENCES[self.operation]
        if self.operation in OPPOSITES:
            field, opposite = OPPOSITES[self.operation]
            if not fields[field]:
                sentence = opposite
        if "task_id" in fields:
            fields["task"] = fields["task_id"]
        places = [name for name in fields if f"{{{name}}}" in sentence]
        return Message(sentence.template, **{name: _shown(fields[name]) for name in places})


def _shown(value: object) -> object:
    return first_few(value) if isinstance(value, list) else value


def first_few(names: list[str]) -> str:
    """Join as many names as a confirmation has room for, with an ellipsis for any others."""
    return ", ".join(names[:_MOST_NAMED]) + (", …" if names[_MOST_NAMED:] else "")
