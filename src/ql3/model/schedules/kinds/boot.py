"""The Trigger that fires once each boot of the machine or container."""

from typing import TYPE_CHECKING

from ql3.model.fields import convert
from ql3.model.messages import Message
from ql3.model.schedules.kinds import Kind
from ql3.model.schedules.schedule import EventCalendar, Schedule
from ql3.model.specs import Config, to_config

if TYPE_CHECKING:
    from ql3.model.option_table import Option

BOOT = "ql3/boot@v1"
BOOT_EVENT = "boot"


class Boot(EventCalendar):
    """The config of `ql3/boot@v1`, which is empty."""

    def describe(self) -> Message:
        return Message("Once each boot")


class BootKind(Kind):
    """`--boot`."""

    schema = BOOT

    def normalize(self, config: Config, now_ms: int) -> Config:
        return to_config(convert(config, Boot))

    def read(self, config: Config) -> Schedule:
        return Schedule.on_event(convert(config, Boot), BOOT_EVENT)

    def options(self) -> "dict[str, Option]":
        from ql3.model.option_table import Flag, FormField, Option, Switch

        return {
            "boot": Option(
                value=Switch(),
                flag=Flag(help="Once each boot of the machine or container."),
                field=FormField(label=Message("Once each boot")),
            )
        }

    def to_config(self, option: str, text: str) -> Config:
        return {}

    def from_config(self, config: Config) -> tuple[str, str]:
        return "boot", ""
