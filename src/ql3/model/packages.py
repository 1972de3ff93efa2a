"""The packages that scripts import: their names, and which one a failed job lacked."""

import re
from typing import Literal, NamedTuple

from ql3.model.errors import Invalid

Manager = Literal["pip", "npm"]
MANAGERS: tuple[Manager, ...] = ("pip", "npm")
MIRRORS: dict[Manager, str] = {"pip": "PIP_INDEX_URL", "npm": "NPM_CONFIG_REGISTRY"}
"""The Variable from which each manager takes its registry."""

_REQUIREMENTS = {
    "pip": r"([A-Za-z0-9][A-Za-z0-9._-]*)(?:\[[A-Za-z0-9,._-]+\])?(?:[=<>!~]=?[A-Za-z0-9.*+!,=<>~-]+)?",
    "npm": r"((?:@[A-Za-z0-9][A-Za-z0-9._-]*/)?[A-Za-z0-9][A-Za-z0-9._-]*)(?:@[A-Za-z0-9.*+^~=<>-]+)?",
}
_COMPLAINTS: dict[Manager, str] = {
    "pip": r"No module named '([A-Za-z][A-Za-z0-9_]{0,63})'",
    "npm": r"Cannot find (?:module|package) '((?:@[\w.-]{1,64}/)?[A-Za-z0-9][\w.-]{0,63})['/]",
}
_PROVIDERS = {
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


class Missing(NamedTuple):
    manager: Manager
    module: str
    requirement: str


def name_of(manager: Manager, requirement: str) -> str:
    """The package that a requirement names. Options, paths and URLs are not requirements."""
    if len(requirement) > 200 or not (found := re.fullmatch(_REQUIREMENTS[manager], requirement)):
        example = "requests or requests==2.32.3" if manager == "pip" else "axios or axios@1"
        raise Invalid(f"{requirement[:60]!r} is not a {manager} package; write it like {example}")
    return re.sub(r"[-_.]+", "-", found[1]).lower() if manager == "pip" else found[1]


def provider(manager: Manager, module: str) -> str:
    return _PROVIDERS[manager].get(module, module)


def missing(log: str) -> Missing | None:
    for manager, complaint in _COMPLAINTS.items():
        if modules := re.findall(complaint, log, re.ASCII):
            return Missing(manager, modules[-1], provider(manager, modules[-1]))
    return None
