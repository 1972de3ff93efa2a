"""Warns of the Variables, programs and folders that Tasks name, and that do not exist."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Generic, TypeVar

from ql3.model.messages import Message
from ql3.model.tasks.commands import Command, Power, Public, Secret
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.sandboxing import command_of
from ql3.model.variables import SecretRef, is_pattern, is_wildcard, selects
from ql3.operations.operation import Call
from ql3.operations.tasks import privileges
from ql3.store import variables

if TYPE_CHECKING:
    from ql3.runner.local.preflight import Lack, Preflight

_MAX_WARNINGS = 10
"""About Variables, and again about files, so that neither hides the other."""
_TASKS_NAMED = 3
_CHARACTERS_SHOWN = 200
_LEAST_LIKENESS = 0.75
_NAMES_THAT_CHANGE_LOOKUP = ("PATH", "BASH_ENV")

T = TypeVar("T")
_TaskIds = dict[str, None]
"""A set that keeps its order."""


def warnings(call: Call, tasks: Iterable[Task]) -> list[str]:
    """Return the warnings about a few Tasks."""
    survey = Survey(call)
    survey.add(tasks)
    return survey.warnings()


class _Missing(Generic[T]):
    """Things that Tasks lack. Of those that get no warning of their own, only a hash is kept."""

    def __init__(self) -> None:
        self.first: dict[T, _TaskIds] = {}
        self.further: set[int] = set()

    def add(self, thing: T, task_id: str) -> None:
        """Note that a Task lacks something."""
        if thing in self.first or len(self.first) < _MAX_WARNINGS:
            self.first.setdefault(thing, {})[task_id] = None
        else:
            self.further.add(hash(thing))


class Survey:
    """Collects what Tasks lack, to give one warning for each thing, however many Tasks need it."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._selectors: _Missing[str] = _Missing()
        self._files: _Missing[Lack] = _Missing()
        self._selects_any = cache(self._find_selected)
        self._matches_config = cache(self._find_in_config)

    def add(self, tasks: Iterable[Task]) -> None:
        """Check further Tasks."""
        call = self._call
        if not call.rights.credential.is_personal:
            return  # They may know of neither the machine nor all the Variables.
        may_list_variables = call.rights.allows("secret.use")
        for task in tasks:
            command = command_of(task, call.schemas)
            if command is None:
                continue
            if may_list_variables:
                for selector in _selectors(command):
                    if not self._is_supplied(selector, command):
                        self._selectors.add(selector, task.task_id)
            if not call.deployment.clustered:  # There, each node has its own files.
                for lack in self._preflight.lacks(command, self._search_path(command)):
                    self._files.add(lack, task.task_id)

    def warnings(self) -> list[str]:
        """Return a bounded number of warnings, and one that counts the rest."""
        found: list[str] = []
        for selector, task_ids in self._selectors.first.items():
            found.append(_about(task_ids, self._missing_variable(selector)))
        if count := len(self._selectors.further):
            found.append(Message("{count:,} more Variables are missing", count=count))
        for lack, task_ids in self._files.first.items():
            found.append(_about(task_ids, _missing_file(lack)))
        if count := len(self._files.further):
            found.append(Message("{count:,} more programs or folders are missing", count=count))
        return found

    @cached_property
    def _names(self) -> list[str]:
        return sorted(variables.names(self._call.db, self._call.project_id))

    @cached_property
    def _preflight(self) -> "Preflight":
        from ql3.runner.local.preflight import Preflight  # Few commands need the runner.

        call = self._call
        is_owner = privileges.power(call) == Power.OWNER
        return Preflight(call.deployment, call.project_id, unrestricted=is_owner)

    def _is_supplied(self, selector: str, command: Command) -> bool:
        """Return whether a job gets anything for a name or a pattern. A name needs a Variable."""
        if self._selects_any(selector):
            return True
        return command.qinglong and is_pattern(selector) and self._matches_config(selector)

    def _find_in_config(self, pattern: str) -> bool:
        return any(selects(pattern, name, shared=True) for name in self._preflight.config_names)

    def _find_selected(self, selector: str) -> bool:
        """Return whether a name or a pattern selects any Variable."""
        start = re.split(r"[*?]", selector)[0]
        later = (self._names[at] for at in range(bisect_left(self._names, start), len(self._names)))
        candidates = takewhile(lambda name: name.startswith(start), later)
        return any(selects(selector, name, shared=True) for name in candidates)

    def _search_path(self, command: Command) -> str | None:
        """Return a job's PATH, or None if a Variable decides what it finds."""
        search_path = self._call.deployment.settings.job_path
        for name in _NAMES_THAT_CHANGE_LOOKUP:
            is_asked_for = any(selects(each, name, shared=True) for each in command.variables)
            if is_asked_for and self._selects_any(name):
                return None
        for entry in command.environment or ():
            if isinstance(entry, Public) and entry.name == "PATH":
                search_path = entry.value
            elif entry.name in _NAMES_THAT_CHANGE_LOOKUP:
                return None
        return search_path

    def _missing_variable(self, selector: str) -> Message:
        similar = _similar_name(selector, self._names)
        if is_pattern(selector) and similar:
            return Message(
                "no Variable matches {pattern}; the nearest is {similar}",
                pattern=selector,
                similar=similar,
            )
        if is_pattern(selector):
            return Message("no Variable matches {pattern}; see `ql3 var list`", pattern=selector)
        if similar:
            return Message(
                "there is no Variable {name}; did you mean {similar}?",
                name=selector,
                similar=similar,
            )
        return Message(
            "there is no Variable {name}; set it with `ql3 var set {name}`", name=selector
        )


def _selectors(command: Command) -> Iterator[str]:
    """Yield the names and patterns of a Task's Variables, except `*`, which may match none."""
    of_members = command.subscription.variables if command.subscription else ()
    for selector in (*command.variables, *of_members):
        if not is_wildcard(selector):
            yield selector
    for entry in command.environment or ():
        if isinstance(entry, Secret):
            yield SecretRef.parse(entry.secret_ref).name


def _similar_name(selector: str, names: list[str]) -> str | None:
    """Return the name that a selector may be a slip for. `X_*` is compared with names' starts."""
    from difflib import get_close_matches

    stem = selector.upper().strip("*")
    length = len(stem) if selector.endswith("*") else None
    by_spelling = {name.upper()[:length]: name for name in reversed(names)}
    close = get_close_matches(stem, by_spelling, n=1, cutoff=_LEAST_LIKENESS)
    return by_spelling[close[0]] if close else None


def _missing_file(lack: "Lack") -> Message:
    name = lack.name[:_CHARACTERS_SHOWN]
    match lack.kind:
        case "folder":
            return Message("there is no folder {path} yet", path=name)
        case "program":
            return Message("there is no program {path} yet", path=name)
        case "not_on_path":
            return Message(
                "{program} is not on the job's PATH; install it, or give its full path",
                program=name,
            )
        case "not_executable":
            return Message("{path} is not executable; run chmod +x on it", path=name)
        case "outside_sandbox":
            return Message(
                "{path} lies outside the job's sandbox; put it among the scripts, "
                "or have an owner add its folder to the option read",
                path=name,
            )


def _about(task_ids: _TaskIds, problem: Message) -> Message:
    subject = ", ".join(islice(task_ids, _TASKS_NAMED))
    if len(task_ids) > _TASKS_NAMED:
        subject = Message(
            "{tasks} and {count:,} more Tasks", tasks=subject, count=len(task_ids) - _TASKS_NAMED
        )
    return Message("{subject}: {problem}", subject=subject, problem=problem)
