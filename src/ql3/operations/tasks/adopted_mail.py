"""What a person must do so that a crontab's mail arrives as before, and goes nowhere else."""

from collections.abc import Iterable

from ql3.model import hints, mail_channels, routing
from ql3.model.adoption import TaskRow
from ql3.model.messages import Message
from ql3.model.tasks.options import TaskOptions
from ql3.operations.operation import Call
from ql3.store import channel_uses, channels

_COMMANDS_SHOWN = 32


def notes(call: Call, rows: Iterable[TaskRow]) -> list[str]:
    """Say how to add the channels that rows name, and which others would get their output."""
    named = {name for row in rows if row.options for name in row.options.channels or ()}
    if not named:
        return []
    existing = channels.of_project(call.db, call.project_id)
    missing = sorted(named - {channel.name for channel in existing})
    found: list[str] = [
        Message(
            "MAILTO needs a channel. Fill in the capitals: "
            "`ql3 notify add {url} --name {name} --named-only`",
            url=mail_channels.url_to_fill_in(name),
            name=name,
        )
        for name in missing[:_COMMANDS_SHOWN]
    ]
    if len(missing) > _COMMANDS_SHOWN:
        found.append(
            Message(
                "Further addresses without a channel: {count}. Adopt those jobs into another "
                "Project, since one has no room for so many channels.",
                count=len(missing) - _COMMANDS_SHOWN,
            )
        )
    found += [
        Message(
            "The channel {name} hears every Task, so it gets what the jobs of every MAILTO print. "
            "To keep it to the Tasks that name it: `ql3 notify edit {name} --named-only`",
            name=channel.name,
        )
        for channel in existing
        if routing.hears_everything(channel)
    ]
    return found


def upgrade_advice(call: Call, task_id: str, options: TaskOptions) -> list[Message]:
    """Say how a Task that was adopted without its `MAILTO`'s channels can get them."""
    if channel_uses.of_task(call.db, call.key(task_id)):
        return []
    flags = [word for name in options.channels or () for word in ("--channel", name)]
    command = hints.command("ql3 task edit {task} {options} --repin", task=task_id, options=flags)
    return [Message("it names no channel for its MAILTO; use: {command}", command=command)]
