"""Judges the paths under /ql that a 2.x installation's Variables and commands name."""

import re
from collections.abc import Collection

from ql3.deployment.folder import CONFIG
from ql3.model.adoption import SourceRow, VariableRow
from ql3.model.messages import Message
from ql3.model.old_folders import OLD_FOLDER, OLD_PATH

_CONFIG_FILE = re.compile(
    r"(?<![\w./-])/ql(?:/data)?/config/+(?P<path>[\w./-]*\w)(?![\w./-]*[$*?{])"
)
_STEPS_SHOWN = 4
"""Of a Variable's path, the report shows only 2.x's own folders, as in `/ql/data/log`."""


def review_variable(row: VariableRow, files: Collection[str]) -> None:
    """Note what becomes of the paths in a Variable. A job gets them translated as it starts."""
    text = "\n".join(entry.value for entry in row.entries if entry.enabled)
    for path in OLD_PATH.findall(text):
        if OLD_FOLDER.match(path):
            reason = Message("a job gets its paths under /ql as those of ql3's scripts folder")
            row.judge("translated", reason)
        else:
            folder = "/".join(path.split("/")[:_STEPS_SHOWN])
            row.judge("incomplete", Message("it uses {path}, which ql3 does not have", path=folder))
    review_config_files(row, text, files)


def review_config_files(row: SourceRow, text: str, files: Collection[str]) -> None:
    """Note the files of 2.x's config folder that a text names, and that do not come along."""
    for match in _CONFIG_FILE.finditer(text):
        path = f"{CONFIG}/{match['path']}"
        if path not in files and not any(name.startswith(f"{path}/") for name in files):
            reason = Message("it uses {path}, which this backup does not bring", path=match[0])
            row.judge("incomplete", reason)
