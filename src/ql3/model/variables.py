"""Variables: their names, their entries, and the patterns that select them."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from fnmatch import fnmatchcase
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
_NAMES_THAT_REDIRECT = r"""
    (HTTP.*|ALL|FTP|GRPC|NO|RSYNC|SOCKS.?)_PROXY | NODE_USE_ENV_PROXY | GLOBAL_AGENT_.*
    | SSL_CERT_(FILE|DIR) | .*_CA_BUNDLE | NODE_TLS_REJECT_UNAUTHORIZED | SSLKEYLOGFILE
    | GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
    | HOSTALIASES|LOCALDOMAIN|RES_OPTIONS|CURL_HOME|WGETRC|NETRC|TMPDIR
    | DIR_.* | QL_(DATA_)?DIR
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


class Marks(Record, kw_only=True):
    """How a Variable is treated, whatever its version. The defaults are a new Variable's."""

    shared: bool = False
    masked: bool = True
    unreviewed: bool = False
    """The upgrade from a release without private Variables left it shared, not anyone's choice."""


def joined(entries: list[VariableEntry]) -> str | None:
    """Return the value that a job receives, or None if every entry is off."""
    values = [entry.value for entry in entries if entry.enabled]
    return "&".join(values) if values else None


def loads_code(name: str) -> bool:
    """Return whether setting this Variable can change what a job runs."""
    return re.fullmatch(_NAMES_THAT_LOAD_CODE, name, re.IGNORECASE | re.VERBOSE) is not None


def redirects(name: str) -> bool:
    """Return whether this Variable can choose a job's proxy, TLS authorities or folders."""
    return re.fullmatch(_NAMES_THAT_REDIRECT, name, re.IGNORECASE | re.VERBOSE) is not None


def is_pattern(selector: str) -> bool:
    """Return whether a selector is a pattern, and not a Variable's name."""
    return "*" in selector or "?" in selector


def is_wildcard(selector: str) -> bool:
    """Return whether a selector is `*`, or another pattern without a literal character."""
    return not selector.strip("*?")


def selects(selector: str, name: str, *, shared: bool) -> bool:
    """Return whether a name or a pattern gives access to a Variable.

    Jobs' environments, `QLAPI`, apps and displays all decide by this.
    """
    if not is_pattern(selector):
        return selector == name
    if is_wildcard(selector) and not shared:
        return False
    return ENV_NAME.fullmatch(name) is not None and fnmatchcase(name, selector)


def shareable(marks: dict[str, Marks]) -> list[str]:
    """Return the names of the private Variables that `*` would match if they were shared."""
    return [name for name in marks if not marks[name].shared and ENV_NAME.fullmatch(name)]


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
