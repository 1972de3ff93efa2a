"""Tells a plain setting, which logs may show, from what may be a secret.

Both become encrypted Variables, so a wrong guess puts nothing in a Task's definition. A value is
plain only on evidence.
"""

import re

from ql3.importers.crontab.lines import Assignment
from ql3.model import secret_text
from ql3.model.adoption import VariableRow
from ql3.model.masks import masks_of_values
from ql3.model.messages import Message
from ql3.model.variables import VariableEntry

_SETTING_NAME = re.compile(
    r"""
    (?: \w*_ | PG )?
    (?: ENV(IRONMENT)? | STAGE | MODE | PROFILE | LEVEL | FORMAT | ENCODING | LOCALE | TIMEZONE
      | NAME | DB(NAME)? | DATABASE | SCHEMA | TABLE | QUEUE | BUCKET | PROJECT | APP | SERVICE
      | HOST(NAME)? | SERVER | DOMAIN | PORT | REGION | ZONE | USER(NAME)? | GROUP
      | DIR | FOLDER | PATH | HOME | ROOT | FILE | LOG | CONFIG | MODULE | BRANCH | VERSION
      | DAYS | HOURS | MINUTES | SECONDS | TIMEOUT | LIMIT | SIZE | COUNT | EDITOR | PAGER
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_DOUBTFUL_NAME = re.compile(
    r"SALT|SEED|PRIVATE|LICEN[CS]E|TOPIC|HOOK|CRYPT|(?<![a-z])(PIN|OTP|DSN|PING)(?![a-z])",
    re.IGNORECASE,
)
"""Further signs of a secret than those that `secret_text` knows."""
_PLAIN_UNDER_ANY_NAME = re.compile(
    r"""
      (?i: true | false | yes | no | on | off | none | production | staging | development )
    | \d{0,3}
    | (?: ~ | \.{1,2} )? / (?:backups?|s?bin|data|etc|home|media|mnt|opt|root|run|srv|tmp|usr|var)
      (?: / [\w./:-]* )?
    | https?:// [a-z0-9.-]+ (?: :\d+ )? (?: /api )? (?: /v\d )? /?
    """,
    re.VERBOSE,
)
_PLAIN_SHAPE = re.compile(r"[\w.,/~-]*(:\d{1,5})?")
_ORDINARY_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,8})\d{0,2}|\d{1,5}[A-Za-z]{0,2}")
"""One that a person would choose for a name: `orders`, `Backups`, `db01`, `5432`, `512M`."""
_LONGEST_PLAIN_VALUE = 200


def is_plain(assignment: Assignment) -> bool:
    """Return whether both a name and its value look like those of a mere setting."""
    name, value = assignment
    if len(value) > _LONGEST_PLAIN_VALUE or _DOUBTFUL_NAME.search(name):
        return False
    if not all(map(_ORDINARY_WORD.fullmatch, re.findall(r"[^\W_]+", value))):
        return False
    is_setting = _SETTING_NAME.fullmatch(name) and _PLAIN_SHAPE.fullmatch(value)
    if not (is_setting or _PLAIN_UNDER_ANY_NAME.fullmatch(value)):
        return False
    return not secret_text.hide(value, name=name).secrets


def variable_row(row_id: str, assignment: Assignment, variable: str) -> VariableRow:
    """Return the row of the Variable that holds an assignment, and say what logs show of it."""
    name, value = assignment
    masked = not is_plain(assignment)
    if not masked:
        reason = Message("{name} looks like a plain setting, so logs show its value", name=name)
    elif masks_of_values([value[:_LONGEST_PLAIN_VALUE]]):
        reason = Message(
            "{name} may be a secret, so logs mask its value; "
            "if it is none: `ql3 var mark {variable} --no-mask`",
            name=name,
            variable=variable,
        )
    else:
        reason = Message("{name} may be a secret, but is too short for logs to mask", name=name)
    return VariableRow(
        row=row_id,
        verdict="translated",
        reasons=[reason],
        name=variable,
        entries=[VariableEntry(0, value)],
        masked=masked,
    )
