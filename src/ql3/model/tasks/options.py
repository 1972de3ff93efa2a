"""The table of a Task's options.

A new option is a field here, and the field of `Command` that its `stored_as` names. Its flag, its
key in manifests and the API, its field in the editor and its line in `task show` follow from that.
"""

from typing import Annotated, get_args

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.messages import Message
from ql3.model.option_table import (
    Choice,
    Duration,
    FileKey,
    Flag,
    FormField,
    Lines,
    Number,
    Option,
    Pairs,
    Size,
    Switch,
    Text,
    Value,
    Words,
    in_order,
    option_table,
)
from ql3.model.schedules.timing import TIMING_OPTIONS, Timing, TriggerOptions
from ql3.model.tasks.commands import (
    CATCH_UP_BOUNDS,
    CPU_TIME_BOUNDS,
    DELAY_BOUNDS,
    EXIT_CODE_BOUNDS,
    EXPECTATION_BOUNDS,
    MEMORY_BOUNDS,
    NICE_BOUNDS,
    RETRIES_BOUNDS,
    TIMEOUT_BOUNDS,
    Notify,
    Overlap,
    PackageList,
    ShellPath,
    SubscriptionSettings,
)

_TASK_PAGE_ORDER = ("cwd", "timeout", "overlap", "retries", "delay", "variables", "env")


class TaskOptions(Timing, kw_only=True):
    """A Task and its schedules.

    In an edit, null restores an option's default, and removes a key of `env`, `secrets` or
    `labels`.
    """

    name: Annotated[
        str | UnsetType | None,
        Option(
            value=Text(),
            flag=Flag(help="A name for people. By default, the id."),
            field=FormField(label=Message("Name"), on_task_page=False),
        ),
    ] = UNSET
    description: Annotated[
        str | UnsetType | None,
        Option(
            value=Text(),
            flag=Flag(help="What the Task is for."),
            field=FormField(label=Message("Description"), rows=2, wide=True, on_task_page=False),
        ),
    ] = UNSET
    command: Annotated[
        str | list[str] | UnsetType,
        Option(
            value=Text(),
            field=FormField(
                label=Message("Command"),
                hint=Message("A shell line. Put secrets in Variables, not here."),
                example="python3 checkin.py",
                rows=2,
                wide=True,
                monospace=True,
                required=True,
                on_task_page=False,
            ),
            in_file=FileKey(
                help="A shell line, or a list of a program and its arguments.",
                example="restic backup /srv",
            ),
        ),
    ] = UNSET
    shell: Annotated[
        ShellPath | UnsetType | None,
        Option(
            value=Choice(get_args(ShellPath)),
            flag=Flag(help="The shell that reads a shell line. By default, /bin/sh."),
        ),
    ] = UNSET
    cwd: Annotated[
        str | UnsetType | None,
        Option(
            value=Text(),
            stored_as="working_directory",
            flag=Flag(
                metavar="DIR", help="The working directory. scripts:/DIR is among the scripts."
            ),
            field=FormField(
                label=Message("Working directory"),
                hint=Message(
                    "A full path, or scripts:/ and a folder among the scripts. "
                    "A new Task that names a script starts among the scripts."
                ),
            ),
            in_file=FileKey(
                help="The working directory, from this file's. scripts:/DIR is among the scripts.",
                example="/srv",
            ),
        ),
    ] = UNSET
    env: Annotated[
        dict[str, str | None] | UnsetType,
        Option(
            value=Pairs(),
            flag=Flag(metavar="K=V", help="Set an environment variable that is no secret."),
            field=FormField(
                label=Message("Environment"), hint=Message("One NAME=value a line."), monospace=True
            ),
        ),
    ] = UNSET
    variables: Annotated[
        list[str] | UnsetType,
        Option(
            value=Words(),
            stored_as="variables",
            flag=Flag(name="var", metavar="NAME", help="Pass a Variable, or all that match X_*."),
            field=FormField(
                label=Message("Variables"),
                hint=Message("Names, or patterns with *."),
                example="TOKEN RESTIC_*",
            ),
        ),
    ] = UNSET
    secrets: Annotated[
        dict[str, str | None] | UnsetType,
        Option(
            value=Pairs(),
            flag=Flag(name="secret", metavar="K=NAME", help="Pass a Variable under another name."),
        ),
    ] = UNSET
    timeout: Annotated[
        str | UnsetType | None,
        Option(
            value=Duration(TIMEOUT_BOUNDS),
            stored_as="timeout_ms",
            flag=Flag(metavar="10m", help="Stop the job after this long."),
            field=FormField(label=Message("Timeout"), example="10m"),
        ),
    ] = UNSET
    overlap: Annotated[
        Overlap | UnsetType,
        Option(
            value=Choice(get_args(Overlap)),
            stored_as="overlap",
            flag=Flag(help="What to do if it is still running when due. By default, skip."),
            field=FormField(
                label=Message("If it is still running"),
                choices={
                    "skip": Message("Skip the new time"),
                    "queue": Message("Wait for it"),
                    "replace": Message("Stop it and start again"),
                    "allow": Message("Run both"),
                },
            ),
        ),
    ] = UNSET
    retries: Annotated[
        int | UnsetType,
        Option(
            value=Number(RETRIES_BOUNDS),
            stored_as="retries",
            flag=Flag(metavar="N", help="Try this many more times after a failure."),
            field=FormField(label=Message("Retries")),
        ),
    ] = UNSET
    retry_delay: Annotated[
        str | UnsetType | None,
        Option(
            value=Duration(DELAY_BOUNDS),
            stored_as="retry_delay_ms",
            flag=Flag(metavar="10s", help="The first pause between tries. It doubles each time."),
            field=FormField(
                label=Message("First pause between tries"), example="10s", on_task_page=False
            ),
        ),
    ] = UNSET
    delay: Annotated[
        str | UnsetType | None,
        Option(
            value=Duration(DELAY_BOUNDS),
            stored_as="delay_ms",
            flag=Flag(metavar="5m", help="Start at a random moment up to this much later."),
            field=FormField(label=Message("Random delay"), example="5m"),
        ),
    ] = UNSET
    idle_exit: Annotated[
        int | UnsetType,
        Option(
            value=Number(EXIT_CODE_BOUNDS),
            stored_as="idle_exit",
            flag=Flag(metavar="CODE", help="The exit code that means there was nothing to do."),
            field=FormField(label=Message("Exit code for nothing to do")),
        ),
    ] = UNSET
    params: Annotated[
        dict[str, str | None] | UnsetType,
        Option(
            value=Pairs(),
            stored_as="parameters",
            flag=Flag(
                name="param",
                metavar="NAME=DEFAULT",
                help="A value that whoever starts the Task may set. It is no secret.",
            ),
            field=FormField(
                label=Message("Parameters"),
                hint=Message(
                    "One NAME=default a line. Whoever starts the Task may set these. "
                    "They are no secrets."
                ),
                monospace=True,
            ),
        ),
    ] = UNSET
    locks: Annotated[
        list[str] | UnsetType,
        Option(
            value=Words(),
            stored_as="locks",
            flag=Flag(name="lock", metavar="NAME", help="Never run beside a Task with this lock."),
            field=FormField(
                label=Message("Locks"),
                hint=Message("Tasks that name one lock never run together."),
                example="database",
            ),
        ),
    ] = UNSET
    catch_up: Annotated[
        str | UnsetType | None,
        Option(
            value=Duration(CATCH_UP_BOUNDS),
            stored_as="catch_up_ms",
            flag=Flag(metavar="7d", help="After downtime, backfill the missed times this recent."),
            field=FormField(label=Message("Backfill missed times of the last"), example="7d"),
        ),
    ] = UNSET
    same_node: Annotated[
        bool | UnsetType,
        Option(
            value=Switch(),
            stored_as="same_node",
            flag=Flag(help="Follow a Run on the node where it ran, whatever --node says."),
            field=FormField(label=Message("Run on the node of the Run that it follows"), wide=True),
        ),
    ] = UNSET
    memory: Annotated[
        str | UnsetType | None,
        Option(
            value=Size(MEMORY_BOUNDS),
            stored_as="memory_bytes",
            flag=Flag(metavar="512M", help="Stop the job if all its processes take more."),
            field=FormField(label=Message("Memory limit"), example="512M"),
        ),
    ] = UNSET
    cpu_time: Annotated[
        str | UnsetType | None,
        Option(
            value=Duration(CPU_TIME_BOUNDS),
            stored_as="cpu_time_ms",
            flag=Flag(metavar="10m", help="Stop the job once all its processes have used this."),
            field=FormField(label=Message("CPU time limit"), example="10m"),
        ),
    ] = UNSET
    nice: Annotated[
        int | UnsetType,
        Option(
            value=Number(NICE_BOUNDS),
            stored_as="nice",
            flag=Flag(metavar="N", help="Give way to other processes, from 0 to 19."),
            field=FormField(label=Message("Niceness")),
        ),
    ] = UNSET
    sandbox: Annotated[
        bool | UnsetType,
        Option(
            value=Switch(),
            stored_as="sandbox",
            flag=Flag(help="Keep the job to its own files. On, except for an owner's own command."),
            field=FormField(
                label=Message("Sandbox"),
                choices={
                    "": Message("In the sandbox, unless it is an owner's own command"),
                    "on": Message("In the sandbox"),
                    "off": Message("Outside the sandbox"),
                },
                wide=True,
                on_task_page=False,
            ),
        ),
    ] = UNSET
    needs_job_user: Annotated[
        bool | UnsetType,
        Option(
            value=Switch(),
            stored_as="needs_job_user",
            in_file=FileKey(help="Leave the sandbox only where the setting job_user applies."),
        ),
    ] = UNSET
    folders: Annotated[
        list[str] | UnsetType,
        Option(
            value=Lines(),
            stored_as="folders",
            flag=Flag(
                name="folder",
                metavar="NAME",
                help="Its own folder among the scripts. By default, that of its script.",
            ),
            field=FormField(
                label=Message("Its own folders among the scripts"),
                hint=Message("One a line. By default, that of its script."),
                monospace=True,
                on_task_page=False,
            ),
        ),
    ] = UNSET
    read: Annotated[
        list[str] | UnsetType,
        Option(
            value=Lines(),
            stored_as="read",
            flag=Flag(metavar="PATH", help="Let it read this in the sandbox."),
            field=FormField(
                label=Message("It may also read"),
                hint=Message("One full path a line."),
                monospace=True,
                permission="project.manage",
                on_task_page=False,
            ),
        ),
    ] = UNSET
    write: Annotated[
        list[str] | UnsetType,
        Option(
            value=Lines(),
            stored_as="write",
            flag=Flag(metavar="PATH", help="Let it read and write this in the sandbox."),
            field=FormField(
                label=Message("It may also write"),
                hint=Message("One full path a line."),
                monospace=True,
                permission="project.manage",
                on_task_page=False,
            ),
        ),
    ] = UNSET
    user: Annotated[
        str | UnsetType | None,
        Option(
            value=Text(),
            stored_as="user",
            flag=Flag(metavar="NAME", help="The account to run as, under a root daemon."),
            field=FormField(label=Message("Run as user"), permission="project.manage"),
        ),
    ] = UNSET
    node: Annotated[
        str | UnsetType | None,
        Option(
            value=Text(),
            stored_as="node",
            flag=Flag(metavar="LABEL", help="Run only on nodes with this label."),
            field=FormField(label=Message("Node label")),
        ),
    ] = UNSET
    notify: Annotated[
        Notify | UnsetType,
        Option(
            value=Choice(get_args(Notify)),
            stored_as="notify",
            flag=Flag(help="When to notify. By default, problems."),
            field=FormField(
                label=Message("Notify"),
                choices={
                    "problems": Message("On problems"),
                    "always": Message("After every Run"),
                    "output": Message("Whenever it prints"),
                    "never": Message("Never"),
                },
            ),
        ),
    ] = UNSET
    channels: Annotated[
        list[str] | UnsetType,
        Option(
            value=Words(),
            stored_as="channels",
            flag=Flag(name="channel", metavar="NAME", help="Send its notices to this channel."),
            field=FormField(label=Message("Channels"), example="on-call"),
        ),
    ] = UNSET
    expect_success: Annotated[
        str | UnsetType | None,
        Option(
            value=Duration(EXPECTATION_BOUNDS),
            stored_as="expect_success_ms",
            flag=Flag(metavar="26h", help="Report when it has not succeeded for this long."),
            field=FormField(label=Message("Expect a success within"), example="26h"),
        ),
    ] = UNSET
    expect_duration: Annotated[
        str | UnsetType | None,
        Option(
            value=Duration(EXPECTATION_BOUNDS),
            stored_as="expect_duration_ms",
            flag=Flag(metavar="2h", help="Report a Run that takes longer, without stopping it."),
            field=FormField(label=Message("Expect a Run to end within"), example="2h"),
        ),
    ] = UNSET
    qinglong: Annotated[
        bool | UnsetType,
        Option(
            value=Switch(),
            stored_as="qinglong",
            flag=Flag(help="Provide QingLong's `task`. Implied by `task x.py`."),
            field=FormField(
                label=Message("Give it the task command and the installed packages"),
                wide=True,
                on_task_page=False,
            ),
        ),
    ] = UNSET
    manage: Annotated[
        bool | UnsetType,
        Option(
            value=Switch(),
            stored_as="manage",
            flag=Flag(help="Let the job change Tasks through QLAPI."),
            field=FormField(
                label=Message("Its script may change Tasks through QLAPI"),
                wide=True,
                on_task_page=False,
            ),
        ),
    ] = UNSET
    pull: Annotated[
        bool | UnsetType,
        Option(
            value=Switch(),
            stored_as="pull",
            flag=Flag(help="Let the job pull scripts. Implied for a new `ql repo` Task."),
            field=FormField(
                label=Message("It may pull scripts with ql repo or ql raw"),
                wide=True,
                on_task_page=False,
            ),
        ),
    ] = UNSET
    subscription: Annotated[
        SubscriptionSettings | UnsetType | None,
        Option(
            value=Value(),
            stored_as="subscription",
            in_file=FileKey(help="Makes the Task, with its `ql repo` line, a subscription."),
        ),
    ] = UNSET
    packages: Annotated[
        PackageList | UnsetType | None,
        Option(
            value=Value(),
            stored_as="packages",
            in_file=FileKey(help="Makes the Task the one that installs a manager's packages."),
        ),
    ] = UNSET
    labels: Annotated[
        dict[str, str | None] | UnsetType,
        Option(
            value=Pairs(),
            flag=Flag(
                name="label",
                metavar="K=V",
                help="Lists, channels and Blackouts choose Tasks by these.",
            ),
            field=FormField(
                label=Message("Labels"),
                hint=Message("One a line: a word, or key=value."),
                monospace=True,
                on_task_page=False,
            ),
            in_file=FileKey(
                help="Lists, channels and Blackouts choose Tasks by these.", example={"team": "ops"}
            ),
        ),
    ] = UNSET
    enabled: Annotated[
        bool | UnsetType,
        Option(
            value=Switch(),
            in_file=FileKey(help="Whether it is switched on. Left out, it stays as it is."),
        ),
    ] = UNSET
    triggers: Annotated[
        dict[str, TriggerOptions] | UnsetType,
        Option(
            value=Value(),
            in_file=FileKey(help="Named Triggers by their ids, each with one schedule."),
        ),
    ] = UNSET

    def edited(self, edit: "TaskOptions") -> "TaskOptions":
        """Return these options with the changes that an edit sets."""
        changes = {}
        for name, option in TASK_OPTIONS.items():
            value = getattr(edit, name)
            if value is UNSET:
                continue
            if isinstance(option.value, Pairs):
                value = (getattr(self, name) or {}) | value
            changes[name] = value
        if isinstance(edit.command, list):
            changes.setdefault("shell", None)
        if edit.sandbox is not UNSET:
            changes.setdefault("needs_job_user", UNSET)
        # A new command implies no right that the Task did not have.
        changes.setdefault("pull", bool(self.pull))
        return msgspec.structs.replace(self, **changes)

    def differences(self, other: "TaskOptions") -> list[str]:
        """Return the keys of the options whose values differ."""
        return [
            option.key
            for name, option in TASK_OPTIONS.items()
            if getattr(self, name) != getattr(other, name)
        ]

    def summary(self) -> list[tuple[FormField, object]]:
        """Return the field and value of each option that is set and that a Task's page shows."""
        facts: list[tuple[FormField, object]] = []
        for option in in_order(TASK_OPTIONS.values(), first=_TASK_PAGE_ORDER):
            value = getattr(self, option.name)
            if value and option.field and option.field.on_task_page:
                facts.append((option.field, value))
        return facts


TASK_OPTIONS = option_table(TaskOptions, declared_elsewhere=TIMING_OPTIONS)
"""Every option by name, those of the schedules included."""

LEADING_KEYS = ("name", "description", "command")
"""The options that an export and a plan put first."""
LINES_KEYS = {option.key for option in TASK_OPTIONS.values() if isinstance(option.value, Lines)}
"""The lists whose lone item an export and a plan show without its list."""
