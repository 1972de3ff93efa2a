"""The kinds of Trigger, a module each, and what every one of them provides."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from ql3.model.messages import Message
from ql3.model.schedules.schedule import Misfire, Schedule
from ql3.model.specs import Config

if TYPE_CHECKING:
    from ql3.model.option_table import Option


class Kind(ABC):
    """All that is particular to one kind of Trigger."""

    schema: ClassVar[str]
    has_timezone: ClassVar[bool] = False
    """Whether the config has the key `timezone`, which `Timing` fills in."""
    has_misfire: ClassVar[bool] = False
    """Whether the config has the key `misfirePolicy`, which `Timing` fills in."""
    default_misfire: ClassVar[Misfire] = "skip"

    # The stored spec.

    @abstractmethod
    def normalize(self, config: Config, now_ms: int) -> Config:
        """Check a config and fill in its defaults. The result is hashed, so it may never change.

        Every `apply` normalizes again, so never refuse a time for having passed: warn of it.
        """

    @abstractmethod
    def read(self, config: Config) -> Schedule:
        """Return what a stored config means. Raise `Invalid` for a key or value that is unknown."""

    def warnings(self, config: Config, now_ms: int) -> tuple[Message, ...]:
        """Return what is valid in a normalized config, but seldom meant."""
        return ()

    def phrase(self, config: Config) -> str:
        """Return the schedule in a few words, for a list."""
        return self.read(config).calendar.describe()

    # How people give it.

    @abstractmethod
    def options(self) -> "dict[str, Option]":
        """Return the options that give this kind, by the names of their fields in `Timing`.

        Each is `Lines`, with a Trigger for each line, or a `Switch`. Import `option_table` inside
        this method: the daemon loads every kind, and has no use for flags and forms.
        """

    @abstractmethod
    def to_config(self, option: str, text: str) -> Config:
        """Return the config for one line of an option. For a `Switch`, the text is empty."""

    @abstractmethod
    def from_config(self, config: Config) -> tuple[str, str]:
        """Return the option and the text that `to_config` turns into this config."""

    def crontab_text(self, config: Config) -> str:
        """Return the schedule in the manner of a crontab, such as `@boot` or `@every 90m`."""
        option, text = self.from_config(config)
        return f"@{option} {text}" if text else f"@{option}"
