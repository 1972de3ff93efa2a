"""Recognizes secrets in a crontab, so that they stay out of the definitions of Tasks."""

import re
import shlex

from ql3.importers.crontab.lines import Assignment

_PUBLIC_NAME = re.compile(
    r"PATH|SHELL|HOME|LANG|LANGUAGE|LC_\w+|TZ|TERM|DISPLAY|TMPDIR|XDG_\w+|PYTHONPATH"
)
_SECRET_NAME = r"(?=\w*(?:PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|COOKIE))\w++"
_LEADING_SECRET = re.compile(
    rf"""
    (?P<name> {_SECRET_NAME} ) =   # PGPASSWORD=
    (?P<value>                     # A value that the shell would not expand:
        '[^']*'                    # 'a b'
        | "[^"$`\\]*"              # "a b"
        | [\w@%+=:,./!-]+          # ab
    )
    \s+ (?=[\w/.])                 # A command follows.
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Each shape ends with the secret's first character. A $ or ` there means that the value comes
# from elsewhere, and a / that it is a path.
_INNER_SECRET = re.compile(
    rf"""
    # --db-password=s3, TOKEN=s3, ?key=s3
    (?<![\w-]) (?:[\w-]*-)? {_SECRET_NAME} = ['"]? [^\s$/'"`]

    # https://me:s3@example.org, curl -u me:s3; but not a port, or the ids in 1000:1000
    | (?: :// | \s(?:-u|--user)[ =]*['"]? ) [\w.%+@-]+ : (?!\d+\b) [^\s/@$]

    # --token s3, Bearer s3, Authorization: Basic s3, X-Api-Key: s3
    | (?: (?<![\w-]) --[\w-]*(?:password|token|secret|api-key)
        | \bBearer
        | Authorization:[ ]*\w+
        | -(?:Key|Token):
      ) [ ]+ ['"]? [^\s$/'"`-]

    # mysqldump -ps3; but -P gives the port
    | (?:mysql|mariadb) [^|;&]{{0,200}} [ ] (?-i:-p) ['"]? [^\s$'"`]

    # sshpass -p s3
    | sshpass[ ]-p [ ]* ['"]? [^\s$'"`]
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_public(name: str) -> bool:
    """Return whether an environment variable is one that never holds a secret."""
    return bool(_PUBLIC_NAME.fullmatch(name))


def split_leading(command: str) -> tuple[list[Assignment], str]:
    """Return the secrets that are assigned in front of a command, and the command without them."""
    assignments = []
    while match := _LEADING_SECRET.match(command):
        (unquoted,) = shlex.split(match["value"])
        assignments.append(Assignment(name=match["name"], value=unquoted.replace("\\%", "%")))
        command = command[match.end() :]
    return assignments, command


def seems_to_hold_secret(text: str) -> bool:
    """Return whether a command or a comment looks as if a secret were written in it."""
    return bool(_INNER_SECRET.search(text))
