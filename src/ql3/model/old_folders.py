"""The folders of QingLong 2.x that have a counterpart in ql3, as texts name them."""

import re
from collections.abc import Mapping

OLD_PATH = re.compile(r"(?<![\w./-])/ql/[\w./-]*")
OLD_FOLDER = re.compile(r"(?<![\w./-])/ql(?:/data)?/(?P<folder>scripts|config)(?![\w.-])")


def relocated(text: str, environment: Mapping[str, str]) -> str:
    """Return a text with 2.x's folders replaced by those that a job's `dir_*` variables name."""
    if "/ql/" not in text:  # A Variable may be large, and this is far quicker than the pattern.
        return text
    return OLD_FOLDER.sub(lambda match: environment[f"dir_{match['folder']}"], text)
