"""The fan-in: a Trigger that fires once several Tasks have all succeeded for one due time."""

from typing import TYPE_CHECKING

from ql3.model.errors import Invalid
from ql3.model.fields import check_id, convert
from ql3.model.messages import Message
from ql3.model.schedules.kinds import Kind
from ql3.model.schedules.schedule import ALL_EVENT, EventCalendar, Schedule
from ql3.model.specs import Config, to_config

if TYPE_CHECKING:
    from ql3.model.option_table import Option

MIN_TASKS = 2
MAX_TASKS = 32


class AfterAll(EventCalendar):
    """The config of `ql3/after-all@v1`."""

    task_ids: list[str]
    """In the order given, which decides whose parameters win."""

    def describe(self) -> Message:
        return Message("When all of {tasks} have succeeded", tasks=", ".join(self.task_ids))


class AfterAllKind(Kind):
    """`--after-all A,B`."""

    schema = "ql3/after-all@v1"

    def normalize(self, config: Config, now_ms: int) -> Config:
        task_ids = list(dict.fromkeys(convert(config, AfterAll).task_ids))
        if not MIN_TASKS <= len(task_ids) <= MAX_TASKS:
            raise Invalid(
                "afterAll takes {least} to {most} different Tasks; to follow one, use after",
                least=MIN_TASKS,
                most=MAX_TASKS,
            )
        for task_id in task_ids:
            check_id("taskIds", task_id)
            if "," in task_id:
                raise Invalid("afterAll cannot name {task}, whose id has a comma", task=task_id)
        return to_config(AfterAll(task_ids=task_ids))

    def read(self, config: Config) -> Schedule:
        after_all = convert(config, AfterAll)
        if not after_all.task_ids:
            raise Invalid("afterAll names no Task")
        return Schedule(
            calendar=after_all,
            misfire="fire_once",
            event=ALL_EVENT,
            upstream_task_id=after_all.task_ids[0],
            all_of=tuple(after_all.task_ids),
        )

    def options(self) -> "dict[str, Option]":
        from ql3.model.option_table import Flag, FormField, Lines, Option

        return {
            "after_all": Option(
                value=Lines(),
                flag=Flag(
                    metavar="A,B", help="Once all those Tasks have succeeded for one due time."
                ),
                field=FormField(
                    label=Message("When all these Tasks have succeeded"),
                    hint=Message("An id on each line. It runs once for each due time they share."),
                ),
            )
        }

    def to_config(self, option: str, text: str) -> Config:
        return {"taskIds": text.split(",")}

    def from_config(self, config: Config) -> tuple[str, str]:
        return "after_all", ",".join(config["taskIds"])
