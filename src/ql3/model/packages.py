"""The packages that scripts import: their names, and which one a failed job lacked."""

import re
from typing import Literal, NamedTuple

from ql3.model.errors import Invalid

Manager = Literal["pip", "npm"]
MANAGERS: tuple[Manager, ...] = ("pip", "npm")
MIRRORS: dict[Manager, str] = {"pip": "PIP_INDEX_URL", "npm": "NPM_CONFIG_REGISTRY"}
"""The Variable from which each manager takes its registry."""

_MAX_REQUIREMENT_LENGTH = 200
_MAX_QUOTED_LENGTH = 60

# These patterns are compiled on first use, since most processes never need them.
_REQUIREMENTS: dict[Manager, str] = {
    "pip": r"""(?x)
        (?P<name> [A-Za-z0-9][A-Za-z0-9._-]* )  # httpx
        (?: \[ [A-Za-z0-9,._-]+ \] )?           # [http2]
        (?: [=<>!~]=? [A-Za-z0-9.*+!,=<>~-]+ )? # >=0.27,<1
    """,
    "npm": r"""(?x)
        (?P<name>
            (?: @[A-Za-z0-9][A-Za-z0-9._-]*/ )? # @scope/
            [A-Za-z0-9][A-Za-z0-9._-]*          # axios
        )
        (?: @[A-Za-z0-9.*+^~=<>-]+ )?           # @^1
    """,
}
_EXAMPLES: dict[Manager, tuple[str, str]] = {
    "pip": ("requests", "requests==2.32.3"),
    "npm": ("axios", "axios@1"),
}
_IMPORT_ERRORS: dict[Manager, str] = {
    "pip": r"No module named '([A-Za-z][A-Za-z0-9_]{0,63})'",
    "npm": r"Cannot find (?:module|package) '((?:@[\w.-]{1,64}/)?[A-Za-z0-9][\w.-]{0,63})['/]",
}
"""What each interpreter prints when an import fails. The group is the module's name."""
_PROVIDERS: dict[Manager, dict[str, str]] = {
    "pip": {
        "Crypto": "pycryptodome",
        "Cryptodome": "pycryptodomex",
        "OpenSSL": "pyOpenSSL",
        "PIL": "pillow",
        "bs4": "beautifulsoup4",
        "cv2": "opencv-python-headless",
        "dateutil": "python-dateutil",
        "dotenv": "python-dotenv",
        "execjs": "PyExecJS",
        "jwt": "PyJWT",
        "sklearn": "scikit-learn",
        "socks": "PySocks",
        "websocket": "websocket-client",
        "yaml": "PyYAML",
    },
    # Later versions cannot be loaded with `require`, or need a newer Node than Debian's.
    "npm": {"got": "got@11", "node-fetch": "node-fetch@2", "undici": "undici@6"},
}
"""What to install for a module, where that is not simply its name."""


class Missing(NamedTuple):
    """A module that a job could not import, and the requirement that provides it."""

    manager: Manager
    module: str
    requirement: str


def name_of(manager: Manager, requirement: str) -> str:
    """Return the normalized name of the package that a requirement asks for.

    Options, paths and URLs are not requirements, and raise Invalid.
    """
    match = re.fullmatch(_REQUIREMENTS[manager], requirement[:_MAX_REQUIREMENT_LENGTH])
    if match is None or len(requirement) > _MAX_REQUIREMENT_LENGTH:
        plain, versioned = _EXAMPLES[manager]
        raise Invalid(
            "{requirement!r} is not a {manager} package; write it like {plain} or {versioned}",
            requirement=requirement[:_MAX_QUOTED_LENGTH],
            manager=manager,
            plain=plain,
            versioned=versioned,
        )
    if manager == "pip":
        return re.sub(r"[-_.]+", "-", match["name"]).lower()
    return match["name"]


def provider(manager: Manager, module: str) -> str:
    """Return the requirement that provides a module."""
    return _PROVIDERS[manager].get(module, module)


def missing(log: str) -> Missing | None:
    """Return the last module that a job's log says could not be imported, if there is one."""
    for manager, pattern in _IMPORT_ERRORS.items():
        modules = re.findall(pattern, log, re.ASCII)
        if modules:
            module = modules[-1]
            return Missing(manager=manager, module=module, requirement=provider(manager, module))
    return None
