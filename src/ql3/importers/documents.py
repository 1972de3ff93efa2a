"""Parses YAML and JSON into plain lists, mappings and text.

Scalars stay as they were typed, so `no` and `010` mean just that. Only a key's unquoted `null` or
`~` becomes a `Null`.
"""

import json
import mmap
import pickle
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import yaml

from ql3.importers import json_sections
from ql3.model.errors import Invalid, TooLarge
from ql3.model.messages import Message

MAX_SIZE = 64 << 20
"""In characters, with each alias counted as all that it stands for."""
MAX_VALUES = 4_000_000
"""Texts, lists and mappings, with aliases expanded. Each takes far more memory than characters."""
MAX_COLLECTIONS = 1_000_000
"""Lists and mappings, which take the most. An anchor takes as much, and counts as one."""
MERGE_KEY = "<<"

_MAX_DEPTH = 16
_SPARE_MEMORY = 16 << 20
_VALUES_BETWEEN_MEMORY_CHECKS = 10_000
_MAX_QUOTED_KEY_LENGTH = 128
_NODE_SIZE = 4
"""What each node counts toward the size, so that empty ones are bounded too."""
# Dropping any other tag would turn `! grep -q x` into its opposite, and `!secret name` into the
# name.
_PLAIN_TAGS = {
    None,
    "tag:yaml.org,2002:str",
    "tag:yaml.org,2002:int",
    "tag:yaml.org,2002:bool",
    "tag:yaml.org,2002:seq",
    "tag:yaml.org,2002:map",
}
_FALSE_SPACE = re.compile(r"(?:^ *|:)(?P<character>[\xa0\u3000])", re.MULTILINE)
"""A no-break or full-width space in an indentation, or after a colon."""
_JSON_TEXT_OR_MARK = re.compile(r'"[^"]*"?|(?P<opening>[\[{])|(?P<comma>,)')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_BARE_MACRO = re.compile(r"[:,\[-] *(@[a-z]{1,12}(?: [0-9a-z]{1,20})?)")
_CONFLICT_MARKER = re.compile(r"^<{7} ", re.MULTILINE)
_LINE = re.compile(r"^.*", re.MULTILINE)


@dataclass(kw_only=True, slots=True)
class Budget:
    """What has been read so far. Files that are applied together share the limits of one."""

    is_shared: bool = False
    size: int = 0
    values: int = 0
    collections: int = 0

    def check(self) -> None:
        """Raise `TooLarge` once a limit is passed."""
        if (
            self.size <= MAX_SIZE
            and self.values <= MAX_VALUES
            and self.collections <= MAX_COLLECTIONS
        ):
            return
        if self.is_shared:
            raise too_large_together()
        if self.size > MAX_SIZE:
            raise TooLarge(
                "with its aliases expanded, the file is over {size} MiB; split it",
                size=MAX_SIZE >> 20,
            )
        if self.values > MAX_VALUES:
            raise TooLarge(
                "the file holds over {limit:,} values, with any aliases expanded; split it",
                limit=MAX_VALUES,
            )
        raise TooLarge(
            "the file holds over {limit:,} lists and mappings; split it", limit=MAX_COLLECTIONS
        )


def too_large_together() -> TooLarge:
    """Return the error for several files that pass a limit."""
    return TooLarge(
        "together, with any aliases expanded, the files are past the limits of one manifest, "
        "such as {size} MiB; apply them in parts",
        size=MAX_SIZE >> 20,
    )


def repeated_key(key: str) -> Invalid:
    """Return the error for a key that its mapping has already."""
    return Invalid("{key} appears twice; remove one", key=key[:_MAX_QUOTED_KEY_LENGTH])


class Null(Enum):
    """YAML's null, in the spelling that was typed, since some keys take that as their text."""

    WORD = "null"
    TILDE = "~"


_NULL_OF_TEXT = {null.value: null for null in Null}


class Pickled:
    """A value that is kept as bytes until it is needed, in a fifth of the memory."""

    __slots__ = ("data",)

    def __init__(self, value: object) -> None:
        self.data = pickle.dumps(value)


def opened(value: object) -> Any:
    """Return the value that a `Pickled` holds, and any other as it is."""
    return pickle.loads(value.data) if isinstance(value, Pickled) else value


def check_spare_memory(needed: int = 0) -> None:
    """Raise MemoryError while some memory is left. With none, code written in C may crash."""
    try:
        # No page of it is touched, so it costs nothing.
        mmap.mmap(-1, _SPARE_MEMORY + needed, flags=mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError from None


def parse_json(
    text: str,
    budget: Budget | None = None,
    repeated: set[str] | None = None,
    pickled: str | None = None,
) -> Any:
    """Return a JSON document's value, with its numbers as text.

    A key that appears twice is refused, or else added to `repeated`. `pickled` is a key at the top,
    whose entries may come as `Pickled`.
    """
    _count_json(text, budget or Budget())
    mapping = partial(_mapping, repeated)
    decoder = json.JSONDecoder(
        object_pairs_hook=mapping, parse_int=str, parse_float=str, parse_constant=str
    )
    try:
        value = None
        if pickled:
            value = json_sections.decode(text, decoder, section=pickled, keep=Pickled)
        if value is None:
            value = decoder.decode(text)
        check_spare_memory()
        if _SURROGATE_ESCAPE.search(text):
            # json lets half a surrogate pair through, and encoding finds it.
            msgspec.json.encode(value, enc_hook=opened)
        return value
    except UnicodeEncodeError as error:
        raise Invalid(
            "{character!a} is half a character; remove it", character=error.object[error.start]
        ) from None
    except json.JSONDecodeError as error:
        raise Invalid(
            "line {line}: {problem}; JSON takes no comment, trailing comma or fence",
            line=error.lineno,
            problem=error.msg,
        ) from None
    except RecursionError:
        raise Invalid("the file is nested too deeply") from None


def _count_json(text: str, budget: Budget) -> None:
    """Refuse JSON that holds too many values, before any of them is built."""
    budget.size += len(text)
    openings = text.count("[") + text.count("{")
    surely_fits = openings <= MAX_COLLECTIONS and openings + text.count(",") <= MAX_VALUES
    if surely_fits and not budget.is_shared:
        return
    # Those counts include what stands inside quotes. Without escapes, each quote opens or closes.
    unescaped = text.replace("\\\\", "").replace('\\"', "")
    for match in _JSON_TEXT_OR_MARK.finditer(unescaped):
        if match.lastgroup == "opening":
            budget.collections += 1
        if match.lastgroup:
            budget.values += 1
            budget.check()


def parse_yaml(
    text: str,
    budget: Budget | None = None,
    repeated: set[str] | None = None,
    pickled: str | None = None,
) -> Any:
    """Return the value of a file's one YAML document, or None if it has none.

    A key that appears twice is refused, or else added to `repeated`. `pickled` is a key at the top,
    whose entries may come as `Pickled`.
    """
    try:
        return _Composer(text, budget or Budget(), repeated, pickled).document()
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except yaml.YAMLError as error:
        problem = str(error).splitlines()[0]
        unprintable = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, unprintable.start()) + 1 if unprintable else 1
        raise _on_line(line, problem) from None


def yaml_events(text: str) -> Iterator[yaml.Event]:
    """Return the parser's events, in which scalars are text."""
    events: Iterator[yaml.Event] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return events


def _on_line(line: int, problem: str) -> Invalid:
    return Invalid("line {line}: {problem}", line=line, problem=problem)


def _explained(error: yaml.MarkedYAMLError, text: str) -> Invalid:
    """Return the error for malformed YAML, with the likeliest remedy."""
    if match := _CONFLICT_MARKER.search(text):
        return Invalid(
            "line {line}: a merge conflict begins here; resolve it",
            line=text.count("\n", 0, match.start()) + 1,
        )
    if match := _FALSE_SPACE.search(text):
        return Invalid(
            "line {line}: U+{code_point:04X} only looks like a space; retype it",
            line=text.count("\n", 0, match.start()) + 1,
            code_point=ord(match["character"]),
        )
    mark = error.problem_mark
    line = mark.line + 1 if mark else 1
    found = next(islice(_LINE.finditer(text), line - 1, None), None)
    content = found.group() if mark and found else ""
    problem = error.problem
    if "\t" in content:
        return Invalid("line {line}: {problem}; indent with spaces", line=line, problem=problem)
    if macro := _BARE_MACRO.search(content):
        return Invalid(
            "line {line}: put the macro in quotes, as in '{macro}'", line=line, macro=macro[1]
        )
    if "```" in content:
        return Invalid(
            "line {line}: {problem}; remove the Markdown fence", line=line, problem=problem
        )
    return Invalid(
        "line {line}: {problem}; put a value with * @ or ': ' in quotes", line=line, problem=problem
    )


def _mapping(
    repeated: set[str] | None, pairs: Iterable[tuple[str, object]], *, merges: bool = False
) -> dict[str, object]:
    """Build a mapping, noting or refusing a repeated key and with `merges` applying `<<`.

    The mapping's own entries win over merged ones, and an earlier base wins over a later one.
    """
    bases: list[dict[str, object]] = []
    entries: dict[str, object] = {}
    for key, value in pairs:
        if key in entries:
            if repeated is None:
                raise repeated_key(key)
            repeated.add(key)
        values: list[Any] = value if isinstance(value, list) else [value]
        if merges and key == MERGE_KEY and all(isinstance(base, dict) for base in values):
            bases += values
        else:
            entries[sys.intern(key)] = value  # Every Task repeats the same few keys.
    if not bases:
        return entries
    merged: dict[str, object] = {}
    for base in reversed(bases):
        merged |= base
    return merged | entries


class _Anchored(NamedTuple):
    """A value that aliases may refer to, and what each of them counts toward the limits."""

    value: object
    size: int
    values: int


class _Composer:
    """Builds values straight from the parser's events.

    That bounds what aliases expand to, and never holds a tree of nodes.
    """

    def __init__(
        self, text: str, budget: Budget, repeated: set[str] | None, pickled: str | None
    ) -> None:
        self._pickled = pickled
        self._events = yaml_events(text)
        self._budget = budget
        self._repeated = repeated
        self._anchors: dict[str, _Anchored] = {}
        self._values_built = 0

    def document(self) -> object:
        """Return the value of the one document that is not empty."""
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self._events), depth=0)
                if value != "":
                    documents.append(value)
            if len(documents) > 1:
                several = Message(
                    "the file holds several YAML documents; join them under one `tasks`"
                )
                raise _on_line(line_of(event), several)
        return documents[0] if documents else None

    def _node(self, event: yaml.Event, depth: int, pickles: bool = False) -> object:
        """Return the value that starts with this event, consuming the events inside it."""
        assert isinstance(event, yaml.NodeEvent)
        if getattr(event, "tag", None) not in _PLAIN_TAGS:
            raise Invalid(
                "line {line}: put a value that starts with ! in quotes", line=line_of(event)
            )
        size_before = self._budget.size
        values_before = self._budget.values
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
            self._budget.size += len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            value = self._alias(event)
        else:
            value = self._collection(event, depth, pickles and not event.anchor)
        self._budget.size += _NODE_SIZE
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._budget.collections += 1
            self._anchors[event.anchor] = _Anchored(
                value=value,
                size=self._budget.size - size_before,
                values=self._budget.values - values_before,
            )
        self._budget.check()
        return value

    def _count_value(self) -> None:
        self._budget.values += 1
        self._values_built += 1
        if self._values_built % _VALUES_BETWEEN_MEMORY_CHECKS == 0:
            check_spare_memory()

    def _alias(self, event: yaml.AliasEvent) -> object:
        anchored = self._anchors.get(event.anchor or "")
        if anchored is None:
            raise Invalid(
                "line {line}: put a value that starts with * in quotes", line=line_of(event)
            )
        self._budget.size += anchored.size
        self._budget.values += anchored.values
        return anchored.value

    def _collection(self, event: yaml.NodeEvent, depth: int, pickles: bool) -> object:
        """Return a list or a mapping. With `pickles`, its values that are mappings are so kept."""
        if depth == _MAX_DEPTH:
            raise Invalid(
                "line {line}: nested more than {limit} deep", line=line_of(event), limit=_MAX_DEPTH
            )
        self._budget.collections += 1
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        children: list[Any] = []
        merges = False
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            is_key = is_mapping and len(children) % 2 == 0
            key = children[-1] if is_mapping and not is_key else None
            if not is_key:
                self._count_value()
            is_section = depth == 0 and key is not None and key == self._pickled
            value = self._node(child, depth + 1, pickles=is_section)
            if pickles and key not in (None, MERGE_KEY) and isinstance(value, dict):
                value = Pickled(value)
            children.append(value)
            if is_key and not isinstance(children[-1], str):
                problem = Message(
                    "a key must be plain text; put a value that starts with { or [ in quotes"
                )
                raise _on_line(line_of(child), problem)
            if is_mapping and isinstance(child, yaml.ScalarEvent) and not child.style:  # Unquoted.
                if is_key:
                    merges |= child.value == MERGE_KEY
                else:
                    children[-1] = _NULL_OF_TEXT.get(child.value, child.value)
        if is_mapping:
            # A mapping's children are its keys and values in turn.
            pairs = zip(children[::2], children[1::2], strict=True)
            return _mapping(self._repeated, pairs, merges=merges)
        return children


def line_of(event: yaml.Event) -> int:
    """Return the line on which an event starts, from 1."""
    assert event.start_mark
    return event.start_mark.line + 1
