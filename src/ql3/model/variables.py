"""Variables: their names, their entries, and what of them must never reach a log."""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Self

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.errors import Invalid
from ql3.model.fields import Record, RevisionNumber, check_id

MAX_VALUE = 1 << 20
MAX_ENTRIES = 1000
ENV_NAME = re.compile(r"(?!QL3_)[A-Za-z_][A-Za-z0-9_]{0,127}")

_REF_PREFIX = "qlsecret:v1:"
_SHORTEST_MASKED = 6
_SHORTEST_MASKED_PART = 8
_LOADS_CODE = (
    r"(?i)(LD|DYLD|BASH|GIT|NPM_CONFIG|PIP|LUA|TS_NODE|OPENSSL|XDG)_.*|(PYTHON|PERL|RUBY).*|.*JAVA_.*OPTIONS|"
    r"NODE_(OPTIONS|PATH|EXTRA_CA_CERTS)|(BASH|SHELL)OPTS|(CD|CLASS|GCONV_|LOC|NLS)?PATH|"
    r"ENV|HOME|IFS|PS4|SHELL|ZDOTDIR|PHPRC|PHP_INI_SCAN_DIR|PAGER|EDITOR|GLIBC_TUNABLES|"
    r"(TASK|SUB)_(BEFORE|AFTER)|WORK_DIR|QL3_.*"
)


class VariableEntry(Record):
    entry_id: int
    value: str
    note: str = ""
    enabled: bool = True
    created_at_ms: int = 0
    updated_at_ms: int = 0
    pinned: bool = False
    labels: list[str] = []


def joined(entries: list[VariableEntry]) -> str | None:
    """What a job receives. With every entry off it receives nothing."""
    values = [entry.value for entry in entries if entry.enabled]
    return "&".join(values) if values else None


def masks(entries: list[VariableEntry]) -> set[str]:
    """Each entry, and its lines and long `key=value` parts, since scripts print those, bare or in JSON."""
    found = set()
    for entry in entries:
        found |= {entry.value, entry.value.strip(), *map(str.strip, entry.value.splitlines())}
        for part in re.split(r"[;&\s]+", entry.value):
            value = part.partition("=")[2]
            if len(value) >= _SHORTEST_MASKED_PART:
                found |= {part, value}
    found = {text for text in found if len(text) >= _SHORTEST_MASKED}
    return found | {
        json.dumps(text, ensure_ascii=escaped)[1:-1] for text in found for escaped in (True, False)
    }


def loads_code(name: str) -> bool:
    """Whether setting this Variable can change what a job runs."""
    return bool(re.fullmatch(_LOADS_CODE, name))


def check_env_name(name: str) -> None:
    if not ENV_NAME.fullmatch(name):
        raise Invalid(
            f"{name[:40]!r} cannot name an environment variable: use up to 128 letters, digits and _, "
            "not starting with a digit or QL3_"
        )


def check_pattern(pattern: str) -> None:
    if not re.fullmatch(r"[A-Za-z_*?][A-Za-z0-9_*?]{0,127}", pattern):
        raise Invalid(
            f"variables: {pattern[:40]!r} is not a name such as TOKEN or a pattern such as RESTIC_*"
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
        try:
            ref = msgspec.json.decode(
                urlsafe_b64decode(text.removeprefix(_REF_PREFIX) + "=="), type=cls
            )
        except (ValueError, msgspec.DecodeError):
            ref = None
        if ref is None or str(ref) != text or len(text) > 512:
            raise Invalid(
                f"secretRef must be {_REF_PREFIX} and unpadded base64url of projectId, name, version"
            )
        check_id("the name in secretRef", ref.name)
        return ref
