"""Merges parsed files, one after the other, into what they declare together."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, Protocol, TypeVar

from ql3.importers import documents, manifest_headers, manifest_overrides
from ql3.importers.documents import Pickled, opened
from ql3.importers.manifest_files import File
from ql3.importers.manifest_headers import Header
from ql3.importers.manifest_keys import BLACKOUTS_FORM, NULLS, EntryReader
from ql3.model import zones
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Invalid, TooLarge, error_context
from ql3.model.fields import check_text, convert
from ql3.model.messages import Message
from ql3.model.packed import PackedDict, PackedList
from ql3.model.problems import Place, Problems
from ql3.model.tasks.locks import LockOptions
from ql3.model.tasks.options import TaskOptions
from ql3.operations.tasks.manifest_checks import Declared, Entry
from ql3.operations.tasks.manifests import MAX_SOURCE_BYTES, MAX_TASKS, LeftOut

T = TypeVar("T")

_ENTRIES_BETWEEN_MEMORY_CHECKS = 1000
_SECTION_FORMS = {
    "tasks": Message("tasks must map each Task's id to its options; write `tasks: {}` for none"),
    "locks": Message(
        "at the top of the file, locks maps each lock's name to its slots, as in "
        "`database: 2`; a Task lists the locks that it takes under its own id"
    ),
    "blackouts": BLACKOUTS_FORM,
}


class _ReadsEntry(Protocol):
    def __call__(self, place: Place, entry: object, *, overrides: bool) -> Entry | None: ...


class Draft:
    """What the files so far declare, as plain entries."""

    def __init__(self, errors: Problems) -> None:
        self.left_out = LeftOut()
        self.is_whole = True
        """False once a file or a section of one could not be read."""
        self._errors = errors
        self._headers: list[Header] = []
        self._entries: dict[str, dict[str, Pickled]] = {section: {} for section in _SECTION_FORMS}
        self._first_files: dict[str, dict[str, Header]] = {
            section: {} for section in _SECTION_FORMS
        }
        self._lack_of_tasks: tuple[Place, Message] | None = ((), _file_form())

    def add(self, number: int, file: File, document: object) -> None:
        """Lay a file over the earlier ones. One that is empty changes nothing."""
        reader = EntryReader(self._errors, file=number, folder=file.folder)
        if document is None:
            return
        if not isinstance(document, dict):
            self.is_whole = False
            reader.report((), _file_form())
            return
        top = reader.top_level(document)
        header = Header(number=number, file=file)
        self._headers.append(header)
        self._add_own_keys(header, reader, top)
        if self._lack_of_tasks:
            has_tasks = top.get("tasks", "") != ""
            self._lack_of_tasks = None if has_tasks else (("tasks",), _SECTION_FORMS["tasks"])

        readers: dict[str, _ReadsEntry] = {
            "tasks": reader.options,
            "locks": reader.lock,
            "blackouts": reader.blackout,
        }
        for section, read in readers.items():
            entries = top.get(section, "")
            if isinstance(entries, dict):
                self._add_section(header, section, entries, read)
            elif entries in NULLS and section != "tasks":
                self._entries[section].clear()
            elif entries != "":
                self.is_whole = False
                reader.report((section,), _SECTION_FORMS[section])

    def name(self) -> str | None:
        """Return the name that holds."""
        return manifest_headers.name_of(self._headers, self._errors)

    def finish(self) -> Declared:
        """Give up the entries, each in its zone and converted, unless it cannot be."""
        if self._lack_of_tasks and self.is_whole:
            self._errors.add(*self._lack_of_tasks, file=0)
        zones_by_file = manifest_headers.zones_of(self._headers, self._errors)
        task_ids = list(self._entries["tasks"])
        tasks = self._given_up("tasks", sorted(task_ids), zones_by_file)
        locks = self._given_up("locks", list(self._entries["locks"]), {})
        blackouts = self._given_up("blackouts", list(self._entries["blackouts"]), zones_by_file)
        return Declared(
            tasks=_packed(task_ids, tasks),
            locks=_converted(locks, LockOptions),
            blackouts=_converted(blackouts, BlackoutOptions),
            is_whole=self.is_whole,
        )

    def _given_up(
        self, section: str, names: list[str], zones_by_file: Mapping[Header, str | None]
    ) -> Iterator[tuple[str, Entry]]:
        """Yield and forget the named entries, each with the zone of the file that brought it."""
        known = self._entries[section]
        first_files = self._first_files.pop(section)
        for count, name in enumerate(names, start=1):
            if count % _ENTRIES_BETWEEN_MEMORY_CHECKS == 0:
                documents.check_spare_memory()
            entry = opened(known.pop(name))
            if zone := zones_by_file.get(first_files[name]):
                entry.setdefault("timezone", zone)
            yield name, entry

    def _add_own_keys(self, header: Header, reader: EntryReader, top: Entry) -> None:
        """Read `name`, `timezone` and `leftOut`."""

        def read(key: str, check: Callable[[Any], T], instead: T | None = None) -> T | None:
            if top.get(key) in ("", *NULLS):
                return None
            try:
                return check(top[key])
            except Invalid as error:
                reader.report((key,), error.message)
                return instead

        header.name = read("name", _checked_name)
        header.drops_name = top.get("name", "") in NULLS
        # With a stand-in, a wrong zone is reported once and not for every Task.
        header.timezone = read("timezone", _checked_zone, instead="UTC")
        if left_out := read("leftOut", _checked_left_out):
            self.left_out.tasks.update(left_out.tasks)
            self.left_out.triggers.update(left_out.triggers)

    def _add_section(self, header: Header, section: str, entries: Entry, read: _ReadsEntry) -> None:
        known = self._entries[section]
        if section == "tasks" and len(known) + len(entries) > MAX_TASKS:
            self._check_count(entries)
        for count, (name, stated) in enumerate(entries.items(), start=1):
            if count % _ENTRIES_BETWEEN_MEMORY_CHECKS == 0:
                documents.check_spare_memory()
            entry = opened(stated)
            if isinstance(stated, Pickled):
                entries[name] = None  # Both forms of all entries are never held.
            place = (section, name)
            if name in known:
                self._override(header, section, name, entry, read)
            elif entry in NULLS and header.number > 0:
                if self.is_whole:
                    self._errors.add(place, manifest_overrides.NOTHING_TO_TAKE, file=header.number)
            elif (options := read(place, entry, overrides=False)) is not None:
                known[name] = Pickled(manifest_overrides.merged({}, options))
                self._first_files[section][name] = header
                header.adds = header.adds or section != "locks"

    def _override(
        self, header: Header, section: str, name: str, entry: object, read: _ReadsEntry
    ) -> None:
        """Change an entry that an earlier file states, or take it away."""
        known = self._entries[section]
        first_file = self._first_files[section][name]
        if section != "locks":
            header.overridden.add(first_file)
        if entry in NULLS:
            del known[name]
            return
        # An id whose keys are all commented out must not cost the Task.
        options = {} if entry == "" else read((section, name), entry, overrides=True)
        if not options:
            return
        base = opened(known[name])
        if section != "tasks":
            known[name] = Pickled(manifest_overrides.merged(base, options))
            return
        doubts = manifest_overrides.doubts(base, options)
        is_sibling = first_file.file.layer == header.file.layer
        if is_sibling and base.get("command") and options.get("command"):
            twice = Message(
                "{other} has a Task with this id and a command too; rename one, "
                "or name the files in order to override it",
                other=first_file.file.shown,
            )
            doubts = [((), twice)]
        for keys, doubt in doubts:
            self._errors.add((section, name, *keys), doubt, file=header.number)
        known[name] = Pickled(manifest_overrides.merged_task(base, options))

    def _check_count(self, entries: Entry) -> None:
        known = self._entries["tasks"]
        if not known:
            raise TooLarge("the file holds over {limit:,} Tasks; split it", limit=MAX_TASKS)
        if len(known.keys() | entries.keys()) > MAX_TASKS:
            raise documents.too_large_together()


def _file_form() -> Message:
    return Message("expected `tasks:` with a Task under each id; `ql3 export` shows the form")


def _packed(
    names: list[str], entries: Iterator[tuple[str, Entry]]
) -> Mapping[str, TaskOptions | Entry]:
    """Convert Tasks and pack them, unless one cannot be. The entries come sorted by name."""
    packed = PackedList(TaskOptions)
    for name, entry in entries:
        try:
            packed.append(convert(entry, TaskOptions, strict=False))
        except Invalid:
            plain = _converted(chain([(name, entry)], entries), TaskOptions)
            plain.update(zip(sorted(names), packed, strict=False))
            return {name: plain[name] for name in names}
    return PackedDict(names, packed)


def _converted(entries: Iterator[tuple[str, Entry]], kind: type[T]) -> dict[str, T | Entry]:
    """Convert those of the entries that can be. The checks report the rest."""
    converted: dict[str, T | Entry] = {}
    for name, entry in entries:
        try:
            converted[name] = convert(entry, kind, strict=False)
        except Invalid:
            converted[name] = entry
    return converted


def _checked_name(value: object) -> str:
    with error_context("name"):
        name = convert(value, str)
    check_text("name", name, MAX_SOURCE_BYTES)
    return name


def _checked_zone(value: object) -> str:
    with error_context("timezone"):
        return zones.canonical(convert(value, str))


def _checked_left_out(value: object) -> LeftOut:
    with error_context("leftOut"):
        return convert(value, LeftOut)
