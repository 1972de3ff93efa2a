"""Variables: their names, their entries, and what of them must never reach a log."""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Self

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.errors import Invalid
from ql3.model.fields import Record, RevisionNumber, check_id
from ql3.model.messages import Message

MAX_VALUE = 1 << 20
MAX_ENTRIES = 1000
ENV_NAME = re.compile(r"(?!QL3_)[A-Za-z_][A-Za-z0-9_]{0,127}")

_REF_PREFIX = "qlsecret:v1:"
_MAX_REF_LENGTH = 512
_SHORTEST_MASKED = 6
_SHORTEST_MASKED_PART = 8
_QUOTED_LENGTH = 40
"""How much of a bad name an error repeats."""

_NAMES_THAT_LOAD_CODE = r"""
    (LD|DYLD|BASH|GIT|NPM_CONFIG|PIP|LUA|TS_NODE|OPENSSL|XDG|QL3)_.*
    | (PYTHON|PERL|RUBY).*
    | .*JAVA_.*OPTIONS
    | NODE_(OPTIONS|PATH|EXTRA_CA_CERTS)
    | (BASH|SHELL)OPTS
    | (CD|CLASS|GCONV_|LOC|NLS)?PATH
    | ENV|HOME|IFS|PS4|SHELL|ZDOTDIR|PHPRC|PHP_INI_SCAN_DIR|PAGER|EDITOR|GLIBC_TUNABLES
    | (TASK|SUB)_(BEFORE|AFTER)
    | WORK_DIR
"""


class VariableEntry(Record):
    """One of a Variable's values. Its id stays the same from version to version."""

    entry_id: int
    value: str
    note: str = ""
    enabled: bool = True
    created_at_ms: int = 0
    updated_at_ms: int = 0
    pinned: bool = False
    labels: list[str] = []


def joined(entries: list[VariableEntry]) -> str | None:
    """Return the value that a job receives, or None if every entry is off."""
    values = [entry.value for entry in entries if entry.enabled]
    return "&".join(values) if values else None


def masks(entries: list[VariableEntry]) -> set[str]:
    """Return the texts to hide in a log: each value and its parts, bare and as JSON spells them."""
    texts = set()
    for entry in entries:
        for text in _printed_parts(entry.value):
            if len(text) >= _SHORTEST_MASKED:
                texts.add(text)
                texts.add(_inside_json(text, ensure_ascii=True))
                texts.add(_inside_json(text, ensure_ascii=False))
    return texts


def _printed_parts(value: str) -> set[str]:
    """Return what scripts print of a value: all of it, its lines, and long `key=value` pairs."""
    parts = {value, value.strip()}
    parts.update(line.strip() for line in value.splitlines())
    for pair in re.split(r"[;&\s]+", value):
        _, _, pair_value = pair.partition("=")
        if len(pair_value) >= _SHORTEST_MASKED_PART:
            parts.update((pair, pair_value))
    return parts


def _inside_json(text: str, *, ensure_ascii: bool) -> str:
    """Return a text as it stands between the quotes of a JSON string."""
    return json.dumps(text, ensure_ascii=ensure_ascii).removeprefix('"').removesuffix('"')


def loads_code(name: str) -> bool:
    """Return whether setting this Variable can change what a job runs."""
    return re.fullmatch(_NAMES_THAT_LOAD_CODE, name, re.IGNORECASE | re.VERBOSE) is not None


def check_env_name(name: str) -> None:
    """Refuse a name that a Task may not put into a job's environment."""
    if not ENV_NAME.fullmatch(name):
        raise Invalid(
            "{name!r} cannot name an environment variable: use up to 128 letters, digits and _, "
            "not starting with a digit or QL3_",
            name=name[:_QUOTED_LENGTH],
        )


def check_pattern(pattern: str) -> None:
    """Refuse a text that is neither a Variable's name nor a pattern of names."""
    if not re.fullmatch(r"[A-Za-z_*?][A-Za-z0-9_*?]{0,127}", pattern):
        raise Invalid(
            "variables: {pattern!r} is not a name such as TOKEN or a pattern such as RESTIC_*",
            pattern=pattern[:_QUOTED_LENGTH],
        )


class SecretRef(Record):
    """QingLong 3's reference to a Variable. Without a version it means the newest at launch."""

    project_id: str
    name: str
    version: RevisionNumber | UnsetType = UNSET

    def __str__(self) -> str:
        return _REF_PREFIX + urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a reference. Only the spelling that `str` gives is accepted."""
        try:
            document = urlsafe_b64decode(text.removeprefix(_REF_PREFIX) + "==")
            reference = msgspec.json.decode(document, type=cls)
        except (ValueError, msgspec.DecodeError):
            reference = None
        if reference is None or str(reference) != text or len(text) > _MAX_REF_LENGTH:
            raise Invalid(
                "secretRef must be {prefix} and unpadded base64url of projectId, name, version",
                prefix=_REF_PREFIX,
            )
        check_id(Message("the name in secretRef"), reference.name)
        return reference
