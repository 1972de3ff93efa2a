"""The `{schema, config}` envelope: its budgets, its canonical form, and registries of schemas."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ql3.model.errors import Invalid
from ql3.model.fields import MAX_INTEGER, Record, check_id, check_size, check_text

Config = dict[str, Any]
Meaning = TypeVar("Meaning")

_SCHEMA = re.compile(r"[a-z][a-z0-9.-]{0,63}/[a-z][a-z0-9.-]{0,63}@v[1-9][0-9]{0,5}")
_RESERVED = ("qinglong/", "ql3/")


class Spec(Record):
    schema: str
    config: Config


class Budget(NamedTuple):
    size: int
    nodes: int
    depth: int
    entries: int
    string: int
    check_key: Callable[[str], None]

    def check(self, spec: Spec) -> None:
        if not _SCHEMA.fullmatch(spec.schema):
            raise Invalid("spec.schema must look like vendor/name@v1")
        level: list[Any] = [spec.config]
        nodes = depth = 0
        while level:
            nodes += len(level)
            if nodes > self.nodes:
                raise Invalid(f"spec.config holds more than {self.nodes} values")
            if depth > self.depth:
                raise Invalid(f"spec.config is nested more than {self.depth} deep")
            values, level = level, []
            for value in values:
                if isinstance(value, str):
                    check_size("a value in spec.config", value, self.string, 0)
                elif isinstance(value, (dict, list)):
                    level += self._children(value)
            depth += 1
        if len(msgspec.json.encode(spec)) > self.size:
            raise Invalid(f"spec takes more than {self.size:,} bytes")

    def _children(self, value: Config | list[Any]) -> Iterable[Any]:
        if len(value) > self.entries:
            raise Invalid(f"a list or object in spec.config has more than {self.entries} entries")
        if isinstance(value, list):
            return value
        for key in value:
            self.check_key(key)
        return value.values()


# All specs of a schema have the same few keys, so what is known of a key is kept.
TASK_BUDGET = Budget(
    65_536,
    1024,
    12,
    256,
    16_384,
    lru_cache(lambda key: check_text("a key in spec.config", key, 128)),
)
TRIGGER_BUDGET = Budget(
    16_384, 512, 8, 128, 4096, lru_cache(lambda key: check_id("a key in spec.config", key))
)


def canonical(value: Any) -> Any:
    """`value` with its keys in the order in which JavaScript writes a sorted object."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: canonical(value[key]) for key in sorted(value, key=_key_order)}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        if abs(value) > MAX_INTEGER or value % 1:
            raise Invalid("numbers must be whole and below 2^53")
        return int(value)
    return value


@lru_cache
def _key_order(key: str) -> tuple[int, int | bytes]:
    if key.isdigit() and key.isascii() and str(int(key)) == key and int(key) < 2**32 - 1:
        return 0, int(key)
    return 1, key.encode("utf-16-be")


class Descriptor(NamedTuple, Generic[Meaning]):
    schema: str
    normalize: Callable[[Config, Any], Config]
    """Checks a config, given its context, and fills in the defaults that are hashed."""
    read: Callable[[Config], Meaning]
    """What a stored config means."""


class Registry(Generic[Meaning]):
    """The schemas that may be written. It is complete and frozen from the moment it is built."""

    def __init__(
        self,
        subject: str,
        budget: Budget,
        built_in: Iterable[Descriptor[Meaning]],
        extensions: Iterable[Descriptor[Meaning]] = (),
    ) -> None:
        extensions = tuple(extensions)
        descriptors = (*built_in, *extensions)
        self._subject = subject
        self._budget = budget
        self.descriptors = MappingProxyType({each.schema: each for each in descriptors})
        if not 1 <= len(descriptors) <= 32 or len(self.descriptors) < len(descriptors):
            raise ValueError("a registry takes 1 to 32 schemas with distinct names")
        if not all(_SCHEMA.fullmatch(schema) for schema in self.descriptors):
            raise ValueError("a schema name is exact, and looks like vendor/name@v1")
        if any(each.schema.startswith(_RESERVED) for each in extensions):
            raise ValueError("qinglong/ and ql3/ are reserved for built-in schemas")

    def normalize(self, spec: Spec, context: object) -> Spec:
        descriptor = self._descriptor(spec)
        try:
            normal = Spec(spec.schema, canonical(descriptor.normalize(spec.config, context)))
            self._budget.check(normal)
        except Invalid as error:
            raise Invalid(str(error), f"{self._subject}_SPEC_SEMANTIC_INVALID") from None
        return normal

    def read(self, spec: Spec) -> Meaning:
        return self._descriptor(spec).read(spec.config)

    def _descriptor(self, spec: Spec) -> Descriptor[Meaning]:
        if spec.schema not in self.descriptors:
            raise Invalid(
                f"spec.schema is not supported; use {' or '.join(self.descriptors)}",
                f"{self._subject}_SPEC_UNSUPPORTED",
            )
        return self.descriptors[spec.schema]
