"""Schedules as people give them, in flags, files and forms, and the way between that and specs."""

from typing import Annotated, Self, get_args

from msgspec import UNSET, UnsetType

from ql3.model import zones
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.model.option_table import (
    Choice,
    FileKey,
    Flag,
    FormField,
    Option,
    Switch,
    Text,
    option_table,
)
from ql3.model.schedules.cron_syntax import expand_macro, is_boot_macro
from ql3.model.schedules.kinds import Kind
from ql3.model.schedules.schedule import Misfire
from ql3.model.schedules.schedule_kinds import KINDS
from ql3.model.specs import Spec

_TASKS_NAMED = 32

SUCCESS_OPTIONS = ("after", "after_any", "after_all")
"""The ways to follow the success of other Tasks. In an edit, one replaces the others."""


class Timing(Record, kw_only=True):
    """Any number of schedules. A key that is left out is not stated."""

    # Each of these is declared by the `options` of its kind.
    cron: list[str] | UnsetType = UNSET
    every: list[str] | UnsetType = UNSET
    at: list[str] | UnsetType = UNSET
    boot: bool | UnsetType = UNSET
    after: list[str] | UnsetType = UNSET
    after_any: list[str] | UnsetType = UNSET
    after_all: list[str] | UnsetType = UNSET
    after_failure: list[str] | UnsetType = UNSET

    timezone: Annotated[
        str | UnsetType,
        Option(
            value=Text(),
            flag=Flag(
                name="tz",
                metavar="ZONE",
                help="The zone of --cron and --at. By default, the deployment's.",
            ),
            field=FormField(label=Message("Time zone")),
            in_file=FileKey(
                help="The zone of cron expressions. The file's holds wherever none is stated.",
                example="Europe/Berlin",
            ),
        ),
    ] = UNSET
    misfire: Annotated[
        Misfire | UnsetType,
        Option(
            value=Choice(get_args(Misfire)),
            flag=Flag(help="What to do after downtime. By default, skip; for --at, fire_once."),
            field=FormField(
                label=Message("After downtime"),
                choices={
                    "skip": Message("Skip the missed times"),
                    "fire_once": Message("Catch up once"),
                },
            ),
        ),
    ] = UNSET

    def __post_init__(self) -> None:
        """Write out the macros among the cron expressions. `@reboot` stands for `boot`."""
        if self.cron:
            expressions = [text for text in self.cron if not is_boot_macro(text)]
            if len(expressions) < len(self.cron):
                self.boot = True
            self.cron = [expand_macro(text) for text in expressions]

    def specs(self) -> list[Spec]:
        """Return a spec for each schedule, not yet normalized."""
        self._check_timezone()
        self._check_after()
        specs = []
        for name, kind in KIND_OF_OPTION.items():
            for text in self._texts(name):
                specs.append(self._spec(kind, name, text))
        return specs

    def _texts(self, option: str) -> list[str]:
        """Return the text of each Trigger that an option gives."""
        value = getattr(self, option)
        if not value:
            return []
        if value is True:
            return [""]
        if option == "after_any":
            return _task_ids(value)
        if option == "after_all":
            return [",".join(_task_ids(value))]
        return list(value)

    def _check_after(self) -> None:
        """Refuse several Tasks under `after`, which reads as "all" to some and "any" to others."""
        task_ids = _task_ids(self.after or [])
        if len(task_ids) > 1:
            raise Invalid(
                "after takes one Task. To wait for all of them, use afterAll"
                " (--after-all {tasks}); to run after each, use afterAny (--after-any {tasks})",
                tasks=",".join(task_ids[:_TASKS_NAMED]),
            )

    def only_spec(self) -> Spec:
        """Return the spec of a single Trigger, not yet normalized."""
        specs = self.specs()
        if len(specs) != 1:
            *others, last = (TIMING_OPTIONS[name].flag_name for name in KIND_OF_OPTION)
            raise Invalid(
                "a Trigger takes exactly one of {options} and {last}",
                options=", ".join(others),
                last=last,
            )
        return specs[0]

    def _check_timezone(self) -> None:
        if any(getattr(self, name) for name in ZONED_OPTIONS):
            if not self.timezone:
                raise Invalid("timezone is missing; state one, such as Europe/Berlin or UTC")
        elif self.timezone:
            # No spec will hold it, so no schema would refuse a wrong one.
            with error_context("timezone"):
                zones.canonical(self.timezone)

    def _spec(self, kind: Kind, option: str, text: str) -> Spec:
        with error_context(option):
            config = kind.to_config(option, text)
        if kind.has_timezone:
            config["timezone"] = self.timezone
        if kind.has_misfire:
            config["misfirePolicy"] = self.misfire or kind.default_misfire
        return Spec(schema=kind.schema, config=config)

    @classmethod
    def of(cls, spec: Spec) -> Self:
        """Return the options that give a spec. They are empty for a kind that has none."""
        timing = cls()
        kind = KINDS.get(spec.schema)
        if kind is None:
            return timing
        name, text = kind.from_config(spec.config)
        is_switch = isinstance(TIMING_OPTIONS[name].value, Switch)
        setattr(timing, name, True if is_switch else [text])
        if timing.after_all:
            timing.after_all = _task_ids(timing.after_all)
        if kind.has_timezone:
            timing.timezone = spec.config["timezone"]
        if kind.has_misfire and spec.config["misfirePolicy"] != kind.default_misfire:
            timing.misfire = spec.config["misfirePolicy"]
        return timing

    def kinds(self) -> set[str]:
        """Return the names of the schedule options that are set, if only to an empty list."""
        return {name for name in KIND_OF_OPTION if getattr(self, name) is not UNSET}

    def replaced_kinds(self) -> set[str]:
        """Return the names of the options whose Triggers an edit with these options replaces."""
        kinds = self.kinds()
        if any(getattr(self, name) for name in SUCCESS_OPTIONS):
            kinds.update(SUCCESS_OPTIONS)
        elif "after_any" in kinds:
            kinds.add("after")  # Both give the same Triggers.
        return kinds

    def amend(self, spec: Spec) -> Spec:
        """Return a spec with this zone and misfire policy, where they are set and it has them."""
        changes = {"timezone": self.timezone, "misfirePolicy": self.misfire}
        config = {key: changes.get(key) or value for key, value in spec.config.items()}
        return Spec(schema=spec.schema, config=config)

    def merge(self, other: "Timing") -> bool:
        """Add another's schedules to these, and return whether that was possible.

        All schedules here share one zone and one misfire policy. If the other's differ, nothing
        changes. Nor does it if both have a fan-in, since `after_all` gives one Trigger.
        """
        if self.after_all and other.after_all:
            return False
        if other._uses_shared_settings():
            agrees = self.timezone == other.timezone and self.misfire == other.misfire
            if self._uses_shared_settings() and not agrees:
                return False
            self.timezone = other.timezone
            self.misfire = other.misfire
        for name in other.kinds():
            value = getattr(other, name)
            if isinstance(value, list):
                value = (getattr(self, name) or []) + value
            setattr(self, name, value)
        self.name_either()
        return True

    def name_either(self) -> None:
        """Move the Tasks of several `after` Triggers to `after_any`, which says what they do."""
        task_ids = (self.after_any or []) + (self.after or [])
        if len(task_ids) > 1:
            self.after = UNSET
            self.after_any = task_ids

    def _uses_shared_settings(self) -> bool:
        kinds = (KIND_OF_OPTION[name] for name in self.kinds())
        return any(kind.has_timezone or kind.has_misfire for kind in kinds)


class TriggerOptions(Timing, kw_only=True):
    """One schedule, and whether its Trigger is switched on."""

    enabled: bool | UnsetType = UNSET


def _task_ids(lines: list[str]) -> list[str]:
    """Return the distinct ids in lines that may each hold several, between commas."""
    words = (word.strip() for line in lines for word in line.split(","))
    return list(dict.fromkeys(filter(None, words)))


def _collect_options() -> tuple[dict[str, Option], dict[str, Kind]]:
    """Return the options of all kinds, and the kind of each, by name."""
    options = {}
    kind_of_option = {}
    for kind in KINDS.values():
        for name, option in kind.options().items():
            options[name] = option
            kind_of_option[name] = kind
    return option_table(Timing, declared_elsewhere=options), kind_of_option


TIMING_OPTIONS, KIND_OF_OPTION = _collect_options()
ZONED_OPTIONS = [name for name, kind in KIND_OF_OPTION.items() if kind.has_timezone]
"""The options whose schedules need a time zone."""


def phrase(spec: Spec) -> str:
    """Return a schedule in a few words, for a list. One that is not understood is its schema."""
    if spec.schema not in KINDS:
        return spec.schema
    try:
        return str(KINDS[spec.schema].phrase(spec.config))
    except Invalid:
        return spec.schema
