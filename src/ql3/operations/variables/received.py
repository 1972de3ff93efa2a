"""The Variables that Tasks receive, as texts to hide where those Tasks' options are shown."""

from contextlib import suppress
from functools import cached_property

import msgspec

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Ql3Error
from ql3.model.masks import masks_of_values
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.variable_uses import uses_of
from ql3.model.variables import Marks, selects
from ql3.operations.operation import Call
from ql3.store import variables


def selectors_of(task: Task | None) -> set[str]:
    """Return the names and patterns by which a Task asks for Variables."""
    with suppress(Ql3Error):  # A later release wrote it.
        return {use.selector for use in uses_of(task)} if task else set()
    return set()


class Received:
    """Finds what gives a Task's Variables away. Each Variable is decrypted at most once."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._by_name: dict[str, set[str]] = {}
        self._by_selectors: dict[frozenset[str], set[str]] = {frozenset(): set()}

    @cached_property
    def marks(self) -> dict[str, Marks]:
        """The marks of the Project's Variables, by name."""
        return variables.all_marks(self._call.db, self._call.project_id)

    def masks(self, old: Task | None, new: Task | None) -> set[str]:
        """Return the texts to hide for the Variables that either revision receives.

        No other Variable counts, or a dry run would confirm guesses at its value. For the same
        reason none counts for a job, which may not choose what it receives.
        """
        if self._call.rights.credential.kind == "job":
            return set()
        return self._masks_of_all(frozenset(selectors_of(old) | selectors_of(new)))

    def masks_for_proposal(self, stored: Task | None, proposed: Task | None) -> set[str]:
        """Return the texts to hide where `proposed` is the caller's own text.

        A caller who cannot write Tasks cannot give a job a Variable either. Hiding more than what
        is stored would tell them which of their guesses is its value.
        """
        texts = self.masks(stored, proposed)
        if not texts or self._call.rights.credential.assurance >= Assurance.DELEGATED:
            return texts
        if stored is None:
            return set()
        stored_json = msgspec.json.encode(stored)
        return {text for text in texts if msgspec.json.encode(text)[1:-1] in stored_json}

    def _masks_of_all(self, selectors: frozenset[str]) -> set[str]:
        if selectors not in self._by_selectors:
            texts = self._by_selectors[selectors] = set()
            for name, marks in self.marks.items():
                is_received = any(selects(each, name, shared=marks.shared) for each in selectors)
                if is_received and marks.masked:
                    texts |= self._masks_of(name)
        return self._by_selectors[selectors]

    def _masks_of(self, name: str) -> set[str]:
        call = self._call
        if name not in self._by_name:
            self._by_name[name] = set()
            with suppress(Ql3Error):  # A Variable that cannot be read holds up no plan.
                variable = variables.get(call.db, call.keyring, call.project_id, name)
                self._by_name[name] = masks_of_values(entry.value for entry in variable.entries)
        return self._by_name[name]
