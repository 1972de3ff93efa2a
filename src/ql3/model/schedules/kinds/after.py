"""The Trigger that fires when a Run of another Task ends."""

from typing import TYPE_CHECKING, Literal

from ql3.model.fields import check_id, convert
from ql3.model.messages import Message
from ql3.model.schedules.kinds import Kind
from ql3.model.schedules.schedule import EventCalendar, Schedule
from ql3.model.specs import Config, to_config

if TYPE_CHECKING:
    from ql3.model.option_table import Option

AFTER = "ql3/after@v1"

Ending = Literal["success", "failure"]


class After(EventCalendar):
    """The config of `ql3/after@v1`."""

    task_id: str
    on: Ending

    def describe(self) -> Message:
        if self.on == "success":
            return Message("When {task} succeeds", task=self.task_id)
        return Message("When {task} fails", task=self.task_id)


class AfterKind(Kind):
    """`--after TASK`, `--after-any A,B` and `--after-failure TASK`."""

    schema = AFTER

    def normalize(self, config: Config, now_ms: int) -> Config:
        after = convert(config, After)
        check_id("taskId", after.task_id)
        return to_config(after)

    def read(self, config: Config) -> Schedule:
        after = convert(config, After)
        return Schedule.on_event(after, after.on, upstream_task_id=after.task_id)

    def options(self) -> "dict[str, Option]":
        from ql3.model.option_table import Flag, FormField, Lines, Option

        hint = Message("A Task's id.")
        return {
            "after": Option(
                value=Lines(),
                flag=Flag(metavar="TASK", help="When that Task succeeds."),
                field=FormField(label=Message("When this Task succeeds"), hint=hint),
            ),
            "after_any": Option(
                value=Lines(),
                flag=Flag(metavar="A,B", help="Whenever one of those Tasks succeeds."),
                field=FormField(
                    label=Message("When any of these Tasks succeeds"),
                    hint=Message("An id on each line. It runs after every success of each."),
                ),
            ),
            "after_failure": Option(
                value=Lines(),
                flag=Flag(metavar="TASK", help="When that Task fails."),
                field=FormField(label=Message("When this Task fails"), hint=hint),
            ),
        }

    def to_config(self, option: str, text: str) -> Config:
        return {"taskId": text, "on": "failure" if option == "after_failure" else "success"}

    def from_config(self, config: Config) -> tuple[str, str]:
        option = "after" if config["on"] == "success" else "after_failure"
        return option, config["taskId"]
