"""Compares what a source last gave (the base), what is here now, and what the source has now."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

import msgspec

Parts = dict[str, str]
"""The digests of a thing's parts, by their names. A part that is absent has no key."""

Outcome = Literal["same", "keep", "take", "conflict"]
"""Both sides agree, or a part has changed only here, only in the source, or on both sides."""

_DIGEST_LENGTH = 24


def outcome(base: object, here: object, there: object, *, cautious: bool = False) -> Outcome:
    """Return what becomes of one part. `cautious` takes nothing over unasked."""
    if here == there:
        return "same"
    if there == base:
        return "keep"
    return "take" if here == base and not cautious else "conflict"


def outcomes(base: Parts, here: Parts, there: Parts, *, cautious: bool) -> dict[str, Outcome]:
    """Return what becomes of each part, in the order of their names."""
    return {
        name: outcome(base.get(name), here.get(name), there.get(name), cautious=cautious)
        for name in sorted(here.keys() | there.keys())
    }


def next_base(base: Parts, there: Parts, unsettled: list[str]) -> Parts:
    """Return the source's parts. The unsettled ones keep their base, and so come up again."""
    settled = {name: digest for name, digest in there.items() if name not in unsettled}
    return settled | {name: base[name] for name in unsettled if name in base}


def digests(values: Mapping[str, object]) -> Parts:
    """Return the digest of each value."""
    return {name: digest(value) for name, value in values.items()}


def digest(value: object) -> str:
    """Return what shows whether a value has changed."""
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:_DIGEST_LENGTH]
