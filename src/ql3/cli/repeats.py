"""Refuses an option that is given twice, of which click would silently keep the last value."""

import copy
from collections.abc import Iterable

import click


class RefusesRepeats(click.Command):
    """A command whose options hold one value each, unless they are declared as `multiple`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse as usual, once it is certain that no value gets lost."""
        if not ctx.resilient_parsing:
            self._check_repeats(ctx, args)
        return super().parse_args(ctx, args)

    def _check_repeats(self, context: click.Context, args: list[str]) -> None:
        """Parse with copies of the options that collect every value, and compare those."""
        single = [
            option
            for option in self.params
            if isinstance(option, click.Option) and not (option.multiple or option.count)
        ]
        collecting = [_collecting(param) if param in single else param for param in self.params]
        parser = click.Command(self.name, params=collecting).make_parser(context)
        values, _, given = parser.parse_args(list(args))
        for option in single:
            collected = values.get(option.name or "")
            if isinstance(collected, list) and len(set(collected)) > 1:
                # Flags such as --archived and --pinned set one value between them.
                raise conflict(param for param in given if param.name == option.name)


def _collecting(option: click.Parameter) -> click.Parameter:
    twin = copy.copy(option)
    twin.multiple = True
    return twin


def conflict(options: Iterable[click.Parameter]) -> click.UsageError:
    """Return the error for options that disagree. It shows no value, which may be a secret."""
    names = dict.fromkeys(
        max(spellings, key=len)
        for option in options
        for spellings in (option.opts, option.secondary_opts)
        if spellings
    )
    listed = " and ".join(names)
    if len(names) > 1:
        return click.UsageError(f"{listed} contradict each other; give only one.")
    return click.UsageError(f"{listed} takes one value, but was given several; give it once.")


def pairs(words: Iterable[str], flag: str) -> dict[str, str]:
    """Return the pairs of a repeated `KEY=VALUE` option, and refuse two values for one key."""
    values: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise click.BadParameter(f"write {key}=VALUE", param_hint=flag)
        if values.setdefault(key, value) != value:
            raise click.BadParameter(
                f"{key!r} takes one value, but was given several; give it once", param_hint=flag
            )
    return values
