"""ql3's own lines in a job's log, in the reader's language. The stored log stays English."""

import re

from ql3.words.language import Language

_SIGN = r"(?:ql3?|task|notify|pnpm): |\[ql3: "
_SIGNED_LINE = rf"^(?P<sign>{_SIGN})(?P<text>\S+ \S+ .+?)(?P<end>\]?)$"
"""It has three words or more, so that a script's own "notify: Failed" stays."""
_SENTENCE = r"^.+\.$"


def translate(say: Language, log: str, *, is_own_job: bool) -> str:
    """Translate the lines that ql3 has signed with a prefix.

    In a pull or an install, which `is_own_job` stands for, ql3 also prints plain sentences.
    """

    def translated(line: re.Match[str]) -> str:
        if not line["sign"]:
            return say.message(line[0])
        return line["sign"] + say.message(line["text"]) + line["end"]

    pattern = f"{_SIGNED_LINE}|{_SENTENCE}" if is_own_job else _SIGNED_LINE
    return re.sub(pattern, translated, log, flags=re.MULTILINE)
