"""The grammar of cron expressions. cronsim accepts more and explains less, so this runs first."""

import re
from functools import lru_cache
from typing import NamedTuple

from ql3.model.errors import Invalid
from ql3.model.messages import Message

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
BOOT_MACROS = ("@reboot", "@boot")

# JavaScript's whitespace, because QingLong 3 hashes the expression after splitting on it.
_WORD = re.compile(r"[^\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+")
_STRAY_CHARACTER = re.compile(r"[^0-9A-Za-z*?,/#-]")
_RANGE = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>[0-9]+))?")
_LAST_WEEKDAY = re.compile(r"(?P<weekday>[0-9]+)L")
_NTH_WEEKDAY = re.compile(r"(?P<weekday>\w+)#(?P<week>[0-9]+)")
_MAX_FIELD_LENGTH = 128
_MAX_WEEK = 5


class Field(NamedTuple):
    """One of the six fields of an expression, and the values that it takes."""

    name: Message
    low: int
    high: int
    words: str = ""
    """The names of its values from `low` on, with spaces between them."""

    def number(self, text: str) -> int:
        """Return the value that a number or a name stands for."""
        names = self.words.split()
        if text in names:
            return self.low + names.index(text)
        if not text.isdigit():
            raise self._not_a_value(text, names)
        if not self.low <= int(text) <= self.high:
            raise Invalid(
                "{field} field: {value} is out of range; use {low} to {high}",
                field=self.name,
                value=text,
                low=self.low,
                high=self.high,
            )
        return int(text)

    def _not_a_value(self, text: str, names: list[str]) -> Invalid:
        if names:
            return Invalid(
                "{field} field: {value} is not a value; use {low} to {high} "
                "or names from {first} to {last}",
                field=self.name,
                value=text,
                low=self.low,
                high=self.high,
                first=names[0],
                last=names[-1],
            )
        return Invalid(
            "{field} field: {value} is not a value; use {low} to {high}",
            field=self.name,
            value=text,
            low=self.low,
            high=self.high,
        )


DAY = Field(Message("day"), low=1, high=31)
WEEKDAY = Field(Message("weekday"), low=0, high=7, words="SUN MON TUE WED THU FRI SAT")
FIELDS = (
    Field(Message("second"), low=0, high=59),
    Field(Message("minute"), low=0, high=59),
    Field(Message("hour"), low=0, high=23),
    DAY,
    Field(
        Message("month"), low=1, high=12, words="JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
    ),
    WEEKDAY,
)


class Fields(NamedTuple):
    """The text of each field."""

    second: str
    minute: str
    hour: str
    day: str
    month: str
    weekday: str


class Expression(NamedTuple):
    """A valid expression. As a Message's parameter, it reads as an English sentence."""

    stored: str
    """As typed, with single spaces."""
    fields: Fields
    """In the spelling that cronsim reads."""
    warnings: tuple[Message, ...]

    @property
    def surely_fires(self) -> bool:
        """Return whether it is known to fire without a search.

        Every day comes in some month, and so does every weekday.
        """
        return self.fields.month == "*" and "*" in (self.fields.day, self.fields.weekday)

    def __format__(self, format_spec: str) -> str:
        return _in_english(self.fields)


@lru_cache(maxsize=1024)
def _in_english(fields: Fields) -> str:
    from cronsim.explain import explain

    return explain(" ".join(fields))


def is_boot_macro(text: str) -> bool:
    """Return whether a text is `@reboot` or QingLong's `@boot`, which no expression can state."""
    return text.strip().lower() in BOOT_MACROS


def expand_macro(text: str) -> str:
    """Return the five fields that a macro stands for, and any other text as it is."""
    return MACROS.get(text.strip().lower(), text)


@lru_cache(maxsize=16)
def parse(text: str) -> Expression:
    """Check an expression. A refusal names the field, and says what to write."""
    _refuse_macro(text)
    words = _WORD.findall(text)
    typed = _six_fields(words)
    spellings = []
    warnings: list[Message] = []
    for field, word in zip(FIELDS, typed, strict=True):
        spelling, field_warnings = _parse_field(field, word)
        spellings.append(spelling)
        warnings += field_warnings
    if typed.second == "*" and (typed.minute != "*" or typed.hour != "*"):
        warnings.append(
            Message(
                "the first of six fields is seconds, "
                "so this fires every second while the rest match"
            )
        )
    return Expression(stored=" ".join(words), fields=Fields(*spellings), warnings=tuple(warnings))


def _refuse_macro(text: str) -> None:
    if not text.lstrip().startswith("@"):
        return
    expression = expand_macro(text)
    if expression != text:
        raise Invalid("a macro is not an expression; write {expression}", expression=expression)
    raise Invalid(
        "this macro stands for no expression; use five fields or one of {macros}",
        macros=", ".join(MACROS),
    )


def _six_fields(words: list[str]) -> Fields:
    if len(words) == len(FIELDS):
        return Fields(*words)
    if len(words) == len(FIELDS) - 1:
        return Fields("0", *words)
    if len(words) == 1:
        raise Invalid(
            "found 1 field; write minute, hour, day, month and weekday, "
            "with seconds as an optional sixth in front"
        )
    raise Invalid(
        "found {count} fields; write minute, hour, day, month and weekday, "
        "with seconds as an optional sixth in front",
        count=len(words),
    )


@lru_cache(maxsize=2048)
def _parse_field(field: Field, word: str) -> tuple[str, tuple[Message, ...]]:
    """Return a field's spelling and its warnings.

    It is cached because, even where all expressions differ, few of their fields do.
    """
    if word == "*" or (word == "?" and field in (DAY, WEEKDAY)):
        return "*", ()
    if stray := _STRAY_CHARACTER.search(word):
        raise Invalid(
            "{field} field: {character!r} is not allowed; use ASCII digits, letters and * , - / #",
            field=field.name,
            character=stray.group(),
        )
    if len(word) > _MAX_FIELD_LENGTH:
        raise Invalid(
            "{field} field: over {limit} characters; shorten the list with ranges such as 1-5",
            field=field.name,
            limit=_MAX_FIELD_LENGTH,
        )
    warnings: list[Message] = []
    items = [_parse_item(field, item, warnings) for item in word.upper().split(",")]
    return ",".join(items), tuple(warnings)


def _parse_item(field: Field, item: str, warnings: list[Message]) -> str:
    """Return the spelling of one item of a comma list, and add to `warnings`."""
    if field is DAY and item in ("L", "LW"):
        return item
    if field is WEEKDAY:
        if match := _LAST_WEEKDAY.fullmatch(item):
            field.number(match["weekday"])
            return item
        if match := _NTH_WEEKDAY.fullmatch(item):
            field.number(match["weekday"])
            if not 1 <= int(match["week"]) <= _MAX_WEEK:
                raise Invalid("weekday field: {item} is out of range; # takes 1 to 5", item=item)
            return item
    return _parse_range(field, item, warnings)


def _parse_range(field: Field, item: str, warnings: list[Message]) -> str:
    """Return the spelling of `*`, `5` or `1-5`, each with or without a step."""
    match = _RANGE.fullmatch(item)
    if not match:
        raise Invalid(
            "{field} field: cannot read {item}; use *, 5, 1-5, */5 or a comma list of them",
            field=field.name,
            item=item or Message("an empty list item"),
        )
    first = field.number(match["first"]) if match["first"] else field.low
    last = field.number(match["last"]) if match["last"] else field.high
    if match["last"] == "SUN" and first > 0:
        # Sunday is both 0 and 7, and at the end of a range it is 7.
        last = 7
        item = item.replace("-SUN", "-7")
    if first > last:
        raise Invalid(
            "{field} field: {item} runs backwards; write {ranges}",
            field=field.name,
            item=item,
            ranges=_split_wrapping_range(field, first=first, last=last),
        )
    if not match["step"]:
        return item
    step = int(match["step"])
    if step == 0:
        raise Invalid("{field} field: a step is at least 1", field=field.name)
    if step > last - first:
        warnings.append(
            Message(
                "{field} field: the step in {item} is wider than its range, "
                "so only {first} matches",
                field=field.name,
                item=item,
                first=first,
            )
        )
    return item


def _split_wrapping_range(field: Field, *, first: int, last: int) -> str:
    """Return a range that wraps around, such as `22-2`, as a list: `22-23,0-2`."""
    # The weekdays end with Sunday as 7, so they start again with Monday.
    restart = 1 if field is WEEKDAY else field.low
    items = []
    for start, end in ((first, field.high), (restart, last)):
        if start < end:
            items.append(f"{start}-{end}")
        elif start == end:
            items.append(str(start))
    return ",".join(items)
