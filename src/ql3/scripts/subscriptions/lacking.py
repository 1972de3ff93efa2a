"""Finds the pulled files whose text names something of QingLong 2.x's that ql3 lacks."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ql3.model.messages import Message
from ql3.model.tasks.command_text import SCRIPT_ENDINGS
from ql3.scripts.subscriptions.checkouts import Checkout
from ql3.scripts.subscriptions.listing import first_of

_MAX_NAMED = 10
_PROGRAM_ENDINGS = (".cs", ".go", ".java", ".kt", ".php", ".pl", ".pm", ".rb", ".rs")
"""Source files that `task` does not run, and that a script may build or start."""
_ENDINGS = (*SCRIPT_ENDINGS, ".cjs", *_PROGRAM_ENDINGS)
_USE_OF_CHECKOUT = rb"dir_repo|data/repo\b"
_COMMENT = re.compile(rb"\s*(#|//|\* )")


class _Lack(NamedTuple):
    pattern: bytes
    """It starts with plain text where it can, which makes the search far faster."""
    sentence: Message
    """`listed` is the place for the files."""


def _everywhere() -> list[_Lack]:
    """Return what every deployment lacks. Its hints are aimed at the current Project."""
    return [
        _Lack(
            pattern=rb"config\}?/(auth|token)\.json|keyv\.sqlite|db\}?/(database\.sqlite|env\.db)"
            rb"|file_auth_(user|token)",
            sentence=Message(
                "- The panel's login files and database: {listed}. Use QLAPI, or the Open API "
                "with an app from `ql3 app add`."
            ),
        ),
        _Lack(
            pattern=rb":(?:(?<=127\.0\.0\.1:)|(?<=localhost:)|(?<=0\.0\.0\.0:))(5600\b|5700/api\b)",
            sentence=Message(
                "- The panel's private API and its port 5600: {listed}. Use QLAPI, or the Open "
                "API with an app from `ql3 app add`. That is under /open at the panel's address."
            ),
        ),
        _Lack(
            pattern=rb"config\}?/(env\.sh|crontab\.list)",
            sentence=Message(
                "- The files env.sh and crontab.list, which 2.x generates: {listed}. Variables "
                "are in the environment, and QLAPI.getCrons lists the Tasks."
            ),
        ),
        _Lack(
            pattern=rb"shell\}?/(share|api|update|task|otask|notify|check|bot)\.(sh|js)",
            sentence=Message(
                "- QingLong's own programs: {listed}. There are only `task`, `ql repo`, `ql raw`, "
                "notify.py and sendNotify.js."
            ),
        ),
        _Lack(
            pattern=rb"(?m)(>[ \t]*|\b(cp|mv|tee|sed -i)\b[^\n;&|]{0,200}? )\"?"
            rb"(/ql(/data)?/config|\$\{?dir_config\}?)(/[\w.-]*)?\"?[ \t]*(\d?>|[;&|\r]|$)",
            sentence=Message(
                "- Changing files in the configuration's folder, which jobs only read: {listed}. "
                "Make the change yourself, in ql-config among the scripts."
            ),
        ),
        _Lack(
            pattern=rb"apk (--?[\w-]+ )*add\b|apt(-get)? (--?[\w-]+ )*install\b",
            sentence=Message(
                "- Installing system packages, which a sandboxed job cannot do: {listed}. Install "
                "those on the machine or in the image, and others with `ql3 deps add`."
            ),
        ),
        _Lack(
            pattern=rb"/root/(?<![\w.}/]/root/)",
            sentence=Message(
                "- Paths in /root, which a sandboxed job cannot reach: {listed}. Use $HOME, or "
                "grant the path with `ql3 task edit ID --write PATH --repin`."
            ),
        ),
    ]


_IN_THE_IMAGE = _Lack(
    pattern=rb"/ql/(?<![\w.}/]/ql/)(data/(log|raw|deps)|scripts|config|repo|log)\b",
    sentence=Message(
        "- Paths under /ql other than /ql/data/scripts, config and repo: {listed}. Use "
        "$dir_scripts, $dir_config, $dir_repo or $dir_log."
    ),
)
_ELSEWHERE = _Lack(
    pattern=rb"/ql/(?<![\w.}/]/ql/)(data|scripts|config|repo|log)\b",
    sentence=Message(
        "- Paths under /ql: {listed}. Use $QL_DIR/data, $dir_scripts, $dir_config, $dir_repo or "
        "$dir_log."
    ),
)
_AT_THE_TOP = _Lack(
    pattern=rb"/ql/data/scripts/[\w-]+\.\w+",
    sentence=Message(
        "- Files at the top of /ql/data/scripts, which a subscription's scripts cannot reach: "
        "{listed}. Keep them beside the script."
    ),
)


def sentences(root: str, files: dict[str, str], checkout: Checkout | None) -> Iterator[str]:
    """Yield the lines for a pull's log.

    `files` gives each pulled file's place by its path. The checkout's programs count too, if one of
    those files looks for it.
    """
    has_ql_paths = os.path.realpath("/ql/data/scripts") == os.path.realpath(root)
    lacks = [*_everywhere(), *([_IN_THE_IMAGE, _AT_THE_TOP] if has_ql_paths else [_ELSEWHERE])]
    users: dict[_Lack, list[str]] = {lack: [] for lack in lacks}
    for path, content in _sources(files, checkout):
        for lack in lacks:
            if line := _first_use(content, lack.pattern):
                users[lack].append(f"{path}:{line}")
    if any(users.values()):
        yield Message(
            "Some files name what ql3 lacks. That matters only if a script gets to that line."
        )
    for lack, places in users.items():
        if places:
            yield Message(lack.sentence.template, listed=first_of(places, _MAX_NAMED))


def _sources(files: dict[str, str], checkout: Checkout | None) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of each file that may run."""
    uses_checkout = False
    for path in sorted(files):
        if path.endswith(_ENDINGS):
            with open(files[path], "rb") as file:
                content = file.read()
            uses_checkout = uses_checkout or bool(_first_use(content, _USE_OF_CHECKOUT))
            yield path, content
    if checkout and uses_checkout:
        for path, content in checkout.contents(_PROGRAM_ENDINGS):
            if path not in files:
                yield f"$dir_repo/{path}", content


def _first_use(content: bytes, pattern: bytes) -> int | None:
    """Return the number of the first line that matches and is no comment."""
    search = re.compile(pattern).search
    position = 0
    while match := search(content, position):
        line_start = content.rfind(b"\n", 0, match.start()) + 1
        if not _COMMENT.match(content, line_start):
            return content.count(b"\n", 0, line_start) + 1
        position = content.find(b"\n", match.end())
        if position < 0:
            break
    return None
