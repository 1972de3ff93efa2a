"""The flag `--param` of the commands that start Runs."""

import click

from ql3.cli import repeats
from ql3.cli.completion import parameter_names


def _parameter_values(
    _: click.Context, __: click.Parameter, words: tuple[str, ...]
) -> dict[str, str]:
    return repeats.pairs(words, "--param")


parameters = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parameter_values,
    shell_complete=parameter_names,
    help="Set one of the Task's parameters. The value is recorded and shown, so it is no secret.",
)
