"""Reads the files and folders for `ql3 apply` into one Manifest, or into a list of every error."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import cast

from msgspec.structs import replace

from ql3.importers import documents, json_documents, manifest_reports, yaml_documents
from ql3.importers.document_lines import Outline
from ql3.importers.manifest_drafts import Draft
from ql3.importers.manifest_files import File, Files
from ql3.importers.manifest_reports import InvalidManifest, Listing, Located
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Conflict, Forbidden, Invalid, NotFound, Ql3Error, TooLarge
from ql3.model.messages import Message
from ql3.model.packed import PackedDict
from ql3.model.problems import Place, Problems
from ql3.model.tasks.locks import LockOptions
from ql3.model.tasks.options import TaskOptions
from ql3.operations.tasks import manifest_checks
from ql3.operations.tasks.manifest_checks import Declared
from ql3.operations.tasks.manifests import LeftOut, Manifest
from ql3.store.database import system_clock

_REQUEST_BYTES_FOR_A_TASK = 512
"""The manifest is encoded next, and msgspec crashes if it runs out of memory while it encodes."""


def read(*paths: str) -> Manifest:
    """Return what files and folders declare together, or raise `InvalidManifest`.

    `-` is standard input. Values are checked only once something else has turned out wrong.
    """
    manifest = Reading(paths, system_clock()).manifest()
    return replace(manifest, tasks=dict(manifest.tasks))


class Reading:
    """Some files and folders, read and merged."""

    def __init__(self, paths: tuple[str, ...], now_ms: int) -> None:
        try:
            self._found = Files(paths)
        except TooLarge as error:
            whole = Located(file=None, message=str(error.message))
            raise InvalidManifest(errors=Listing(items=[whole]), code=error.code) from None
        if self._found.errors:
            raise InvalidManifest(errors=manifest_reports.of_paths(self._found.errors))
        self.files = self._found.files
        self._now_ms = now_ms
        self._errors = Problems()
        self._unreadable: set[int] = set()

        draft = Draft(self._errors)
        budget = documents.Budget(is_shared=len(self.files) > 1)
        for number, file in enumerate(self.files):
            try:
                draft.add(number, file, self._parse(number, file, budget))
            except Invalid as error:
                self._note_unreadable(number, error)
                draft.is_whole = False
                if isinstance(error, TooLarge):
                    raise InvalidManifest(
                        errors=self._located(self._errors), code=error.code
                    ) from None
        self._name = draft.name()
        self._left_out = draft.left_out
        self.declared = draft.finish()

    def manifest(self) -> Manifest:
        """Return the Manifest, or raise `InvalidManifest` if the files do not give one."""
        if self._errors.total or not _is_converted(self.declared):
            errors, _ = self._check()
            raise InvalidManifest(errors=self._located(errors))
        documents.check_spare_memory(needed=len(self.declared.tasks) * _REQUEST_BYTES_FOR_A_TASK)
        return _manifest(self.declared, self._name, self._found.path(), self._left_out)

    def validate(self) -> tuple[Listing, Listing]:
        """Return the errors and the warnings that can be known without a deployment."""
        errors, warnings = self._check()
        return self._located(errors), self.remarks().followed_by(self._located(warnings))

    def remarks(self) -> Listing:
        """Return the warnings about whole files and folders."""
        return manifest_reports.of_paths(self._found.warnings)

    @contextmanager
    def locating_refusal(self) -> Iterator[None]:
        """Turn a refusal of the Manifest, which names one error, into a located list of all."""
        try:
            yield
        except (Invalid, NotFound, Conflict, Forbidden) as refusal:
            errors, _ = self._check()
            place, message = _place_of(refusal, self.declared)
            if not (place or errors.total):
                raise
            known = [problem.message for problem in errors.kept]
            if not any(message.endswith(other) for other in known):
                errors.add(place, message)
            raise InvalidManifest(errors=self._located(errors), code=refusal.code) from None

    def _check(self) -> tuple[Problems, Problems]:
        errors = copy(self._errors)
        errors.kept = list(errors.kept)
        warnings = Problems()
        manifest_checks.check(self.declared, self._now_ms, errors, warnings)
        return errors, warnings

    def _located(self, problems: Problems) -> Listing:
        return manifest_reports.located(problems, self.files, self._unreadable)

    def _parse(self, number: int, file: File, budget: documents.Budget) -> object:
        """Parse a file. Its text is freed on return, before the Tasks take their own memory."""
        content = file.read()
        is_json = file.is_json(content)
        repeated: set[str] = set()
        parse_text = json_documents.parse_json if is_json else yaml_documents.parse_yaml
        document = None
        if content and not content.isspace():
            document = parse_text(content, budget, repeated, "tasks")
        if repeated:
            for line, key in Outline(content, is_json=is_json, wanted=()).repeats:
                self._errors.add((), documents.repeated_key(key).message, file=number, line=line)
        if document is None and budget.is_shared:
            self._found.warnings.append((file.shown, Message("the file is empty")))
        return document

    def _note_unreadable(self, number: int, error: Invalid) -> None:
        self._unreadable.add(number)
        line = cast("int | None", error.message.parameters.get("line"))
        self._errors.add((), error.message.removeprefix(f"line {line}: "), file=number, line=line)


def _is_converted(declared: Declared) -> bool:
    sections: list[Mapping[str, object]] = [declared.locks, declared.blackouts]
    if not isinstance(declared.tasks, PackedDict):
        sections.append(declared.tasks)
    return not any(isinstance(entry, dict) for section in sections for entry in section.values())


def _manifest(
    declared: Declared, name: str | None, path: str | None, left_out: LeftOut
) -> Manifest:
    """Return the Manifest of entries that are all converted."""
    return Manifest(
        name=name,
        path=path,
        tasks=cast("Mapping[str, TaskOptions]", declared.tasks),
        locks=cast("dict[str, LockOptions]", declared.locks),
        blackouts=cast("dict[str, BlackoutOptions]", declared.blackouts),
        left_out=left_out,
    )


def _place_of(refusal: Ql3Error, declared: Declared) -> tuple[Place, str]:
    """Return the place that a refusal concerns, if it can be told, and its text without that.

    Only the parameters are looked at, since they alone come through the API.
    """
    parameters = refusal.message.parameters
    section, _, name = str(parameters.get("subject", "")).partition(".")
    if section in ("tasks", "locks", "blackouts"):
        message = str(parameters.get("problem", refusal.message))
        key, has_key, _ = message.partition(": ")
        keys = key.split(".", maxsplit=1) if has_key and " " not in key else []
        return (section, name, *keys), message

    task_id = parameters.get("task")
    if task_id in declared.tasks:
        return ("tasks", str(task_id)), refusal.message
    if "author" in parameters and parameters.get("name") in declared.blackouts:
        return ("blackouts", str(parameters["name"])), refusal.message
    for place, mentioned in _mentions(declared):
        if mentioned in (task_id, parameters.get("trigger")):
            return place, refusal.message
    return (), refusal.message


def _mentions(declared: Declared) -> Iterator[tuple[Place, str]]:
    """Yield the ids of Tasks and Triggers that the entries name, each with its place."""
    for name, blackout in declared.blackouts.items():
        for index, task_id in enumerate(cast("BlackoutOptions", blackout).tasks):
            yield ("blackouts", name, "tasks", index), task_id
    for task_id, options in declared.tasks.items():
        for place, upstream in manifest_checks.upstreams(options):
            yield ("tasks", task_id, *place), upstream
        for trigger_id in cast("TaskOptions", options).triggers or ():
            yield ("tasks", task_id, "triggers", trigger_id), trigger_id
