"""Parses JSON into plain lists, mappings and text."""

import json
import re
from functools import partial
from typing import Any

import msgspec

from ql3.importers import documents, json_sections
from ql3.importers.documents import Budget, Pickled, check_spare_memory, opened
from ql3.model.errors import Invalid

_JSON_TEXT_OR_MARK = re.compile(r'"[^"]*"?|(?P<opening>[\[{])|(?P<comma>,)')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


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
    mapping = partial(documents.mapping, repeated)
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
    values = openings + text.count(",")
    surely_fits = openings <= documents.MAX_COLLECTIONS and values <= documents.MAX_VALUES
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
