"""The `{schema, config}` envelope: its budgets, its canonical form, and registries of schemas."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ql3.model.errors import Invalid, Unsupported
from ql3.model.fields import MAX_INTEGER, Record, check_id, check_size, check_text

Config = dict[str, Any]
Meaning = TypeVar("Meaning")

_SCHEMA_NAME = re.compile(r"[a-z][a-z0-9.-]{0,63}/[a-z][a-z0-9.-]{0,63}@v[1-9][0-9]{0,5}")
_RESERVED_VENDORS = ("qinglong/", "ql3/")
_MAX_SCHEMAS = 32
_MAX_KEY_SIZE = 128
_MAX_ARRAY_INDEX = 2**32 - 2


class Spec(Record):
    """What a Task runs or when a Trigger fires. The schema gives the config its meaning."""

    schema: str
    config: Config


class Budget(NamedTuple):
    """The limits on a spec of any schema."""

    size: int
    """Bytes of the whole spec as JSON."""
    nodes: int
    """Values in the config, at all depths together."""
    depth: int
    entries: int
    """Items of one list or object."""
    string: int
    """Bytes of one string."""
    check_key: Callable[[str], None]

    def check(self, spec: Spec) -> None:
        """Refuse a spec that is past any of the limits."""
        if not _SCHEMA_NAME.fullmatch(spec.schema):
            raise Invalid("spec.schema must look like vendor/name@v1")
        self._check_config(spec.config)
        if len(msgspec.json.encode(spec)) > self.size:
            raise Invalid("spec takes more than {limit:,} bytes", limit=self.size)

    def _check_config(self, config: Config) -> None:
        """Walk a config level by level, so that no nesting can exhaust the stack."""
        level: list[object] = [config]
        nodes = 0
        depth = 0
        while level:
            nodes += len(level)
            if nodes > self.nodes:
                raise Invalid("spec.config holds more than {limit} values", limit=self.nodes)
            if depth > self.depth:
                raise Invalid("spec.config is nested more than {limit} deep", limit=self.depth)
            next_level: list[object] = []
            for value in level:
                if isinstance(value, str):
                    check_size("a value in spec.config", value, self.string, least=0)
                elif isinstance(value, (dict, list)):
                    next_level += self._children(value)
            level = next_level
            depth += 1

    def _children(self, container: Config | list[object]) -> Iterable[object]:
        """Check the length and keys of a list or an object, and return its values."""
        if len(container) > self.entries:
            raise Invalid(
                "a list or object in spec.config has more than {limit} entries", limit=self.entries
            )
        if isinstance(container, list):
            return container
        for key in container:
            self.check_key(key)
        return container.values()


# All specs of a schema have the same few keys, so the checks of a key are cached.
@lru_cache
def _check_task_key(key: str) -> None:
    check_text("a key in spec.config", key, _MAX_KEY_SIZE)


@lru_cache
def _check_trigger_key(key: str) -> None:
    check_id("a key in spec.config", key)


TASK_BUDGET = Budget(
    size=65_536, nodes=1024, depth=12, entries=256, string=16_384, check_key=_check_task_key
)
TRIGGER_BUDGET = Budget(
    size=16_384, nodes=512, depth=8, entries=128, string=4096, check_key=_check_trigger_key
)


def to_config(record: Record) -> Config:
    """Return a record as the config of a spec."""
    config: Config = msgspec.to_builtins(record)
    return config


def canonical(value: Any) -> Any:
    """Return a JSON value with its keys in the order in which JavaScript writes a sorted object."""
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
    """Put array indices first, by number, and other keys after them, by UTF-16 code unit."""
    is_number = key.isascii() and key.isdigit() and str(int(key)) == key
    if is_number and int(key) <= _MAX_ARRAY_INDEX:
        return 0, int(key)
    return 1, key.encode("utf-16-be")


class Descriptor(NamedTuple, Generic[Meaning]):
    """How the configs of one schema are written and read."""

    schema: str
    normalize: Callable[[Config, Any], Config]
    """Checks a config, given its context, and fills in the defaults that are hashed."""
    read: Callable[[Config], Meaning]
    """Returns what a stored config means, or raises `Invalid` for what it does not know."""


class Registry(Generic[Meaning]):
    """The schemas that may be written. It is complete and frozen from the moment it is built."""

    def __init__(
        self,
        subject: str,
        budget: Budget,
        built_in: Iterable[Descriptor[Meaning]],
        extensions: Iterable[Descriptor[Meaning]] = (),
    ) -> None:
        """`subject` is `TASK` or `TRIGGER`, and starts the codes of the refusals."""
        extensions = tuple(extensions)
        descriptors = (*built_in, *extensions)
        by_schema = {descriptor.schema: descriptor for descriptor in descriptors}
        if not 1 <= len(descriptors) <= _MAX_SCHEMAS or len(by_schema) < len(descriptors):
            raise ValueError("a registry takes 1 to 32 schemas with distinct names")
        if not all(_SCHEMA_NAME.fullmatch(schema) for schema in by_schema):
            raise ValueError("a schema name is exact, and looks like vendor/name@v1")
        if any(extension.schema.startswith(_RESERVED_VENDORS) for extension in extensions):
            raise ValueError("qinglong/ and ql3/ are reserved for built-in schemas")
        self._subject = subject
        self._budget = budget
        self.descriptors = MappingProxyType(by_schema)

    def normalize(self, spec: Spec, context: object) -> Spec:
        """Return a spec as it is stored and hashed, or raise `Invalid`."""
        descriptor = self.descriptors.get(spec.schema)
        if descriptor is None:
            raise Invalid(
                "spec.schema is not supported; use {schemas}",
                code=f"{self._subject}_SPEC_UNSUPPORTED",
                schemas=" or ".join(self.descriptors),
            )
        try:
            config = canonical(descriptor.normalize(spec.config, context))
            normalized = Spec(schema=spec.schema, config=config)
            self._budget.check(normalized)
        except Invalid as error:
            raise Invalid(error.message, code=f"{self._subject}_SPEC_SEMANTIC_INVALID") from None
        return normalized

    def read(self, spec: Spec) -> Meaning:
        """Return what a stored spec means, or raise `Unsupported`.

        A stored spec was valid for the version that wrote it. So whatever is unknown here, be it
        the schema, a key, a value or a time zone, comes from a version that knows more.
        """
        descriptor = self.descriptors.get(spec.schema)
        if descriptor is None:
            raise Unsupported(
                "this version of ql3 does not know the schema {schema}; upgrade ql3",
                schema=spec.schema,
            )
        try:
            return descriptor.read(spec.config)
        except Invalid as error:
            raise Unsupported(
                "this version of ql3 does not understand a {schema} spec ({problem}); upgrade ql3",
                schema=spec.schema,
                problem=error.message,
            ) from None
