"""Commands that ql3 offers to be pasted. Each acts on the same thing as whatever printed it.

A hint is written plainly in a literal template, and names neither Project nor deployment:

    raise Conflict("{task} is disabled; see `ql3 why {task}`", task=task_id)

Filling the template in quotes the values for the shell, and adds the options of the current
`Target`, which each way into ql3 sets. Only templates are searched for commands, so a user's text
is never taken for one.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ql3.model.access.roles import DEFAULT_PROJECT

CARRIED_SETTINGS = ("root", "server", "credential_file", "tls_ca", "tls_cert", "tls_key")
"""The settings that a hint repeats if they were given as flags. The token is never among them."""
HEADER = "Ql3-Hints"
"""In it, a client tells a server how its hints must read. An older server ignores it."""

_MAX_HEADER_LENGTH = 8192
_PROGRAM = "ql3 "
_ON_THE_MACHINE = (
    "serve",
    "service",
    "init",
    "backup",
    "restore",
    "cluster init",
    "cluster recover",
)
"""These commands work on a deployment's folder as a whole, so they take only `--root`."""
_ABOVE_PROJECTS = ("project", "verify", "pepper", "cluster drain", "cluster forget")
"""These commands mean the same in every Project. Any other is told which one."""
_LEADING_OPTIONS = re.compile(r"""^ql3 (--[a-z-]+ ([^ '"]|'[^']*'|"'")+ )+""")
_OPTION = re.compile(r"""--([a-z-]+) ((?:[^ '"\\]|'[^']*'|"'")+) """)
_OPTIONS_IN_SENTENCE = re.compile(f"`{_PROGRAM}(?:{_OPTION.pattern})+")
_PLACE = re.compile(r"\{(\w+)\}")


class Target(NamedTuple):
    """What hints are to act on."""

    project_id: str = DEFAULT_PROJECT
    names_default: bool = False
    """Whether to name even the default Project, because the reader's shell may choose another."""
    settings: Mapping[str, str] = {}
    """Those of the `CARRIED_SETTINGS` that were given as flags."""

    @property
    def names_project(self) -> bool:
        """Tell whether hints name their Project."""
        return self.names_default or self.project_id != DEFAULT_PROJECT


_current: ContextVar[Target | None] = ContextVar("target", default=None)


def current() -> Target | None:
    """Return the Target in force. The daemon has none."""
    return _current.get()


@contextmanager
def aimed_at(target: Target | None) -> Iterator[None]:
    """Make the hints of a `with` block act on this Target."""
    token = _current.set(target)
    try:
        yield
    finally:
        _current.reset(token)


def of_project(project_id: str) -> Target:
    """Return the current Target with another Project. Without one, the reader is unknown."""
    target = current() or Target(names_default=True)
    return target._replace(project_id=project_id)


def to_header(target: Target) -> str:
    """Return the value of the `HEADER`. The Project is in the request itself."""
    from urllib.parse import urlencode  # Most commands speak to no server.

    fields = {"names_default": str(int(target.names_default)), **target.settings}
    return urlencode(fields, errors="replace")


def from_header(text: str | None) -> Target | None:
    """Return the Target that a client has sent, if any."""
    from urllib.parse import parse_qsl

    if not text or len(text) > _MAX_HEADER_LENGTH:
        return None
    fields = dict(parse_qsl(text))
    return Target(
        names_default=fields.get("names_default") == "1",
        settings={name: fields[name] for name in CARRIED_SETTINGS if name in fields},
    )


def command(template: str, /, **values: object) -> str:
    """Return a whole command. A list among the values gives several words, such as options."""
    return _command(template, values)


def sentence(template: str, /, **values: object) -> str:
    """Return a sentence with commands between backticks, for a line that is never translated."""
    return fill(template, values)


def fill(
    template: str, values: Mapping[str, object], prose: Mapping[str, object] | None = None
) -> str:
    """Fill in a sentence's template. `prose` replaces the values outside backticks."""
    parts = []
    for position, part in enumerate(template.split("`")):
        is_quoted = position % 2 == 1
        if is_quoted and part.startswith(_PROGRAM):
            parts.append(_command(part, values))
        elif values:
            parts.append(part.format_map(values if is_quoted or prose is None else prose))
        else:
            parts.append(part)
    return "`".join(parts)


def aimed(finished: str) -> str:
    """Return a finished command with the Target's options, unless it has such options already.

    A server of release 0.1.0 sends its remedies without them.
    """
    if not finished.startswith(_PROGRAM) or _LEADING_OPTIONS.match(finished):
        return finished
    rest = finished.removeprefix(_PROGRAM)
    return " ".join(["ql3", *_options(rest, current()), rest])


def without_target(sentence: str) -> tuple[str, Target | None]:
    """Return a finished sentence as it reads with no Target, and the Target that it had."""
    match = _OPTIONS_IN_SENTENCE.search(sentence)
    if not match:
        return sentence, None
    settings = {
        flag.replace("-", "_"): "".join(shlex.split(value))
        for flag, value in _OPTION.findall(match[0])
    }
    project_id = settings.pop("project", None)
    target = Target(project_id or DEFAULT_PROJECT, bool(project_id), settings)
    return _OPTIONS_IN_SENTENCE.sub(f"`{_PROGRAM}", sentence), target


def is_one_of(finished: str | None, names: tuple[str, ...]) -> bool:
    """Tell whether a hint calls one of some commands, such as "run retry", whatever its Target."""
    arguments = _LEADING_OPTIONS.sub(_PROGRAM, finished or "").removeprefix(_PROGRAM)
    return _begins(arguments, names)


def _begins(arguments: str, names: tuple[str, ...]) -> bool:
    return any(f"{arguments} ".startswith(f"{name} ") for name in names)


def _command(template: str, values: Mapping[str, object]) -> str:
    """Fill in a command's template. The value `project` says which Project it is about."""
    if not template.startswith(_PROGRAM):  # Another program's, such as `chmod`.
        return _filled_line(template, values)
    target = of_project(str(values["project"])) if "project" in values else current()
    own, separator, following = template.removeprefix(_PROGRAM).partition(" && ")
    line = " ".join(["ql3", *_options(own, target), *_arguments(own, values)])
    return line + separator + _filled_line(following, values)


def _filled_line(template: str, values: Mapping[str, object]) -> str:
    return " ".join(_filled(word, values) for word in template.split())


def _filled(word: str, values: Mapping[str, object]) -> str:
    """Return a word of a template with its value in place, quoted for the shell."""
    quoted = {name: _quoted(values[name]) for name in _PLACE.findall(word) if name in values}
    return word.format_map(quoted) if values else word


def _quoted(value: object) -> str:
    return shlex.join(map(str, value)) if isinstance(value, list) else shlex.quote(str(value))


def _arguments(template: str, values: Mapping[str, object]) -> list[str]:
    """Return a command's words. An id that would be taken for an option goes last, after `--`."""
    words: list[str] = []
    last: list[str] = []
    has_options = False
    for word in template.split(" "):
        place = _PLACE.fullmatch(word)
        value = values.get(place[1]) if place else None
        has_options = has_options or word.startswith("-") or isinstance(value, list)
        is_id = value is not None and not has_options
        if is_id and (last or str(value).startswith("-")):
            last.append(_filled(word, values))
        elif text := _filled(word, values):
            words.append(text)
    return [*words, "--", *last] if last else words


def _options(arguments: str, target: Target | None) -> list[str]:
    """Return the words that aim a command. An option that it states itself is left to it."""
    if target is None:
        return []
    settings = dict(target.settings)
    if _begins(arguments, _ON_THE_MACHINE):
        # The folder of a client of `--server` is not the server's.
        is_local = "root" in settings and "server" not in settings
        settings = {"root": settings["root"]} if is_local else {}
    elif target.names_project and not _begins(arguments, _ABOVE_PROJECTS):
        settings["project"] = target.project_id
    words = []
    stated = arguments.split(" ")
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        if flag not in stated:
            words += [flag, shlex.quote(value)]
    return words
