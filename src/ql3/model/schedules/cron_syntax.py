"""The grammar of cron expressions. cronsim accepts more and explains less, so this runs first."""

import re
from functools import lru_cache
from typing import NamedTuple

from ql3.model.errors import Invalid

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}

# JavaScript's whitespace, because QingLong 3 hashes the expression after splitting on it.
_WORD = re.compile(r"[^\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+")
_STRAY = re.compile(r"[^0-9A-Za-z*?,/#-]")
_ITEM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([0-9]+))?")


class Field(NamedTuple):
    name: str
    low: int
    high: int
    words: str = ""

    def number(self, text: str) -> int:
        if text in (words := self.words.split()):
            return self.low + words.index(text)
        if not text.isdigit():
            named = f" or names from {words[0]} to {words[-1]}" if words else ""
            raise Invalid(
                f"{self.name} field: {text} is not a value; use {self.low} to {self.high}{named}"
            )
        if not self.low <= int(text) <= self.high:
            raise Invalid(
                f"{self.name} field: {text} is out of range; use {self.low} to {self.high}"
            )
        return int(text)


FIELDS = (
    Field("second", 0, 59),
    Field("minute", 0, 59),
    Field("hour", 0, 23),
    DAY := Field("day", 1, 31),
    Field("month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
    WEEKDAY := Field("weekday", 0, 7, "SUN MON TUE WED THU FRI SAT"),
)


class Expression(NamedTuple):
    stored: str
    """As typed, with single spaces."""
    fields: tuple[str, ...]
    """Six fields, seconds first, in the spelling that cronsim reads."""
    warnings: tuple[str, ...]

    @property
    def surely_fires(self) -> bool:
        """Every day comes in some month, and so does every weekday. For any other case it takes a search."""
        day, month, weekday = self.fields[3:]
        return month == "*" and "*" in (day, weekday)


def expand_macro(text: str) -> str:
    return MACROS.get(text.strip().lower(), text)


@lru_cache(maxsize=16)
def parse(text: str) -> Expression:
    words = _WORD.findall(text)
    if text.lstrip().startswith("@"):
        mend = (
            f"write {expand_macro(text)}"
            if expand_macro(text) != text
            else "of the macros, only @hourly to @yearly can be written as five fields"
        )
        raise Invalid(f"a macro is not an expression; {mend}")
    if len(words) not in (5, 6):
        raise Invalid(
            f"found {len(words)} field{'s' * (len(words) != 1)}; write minute, hour, day, month and weekday, "
            "with seconds as an optional sixth in front"
        )
    six = ["0", *words][-6:]
    fields, doubts = zip(*map(_field, FIELDS, six), strict=True)
    warnings = [text for each in doubts for text in each]
    if six[0] == "*" and six[1:3] != ["*", "*"]:
        warnings.append(
            "the first of six fields is seconds, so this fires every second while the rest match"
        )
    return Expression(" ".join(words), fields, tuple(warnings))


@lru_cache(maxsize=512)
def _field(field: Field, word: str) -> tuple[str, tuple[str, ...]]:
    """Its spelling and its warnings. Even where all expressions differ, few of their fields do."""
    if word == "*" or (word == "?" and field in (DAY, WEEKDAY)):
        return "*", ()
    if stray := _STRAY.search(word):
        raise Invalid(
            f"{field.name} field: {stray[0]!r} is not allowed; use ASCII digits, letters and * , - / #"
        )
    if len(word) > 128:
        raise Invalid(
            f"{field.name} field: over 128 characters; shorten the list with ranges such as 1-5"
        )
    warnings: list[str] = []
    return ",".join(_item(field, item, warnings) for item in word.upper().split(",")), tuple(
        warnings
    )


def _item(field: Field, item: str, warnings: list[str]) -> str:
    if field is DAY and item in ("L", "LW"):
        return item
    if field is WEEKDAY and (special := re.fullmatch(r"([0-9]+)L|(\w+)#([0-9]+)", item)):
        field.number(special[1] or special[2])
        if special[3] and not 1 <= int(special[3]) <= 5:
            raise Invalid(f"weekday field: {item} is out of range; # takes 1 to 5")
        return item
    found = _ITEM.fullmatch(item)
    if not found:
        raise Invalid(
            f"{field.name} field: cannot read {item or 'an empty list item'}; "
            "use *, 5, 1-5, */5 or a comma list of them"
        )
    first = field.number(found[1]) if found[1] else field.low
    last = field.number(found[2]) if found[2] else field.high
    if found[2] == "SUN" and first > 0:
        last, item = 7, item.replace("-SUN", "-7")
    if first > last:
        raise Invalid(
            f"{field.name} field: {item} runs backwards; write {_unwrapped(field, first, last)}"
        )
    if found[3] and int(found[3]) == 0:
        raise Invalid(f"{field.name} field: a step is at least 1")
    if found[3] and int(found[3]) > last - first:
        warnings.append(
            f"{field.name} field: the step in {item} is wider than its range, so only {first} matches"
        )
    return item


def _unwrapped(field: Field, first: int, last: int) -> str:
    spans = [(first, field.high), (1 if field is WEEKDAY else field.low, last)]
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in spans if a <= b)
