"""Works out what becomes of a source's Tasks."""

from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from itertools import islice

import msgspec
from msgspec.structs import replace

from ql3.model.adoption import SourceRow, TaskRow
from ql3.model.errors import Damaged, Invalid, Unsupported
from ql3.model.fields import PAGE, pages
from ql3.model.messages import Message
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_removed
from ql3.model.tasks.plans import Pin, Plan
from ql3.model.three_way import Parts, next_base
from ql3.operations.operation import Call
from ql3.operations.tasks import (
    adopted_mail,
    adopted_needs,
    adopted_nodes,
    changes,
    earlier_adoptions,
    row_plans,
    task_merges,
    tasks,
)
from ql3.operations.tasks.adopted_files import AdoptedFiles
from ql3.operations.tasks.adoption_ledger import Ledger
from ql3.operations.tasks.adoption_reports import (
    ReportLine,
    RowResult,
    Terms,
    gone_line,
    report_line,
)
from ql3.operations.tasks.large_plans import LargePlan
from ql3.operations.tasks.task_merges import TaskMerge, Version
from ql3.store import definitions, members
from ql3.store.adoption_records import TASK_ITEM, AdoptionRecord


class AdoptedTasks:
    """The Tasks of one adoption."""

    def __init__(
        self,
        call: Call,
        ledger: Ledger,
        terms: Terms,
        files: AdoptedFiles,
        doubtful_variables: set[str],
    ) -> None:
        self._call = call
        self._ledger = ledger
        self._terms = terms
        self._files = files
        self._doubtful_variables = doubtful_variables
        self._planner = changes.planner(call)
        self._pulled_tasks: dict[str, dict[str, str]] = {}
        self.plan = LargePlan(call, lists_changes=False)
        self.to_start: list[str] = []
        self.switched = 0

    def examine(self, rows: Iterable[TaskRow]) -> Iterator[ReportLine]:
        """Decide on the rows, and yield what the report says of them."""
        call = self._call
        remaining = iter(rows)
        while page := list(islice(remaining, PAGE)):
            for row in page:
                earlier_adoptions.recognize_task(call, self._ledger, row)
            existing = definitions.tasks(call.db, {call.key(row.task_id) for row in page})
            triggers = definitions.triggers_of(call.db, existing)
            for row in page:
                key = call.key(row.task_id)
                yield self._examine(row, existing.get(key), triggers[key])
            self.plan.include(self._planner.plan.take_all())
            call.progress(len(page))

    def examine_gone(self, task_ids: Collection[str]) -> list[ReportLine]:
        """Return a line for each of these Tasks, which the source lacks, unless it is archived."""
        call = self._call
        lines = []
        for page in pages(list(task_ids), PAGE):
            existing = definitions.tasks(call.db, map(call.key, page))
            for key, current in sorted(existing.items()):
                if current.head.archived:
                    continue
                task_id = current.head.task_id
                reason = Message("it is no longer in the source; accepting archives it here")
                row = SourceRow(row=task_id)
                line = gone_line(row, reason, self._terms, kind="task", name=task_id)
                lines.append(line)
                record = self._ledger.find(TASK_ITEM + task_id)
                if line.fate == "removed" and self._terms.publish:
                    tasks.plan_disabling(call, self._planner, current, archive=True)
                elif record and self._terms.active is False:
                    self._switch(current, definitions.triggers_of_task(call.db, key), record)
            self.plan.include(self._planner.plan.take_all())
        return lines

    def _examine(
        self, row: TaskRow, current: CurrentTask | None, triggers: list[CurrentTrigger]
    ) -> ReportLine:
        record = self._ledger.find(TASK_ITEM + row.task_id)
        result: RowResult
        if record and current:
            result = self._examine_adopted(row, record, current, triggers)
        elif current and not current.head.archived:
            result = "left_out"
            reason = Message(
                "a Task with this id exists, and was not adopted; adopt into another Project"
            )
            row.judge("broken", reason)
        else:
            adopted_needs.check(row, self._files)
            result = self._create(row, current, triggers)

        line = report_line(row, kind="task", name=row.task_id, result=result)
        if row.verdict != "broken":
            phrases = [phrase(spec) for timing in row.timings for spec in timing.specs()]
            line.schedule = "; ".join(phrases)
        return line

    def _create(
        self, row: TaskRow, archived: CurrentTask | None, old_triggers: list[CurrentTrigger]
    ) -> RowResult:
        """Plan a new Task, unless it turns out to be broken or to need a decision."""
        if row.options is None or row.verdict == "broken":
            return "left_out"
        secrets = row.options.secrets or {}
        for name in self._doubtful_variables.intersection(secrets.values()):
            reason = Message(
                "its Variable {name} would not have the value that the source gives it", name=name
            )
            row.judge("decision", reason)
        if twin := self._pulled_twin(row):
            reason = Message(
                "a pull has given its script the Task {task}; accepting adds a second", task=twin
            )
            row.judge("decision", reason)

        terms = self._terms
        on = bool(terms.active)
        creates = terms.publish and terms.result_of_new(row) == "new"
        options = adopted_nodes.placed(self._call, row.options, terms.node, publish=creates)
        planner = self._planner.another()
        plan = row_plans.plan(self._call, planner, row, options, archived, old_triggers, on=on)
        result = terms.result_of_new(row)
        if result == "new" and terms.publish:
            self.plan.include(plan)
            if row.starts:
                self.to_start.append(row.task_id)
            if on:
                self.switched += 1
            # Without a base it is the first revision, which here is the archived Task's.
            base = self._given(row).parts if archived and terms.merges else None
            self._ledger.note(TASK_ITEM + row.task_id, digest=_digest(row), active=on, base=base)
        return result

    def _pulled_twin(self, row: TaskRow) -> str | None:
        """Return the Task that a pull here has made for a row's script, if there is one."""
        call = self._call
        if not row.source:
            return None
        folder = row.source.folder
        if folder not in self._pulled_tasks:
            self._pulled_tasks[folder] = {
                member.script: member.task_id
                for member in members.of_folder(call.db, call.project_id, folder)
                if member.script and not self._ledger.find(TASK_ITEM + member.task_id)
            }
        return self._pulled_tasks[folder].get(row.source.path)

    def _examine_adopted(
        self,
        row: TaskRow,
        record: AdoptionRecord,
        current: CurrentTask,
        triggers: list[CurrentTrigger],
    ) -> RowResult:
        """Take over or report what has changed in the source, and switch the Triggers if asked."""
        result: RowResult = "adopted"
        plan = None
        if not self._terms.merges and not self._ledger.is_of_this_source(record):
            row.reasons.append(_advice_on_twin(record))
        if record.digest != _digest(row) and not self._terms.merges:
            row.reasons += _advice_on_change(self._call, row, record)
        elif record.digest != _digest(row):
            try:
                result, plan = self._merge(row, record, current, triggers)
            except (Invalid, Damaged, Unsupported) as error:
                row.judge("broken", error.message)
            if row.verdict == "broken":
                result = "left_out"

        if plan and self._terms.publish:
            self.plan.include(plan)
            if row.starts and current.head.enabled:
                self.to_start.append(row.task_id)
            self._note_switch(record)
        elif not current.head.archived:
            self._switch(current, triggers, record)

        if current.head.archived and result == "adopted":
            row.reasons.append(Message("it was archived here, and stays so"))
        elif result != "adopted" or adopted_needs.still_hold(self._call, row, current):
            adopted_needs.check(row, self._files)
            if result == "adopted" and adopted_needs.script_arrives(row, self._files):
                row.reasons.append(Message("its script was missing, and comes with this backup"))
                return "changed"
        return result

    def _merge(
        self,
        row: TaskRow,
        record: AdoptionRecord,
        current: CurrentTask,
        triggers: list[CurrentTrigger],
    ) -> tuple[RowResult, Plan | None]:
        """Merge a row into its Task. Return what becomes of it, and the Plan of any change."""
        if row.options is None or row.verdict == "broken":
            return "left_out", None
        call = self._call
        terms = self._terms
        there = self._given(row)
        base = self._ledger.base(record.item, Parts) or task_merges.first_parts(
            call, current, triggers
        )
        merge = TaskMerge(call, current, triggers, there)
        outcomes = merge.outcomes(base, cautious=terms.cautious)
        taken = [name for name, outcome in outcomes.items() if outcome == "take"]
        open_parts = [name for name, outcome in outcomes.items() if outcome == "conflict"]
        if taken and current.head.archived:
            row.judge("decision", Message("it was archived here; accepting brings it back"))
        # What makes a row a decision holds for its changes too.
        is_undecided = row.verdict == "decision" and not terms.overrules(row)
        if is_undecided:
            taken, open_parts = [], sorted(taken + open_parts)
        if open_parts:
            reason = Message(
                "it differs from the source in {parts}; accepting takes the source's",
                parts=", ".join(open_parts),
            )
            row.judge("decision", reason)
        if terms.overrules(row):
            taken, open_parts = sorted(taken + open_parts), []

        plan = None
        if taken:
            switch = terms.active if terms.active != record.active else None
            plan = merge.plan(taken, active=record.active, switch=switch)
            if "command" in taken:
                row_plans.add_membership(plan, call.project_id, row)
            row.reasons.append(Message("taken over: {parts}", parts=", ".join(taken)))
        if terms.publish:
            # With a part left open, no digest may say that the source has nothing new.
            digest = "" if open_parts else _digest(row)
            new_base = next_base(base, there.parts, open_parts)
            if (digest, new_base) != (record.digest, base):
                self._ledger.note(record.item, digest=digest, base=new_base)
        if open_parts:
            return "conflict", plan
        return "changed" if taken else "adopted", plan

    def _given(self, row: TaskRow) -> Version:
        """Return a row as it would be stored if it were new, or raise `Invalid`."""
        assert row.options
        planner = self._planner.another()
        row_plans.declare(planner, row, row.options, None, [], on=False)
        (change,) = planner.plan.tasks
        specs = [planned.trigger.spec for planned in planner.plan.triggers]
        return Version(self._call, change.task, specs)

    def _switch(
        self, task: CurrentTask, triggers: list[CurrentTrigger], record: AdoptionRecord
    ) -> None:
        """Plan to switch an adopted Task's Triggers if asked, except for standalone ones."""
        on = self._terms.active
        if on is None or on == record.active:
            return
        for current in triggers:
            trigger = current.stored.intact()
            if trigger and not current.head.standalone and not is_removed(current):
                self._planner.trigger(
                    current, trigger.trigger_id, Pin.of(task), trigger.spec, on=on
                )
        self._note_switch(record)

    def _note_switch(self, record: AdoptionRecord) -> None:
        if self._terms.active not in (None, record.active):
            self.switched += 1
            self._ledger.note(record.item, active=self._terms.active)


def _advice_on_twin(record: AdoptionRecord) -> Message:
    """Say that another crontab had the same line. It may be a copy, or a second job."""
    return Message(
        "the same line was adopted from {source}, and its Task keeps the settings that it got "
        "there; if this is a second job, end its line with a comment, and import again",
        source=record.source,
    )


def _advice_on_change(call: Call, row: TaskRow, record: AdoptionRecord) -> list[Message]:
    """Say how a crontab's row differs from what was adopted, which is not taken over."""
    if row.options and row.options.channels and record.digest == _digest_of_0_1(row):
        return adopted_mail.upgrade_advice(call, row.task_id, row.options)
    if not record.digest:
        return []
    return [
        Message(
            "it has changed in the source since it was adopted, or is now read differently; "
            "its Task stays as it is, so edit that to match"
        )
    ]


def _digest(row: TaskRow) -> str:
    """Return what shows, the next time, whether a row has changed in the source."""
    return sha256(msgspec.json.encode((row.options, row.timings))).hexdigest()


def _digest_of_0_1(row: TaskRow) -> str:
    """Return the digest that release 0.1.0 recorded, which made no channels of `MAILTO`."""
    options = row.options and replace(row.options, channels=msgspec.UNSET)
    return _digest(replace(row, options=options))
