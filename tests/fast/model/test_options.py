"""The table of options is consistent, and every kind of Trigger goes to its options and back."""

import msgspec
import pytest
from support.world import START

from ql3.model.errors import Invalid
from ql3.model.option_table import Choice, Lines, Switch
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.schedule_kinds import KINDS, SCHEDULES
from ql3.model.schedules.timing import KIND_OF_OPTION, TIMING_OPTIONS, Timing, phrase
from ql3.model.specs import Spec
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TASK_OPTIONS, TaskOptions
from ql3.model.tasks.stored_options import options_of, task_of
from ql3.model.units import MINUTE

SCHEDULE_EXAMPLES = [
    (Timing(cron=["30 3 * * *"], timezone="UTC"), "30 3 * * *", "At 03:30 every day"),
    (Timing(every=["1h30m"], misfire="fire_once"), "@every 1h30m", "Every 1h30m"),
    (Timing(boot=True), "@boot", "Once each boot"),
    (Timing(after=["backup"]), "@after backup", "When backup succeeds"),
    (Timing(after_failure=["backup"]), "@after_failure backup", "When backup fails"),
]


def test_every_field_of_a_command_belongs_to_one_option():
    stored = [option.stored_as for option in TASK_OPTIONS.values() if option.stored_as]
    converted = ["command", "environment", "scripts_folder"]
    assert sorted([*stored, *converted]) == sorted(Command.__struct_fields__)


def test_every_word_of_a_choice_in_the_editor_has_a_label():
    for option in TASK_OPTIONS.values():
        if option.field and isinstance(option.value, Choice):
            assert set(option.field.choices) == set(option.value.words)


def test_every_kind_is_given_by_lists_or_switches_of_timing():
    assert set(KIND_OF_OPTION.values()) == set(KINDS.values())
    for name in KIND_OF_OPTION:
        assert isinstance(TIMING_OPTIONS[name].value, Lines | Switch)


def test_the_json_schema_has_the_keys_of_the_table():
    properties = msgspec.json.schema(TaskOptions)["$defs"]["TaskOptions"]["properties"]
    assert list(properties) == [option.key for option in TASK_OPTIONS.values()]


def test_options_come_back_from_the_stored_task():
    options = TaskOptions(
        command="task sign.py",
        shell="/bin/bash",
        cwd="/srv",
        env={"A": "1"},
        secrets={"B": "TOKEN"},
        timeout="1h30m",
        overlap="allow",
        retries=2,
        retry_delay="0s",
        qinglong=False,
        manage=True,
    )
    task = task_of(options, "default", "job", enabled=True).normalized(Schemas())
    assert options_of(task, Schemas()) == options


@pytest.mark.parametrize(("timing", "crontab_text", "in_words"), SCHEDULE_EXAMPLES)
def test_a_schedule_comes_back_from_its_spec_and_reads_in_words(timing, crontab_text, in_words):
    spec = SCHEDULES.normalize(timing.only_spec(), START)
    assert Timing.of(spec) == timing
    assert schedule_kinds.crontab_text(spec) == crontab_text
    assert schedule_kinds.describe(spec) == in_words


def test_a_description_keeps_its_duration_in_milliseconds():
    description = schedule_kinds.describe(Timing(every=["90m"]).only_spec())
    assert description.parameters == {"length": 90 * MINUTE}


@pytest.mark.parametrize("spec", [Spec("ql3/tide@v1", {}), Spec("ql3/boot@v1", {"delayMs": 1})])
def test_a_schedule_that_is_not_understood_is_listed_by_its_schema(spec):
    assert phrase(spec) == spec.schema
    assert schedule_kinds.describe(spec) is None


@pytest.mark.parametrize("timing", [Timing(), Timing(boot=True, every=["1h"])])
def test_a_trigger_takes_exactly_one_schedule(timing):
    with pytest.raises(Invalid, match=r"exactly one of cron, every, at, boot, .*after-failure"):
        timing.only_spec()


def test_schedules_merge_only_while_they_share_a_zone_and_a_misfire_policy():
    timing = Timing()
    assert timing.merge(Timing(boot=True))
    assert timing.merge(Timing(cron=["0 1 * * *"], timezone="UTC"))
    assert timing.merge(Timing(cron=["0 2 * * *"], timezone="UTC"))
    assert not timing.merge(Timing(cron=["0 3 * * *"], timezone="Asia/Tokyo"))
    assert not timing.merge(Timing(cron=["0 4 * * *"], timezone="UTC", misfire="fire_once"))
    assert timing == Timing(boot=True, cron=["0 1 * * *", "0 2 * * *"], timezone="UTC")
