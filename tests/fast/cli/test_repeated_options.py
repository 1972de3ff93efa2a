"""No option of any command silently drops a value that it was given."""

import click
import pytest

from ql3.cli import flags
from ql3.cli.program import ql3
from ql3.cli.session import Session


def commands(command=ql3):
    yield command
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name))


def parse(*words):
    """The parameters of the command that the words name."""
    context = ql3.make_context("ql3", list(words), obj=Session())
    name, command, rest = ql3.resolve_command(context, [*context._protected_args, *context.args])
    if isinstance(command, click.Group):
        name, command, rest = command.resolve_command(context, rest)
    return command.make_context(name, rest, parent=context).params


def test_every_option_collects_its_values_or_refuses_a_second():
    checked = 0
    for command in commands():
        for option in command.params:
            if not isinstance(option, click.Option) or option.multiple:
                continue
            flag = option.opts[0]
            if option.secondary_opts:
                words = [flag, option.secondary_opts[0]]
            elif option.is_flag:
                continue
            else:
                words = [flag, "secret-1", flag, "secret-2"]
            with pytest.raises(click.UsageError, match=r"give it once|give only one") as refusal:
                command.make_context("ql3", words, obj=Session())
            assert "secret-1" not in refusal.value.message
            checked += 1
    assert checked > 500


@pytest.mark.parametrize(
    "line",
    [
        "--project a run list --project b",
        "task list --archived --pinned",
        "task run job --param day=1 --param day=2",
    ],
)
def test_other_ways_to_lose_a_value_are_refused(line):
    with pytest.raises(click.UsageError, match=r"give it once|give only one"):
        parse(*line.split())


def test_a_key_has_one_value():
    with pytest.raises(click.UsageError, match="give it once"):
        flags.given_values({"env": ("A=1", "A=2")})


def test_repeats_that_lose_nothing_are_taken():
    line = "--json --project a run list --project a --json -n 5 --limit 5"
    assert parse(*line.split(), "--state", "failed", "--state=lost")["state"] == ("failed", "lost")
    assert parse("task", "add", "job", "--name", "a", "--", "x", "--name", "b")["name"] == "a"
