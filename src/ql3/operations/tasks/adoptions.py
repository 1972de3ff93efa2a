"""Adopting a source: report on it, publish it switched off, and switch it on. Doing it again changes nothing."""

from collections import Counter
from hashlib import sha256
from typing import Literal, Self

import msgspec
from msgspec.structs import asdict, replace

from ql3.model.access.credentials import Assurance
from ql3.model.adoption import AppRow, Source, SourceRow, TaskRow, VariableRow
from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.model.fields import PAGE, pages
from ql3.model.schedules.timing import TriggerOptions, phrase
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.model.tasks.planner import Pin, is_numbered, unused_ids
from ql3.model.variables import VariableEntry
from ql3.operations.access import apps
from ql3.operations.health import channels
from ql3.operations.operation import Call, Operation, Request, WriteRequest, WriteResult, operation
from ql3.operations.runs import runs
from ql3.operations.tasks import changes
from ql3.operations.variables import variables
from ql3.store import adoption_records, definitions, notices
from ql3.store import variables as stored_variables
from ql3.store.adoption_records import AdoptionRecord

RowResult = Literal["new", "adopted", "left_out"]


class Choices(msgspec.Struct, kw_only=True, rename="camel"):
    accept: list[str] = []
    """Rows that need a decision, and are to be adopted as the report describes."""
    active: bool | None = None
    """Switch the adopted Triggers on or off."""


class Survey(Request, kw_only=True):
    source: Source
    choices: Choices = msgspec.field(default_factory=Choices)


class Adopt(WriteRequest, kw_only=True):
    source: Source
    choices: Choices = msgspec.field(default_factory=Choices)
    publish: bool = True
    """False only switches what was adopted before."""


class ReportLine(SourceRow, kw_only=True):
    kind: Literal["task", "variable", "app"]
    id: str
    fate: RowResult
    schedule: str = ""


class Report(WriteResult, kw_only=True):
    lines: list[ReportLine] = []
    """A replay lists none."""
    counts: dict[str, int] = {}
    switched: int = 0
    first_time: bool = False
    notes: list[str] = []

    def for_replay(self) -> Self:
        return replace(self, lines=[])


class Adoption:
    """All that adopting would write, worked out on a snapshot."""

    def __init__(self, call: Call, source: Source, choices: Choices, publish: bool) -> None:
        self._call, self._source, self._active, self._publish = (
            call,
            source,
            choices.active,
            publish,
        )
        self._accepted = set(choices.accept)
        self._planner, self._ledger = (
            changes.planner(call),
            adoption_records.read(call.db, call.project_id),
        )
        self._entries: list[AdoptionRecord] = []
        self._variables: list[VariableRow] = []
        self._apps: list[AppRow] = []
        self._started: list[str] = []
        self._doubtful: set[str] = set()
        self._report = Report(
            first_time=f"source {source.name}" not in self._ledger, notes=list(source.notes)
        )
        if unknown := self._accepted - {
            row.row for rows in (source.tasks, source.variables, source.apps) for row in rows
        }:
            raise Invalid(
                f"--accept: the source has no row {min(unknown)}; the report's first column has them"
            )
        lines = [self._variable(row) for row in source.variables] + [
            self._app(row) for row in source.apps
        ]
        for rows in pages(source.tasks, PAGE):
            stored = definitions.tasks(call.db, {call.key(row.task_id) for row in rows})
            triggers = definitions.triggers_of(call.db, stored)
            self._report.lines += [
                self._task(row, stored.get(key := call.key(row.task_id)), triggers[key])
                for row in rows
            ]
            call.progress(len(rows))
        self._report.lines += lines
        self._report.counts = Counter(
            word for line in self._report.lines for word in (line.verdict, line.fate)
        )
        self._report.notes += self._notes()

    def report(self) -> Report:
        return replace(self._report, status="unchanged")

    def _fate(self, row: SourceRow) -> RowResult:
        refused = row.verdict == "broken" or (
            row.verdict == "decision" and row.row not in self._accepted
        )
        return "left_out" if refused else "new"

    def _variable(self, row: VariableRow) -> ReportLine:
        call, adopted = self._call, f"variable {row.name}" in self._ledger
        try:
            variables.check(row.name, row.entries)
            old = stored_variables.find(call.db, call.keyring, call.project_id, row.name)
            # Comparing values tells of them, so it is only for those who may read them.
            same = (
                old
                and call.rights.allows("secret.manage")
                and [*map(_value, old.entries)] == [*map(_value, row.entries)]
            )
            if old and not same:
                if adopted and call.rights.allows("secret.manage"):
                    row.reasons.append("the stored value differs from the source's, and is kept")
                elif not adopted:
                    row.judge(
                        "decision", "a Variable of this name exists; accepting replaces its entries"
                    )
                if adopted or self._fate(row) != "new":
                    self._doubtful.add(row.name)
        except Invalid as error:
            row.judge("broken", str(error))
            self._doubtful.add(row.name)
        fate = "adopted" if adopted else self._fate(row)
        if fate == "new" and self._publish:
            self._variables.append(row)
            self._note(f"variable {row.name}")
        return ReportLine(
            row=row.row,
            verdict=row.verdict,
            reasons=row.reasons,
            kind="variable",
            id=row.name,
            fate=fate,
        )

    def _app(self, row: AppRow) -> ReportLine:
        fate: RowResult = "adopted"
        if (item := f"app {row.app.client_id}") not in self._ledger:
            try:
                apps.check(self._call, row.app)
            except (Invalid, Conflict, Forbidden) as error:
                row.judge("broken", str(error))
            if (fate := self._fate(row)) == "new" and self._publish:
                self._apps.append(row)
                self._note(item)
        return ReportLine(
            row=row.row,
            verdict=row.verdict,
            reasons=row.reasons,
            kind="app",
            id=row.app.name,
            fate=fate,
        )

    def _task(
        self, row: TaskRow, current: CurrentTask | None, triggers: list[CurrentTrigger]
    ) -> ReportLine:
        digest = sha256(msgspec.json.encode((row.options, row.timings))).hexdigest()
        fate: RowResult = "adopted"
        if (earlier := self._ledger.get(f"task {row.task_id}")) and current:
            if earlier.digest != digest:
                row.reasons.append(
                    "it has changed in the source since it was adopted; that change is not taken over"
                )
            if self._active not in (None, earlier.active) and not current.head.archived:
                self._switch(current, triggers, earlier)
        else:
            fate = self._create(row, digest, exists=current is not None)
        schedule = (
            "; ".join(phrase(spec) for timing in row.timings for spec in timing.specs())
            if row.verdict != "broken"
            else ""
        )
        return ReportLine(
            row=row.row,
            verdict=row.verdict,
            reasons=row.reasons,
            kind="task",
            id=row.task_id,
            fate=fate,
            schedule=schedule,
        )

    def _create(self, row: TaskRow, digest: str, *, exists: bool) -> RowResult:
        if exists:
            row.judge(
                "broken",
                "a Task with this id exists, and was not adopted; adopt into another Project",
            )
        if row.options is None or row.verdict == "broken":
            return "left_out"
        for name in self._doubtful.intersection((row.options.secrets or {}).values()):
            row.judge(
                "decision", f"its Variable {name} would not have the value that the source gives it"
            )
        on = bool(self._active)
        named = zip(unused_ids(row.task_id, ()), row.timings, strict=False)
        options = replace(
            row.options,
            triggers={own_id: TriggerOptions(**asdict(each), enabled=on) for own_id, each in named},
        )
        # A Plan of its own, so that a row which fails halfway leaves nothing behind.
        trial = changes.planner(self._call)
        try:
            trial.declare(row.task_id, options, None, (), row.source)
        except Invalid as error:
            row.judge("broken", str(error))
        for warning in trial.plan.warnings:
            row.reasons.append(warning.rpartition(": ")[2])
        if (fate := self._fate(row)) == "new" and self._publish:
            self._planner.plan.include(trial.plan)
            self._started += [row.task_id] * row.starts
            self._report.switched += on
            self._note(f"task {row.task_id}", digest, on)
        return fate

    def _switch(
        self, current: CurrentTask, triggers: list[CurrentTrigger], earlier: AdoptionRecord
    ) -> None:
        for each in filter(is_numbered, triggers):
            if each.head.state != "removed" and (stored := each.stored.intact()):
                self._planner.trigger(
                    each, stored.trigger_id, Pin.of(current), stored.spec, on=bool(self._active)
                )
        self._report.switched += 1
        self._note(earlier.item, earlier.digest, bool(self._active))

    def _note(self, item: str, digest: str = "", active: bool = False) -> None:
        self._entries.append(
            AdoptionRecord(self._call.project_id, item, self._source.name, digest, active)
        )

    def _notes(self) -> list[str]:
        call, source, notes = self._call, self._source, []
        present = {f"task {row.task_id}" for row in source.tasks}
        gone = [
            item[5:]
            for item, each in self._ledger.items()
            if each.source == source.name and item.startswith("task ") and item not in present
        ]
        if gone:
            notes.append(
                f"Adopted earlier, no longer in the source, and left as they are: {', '.join(gone[:10])}."
            )
        prints = any(row.options and row.options.notify == "output" for row in source.tasks)
        if prints and not notices.channels(call.db, call.project_id):
            notes.append(
                "MAILTO needs a channel, such as: ql3 notify add 'mailtos://USER:PASSWORD@example.org?to=ADDRESS'"
            )
        return notes

    def commit(self, call: Call) -> Report:
        report = self._report
        call.db.lock(f"adoptions {call.project_id}")
        if adoption_records.size(call.db, call.project_id) != len(self._ledger):
            raise Conflict("another adoption ran meanwhile; run this one again")
        if report.first_time and self._publish and (self._entries or not report.lines):
            self._note(f"source {self._source.name}")
            if self._source.channel_url:
                call.rights.require("secret.manage")
                channels.add.function(call, channels.AddChannel(url=self._source.channel_url))
        if not self._entries:
            return self.report()
        changes.commit(call, self._planner.plan)
        variables.adopt(call, {row.name: row.entries for row in self._variables})
        for row in self._apps:
            apps.register(call, row.app, [])
        for task_id in self._started:
            call.nested(runs.start, task_id=task_id)
        adoption_records.save(call.db, self._entries)
        call.event.operation, call.event.target = "adoption.apply", self._source.name[:1024]
        return replace(report, status="created" if self._planner.plan.tasks else "updated")


def _value(entry: VariableEntry) -> tuple[str, bool]:
    return entry.value, entry.enabled


@operation("adoption.survey", "task.create")
def survey(call: Call, request: Survey) -> Report:
    """A verdict on each row of a source. It writes nothing."""
    return Adoption(call, request.source, request.choices, publish=False).report()


def _prepare(call: Call, request: Adopt) -> Adoption:
    """Publish a source's Tasks, Triggers, Variables, apps and channel in one transaction, or switch its Triggers."""
    return Adoption(call, request.source, request.choices, request.publish)


def _commit(call: Call, adoption: Adoption) -> Report:
    return adoption.commit(call)


apply = Operation("adoption.apply", "task.create", Assurance.DELEGATED, _commit, _prepare)
