"""Works out what adopting a source would write, and writes it."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain

from msgspec import UNSET
from msgspec.structs import replace

from ql3.model import three_way
from ql3.model.access.credentials import App
from ql3.model.adoption import AppRow, Source
from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.model.messages import Message
from ql3.model.packed import new_list
from ql3.operations.access import apps
from ql3.operations.health import channels
from ql3.operations.operation import Call, WriteStatus
from ql3.operations.runs import runs
from ql3.operations.tasks import (
    adopted_channel,
    adopted_mail,
    adopted_nodes,
    earlier_adoptions,
)
from ql3.operations.tasks.adopted_files import AdoptedFiles
from ql3.operations.tasks.adopted_tasks import AdoptedTasks
from ql3.operations.tasks.adopted_variables import AdoptedVariables
from ql3.operations.tasks.adoption_ledger import Ledger, SourceBase
from ql3.operations.tasks.adoption_reports import Choices, Report, ReportLine, Terms, report_line
from ql3.store.adoption_records import APP_ITEM, TASK_ITEM, VARIABLE_ITEM

_TASKS_NAMED = 10
_MAX_AUDIT_TARGET = 1024


class Adoption:
    """All that adopting would write, worked out on a snapshot."""

    def __init__(
        self,
        call: Call,
        source: Source,
        choices: Choices,
        *,
        publish: bool,
        replaced_files: Mapping[str, str],
    ) -> None:
        self._call = call
        self._source = source
        self._ledger = ledger = Ledger(call, source.name)
        self._doubt = ledger.doubt(source.lineage) if source.lineage else None
        self._terms = terms = Terms(
            accepted=set(choices.accept),
            active=choices.active,
            node=choices.node,
            publish=publish,
            merges=source.lineage is not UNSET,
            cautious=self._doubt is not None,
        )
        self._has_replaced_files = bool(replaced_files)
        self._files = AdoptedFiles(call, ledger, terms, source.files or {}, replaced_files)
        self._variables = AdoptedVariables(call, ledger, terms)
        self._tasks = AdoptedTasks(call, ledger, terms, self._files, self._variables.doubtful)
        self._new_apps: list[AppRow] = []
        self._new_channel_url: str | None = None
        self._report = Report(first_time=ledger.find(ledger.source_item) is None)
        self._examine_rows()
        self._examine_whole()

    def report(self) -> Report:
        """Return the report as it stands while nothing is written."""
        return replace(self._report, status="unchanged")

    def commit(self, call: Call) -> Report:
        """Write everything. `call` is that of the write transaction."""
        self._ledger.lock(call)
        status = self._status()
        if status == "unchanged" and not self._ledger.has_changes:
            return self.report()

        # The lock order: secrets, then the Plan's folders, then the heads that a new channel locks.
        call.db.lock("secrets")
        self._tasks.plan.commit(call)
        if self._new_channel_url:
            self._add_channel(call, self._new_channel_url)
        if self._report.mends_notification and self._source.channel_url:
            adopted_channel.mend(call, self._source.channel_url)
        self._variables.write(call)
        for row in self._new_apps:
            apps.register(call, row.app, [])
        for task_id in self._tasks.to_start:
            call.nested(runs.start, task_id=task_id)
        self._ledger.save(call)
        call.event.operation = "adoption.apply"
        call.event.target = self._source.name[:_MAX_AUDIT_TARGET]
        return replace(self._report, status=status)

    def _status(self) -> WriteStatus:
        """Return what the commit does, apart from keeping the records up to date."""
        plan = self._tasks.plan
        if plan.adds_tasks:
            return "created"
        written = (
            plan.size(),
            self._tasks.switched,
            self._variables.has_changes,
            self._new_apps,
            self._new_channel_url,
            self._report.mends_notification and self._terms.publish,
            self._has_replaced_files,
            self._report.first_time and self._ledger.has_changes,
        )
        return "updated" if any(written) else "unchanged"

    def _add_channel(self, call: Call, url: str) -> None:
        """Add the source's channel, unless the Project has its URL already."""
        call.rights.require("secret.manage")
        if not channels.with_url(call, url):
            request = channels.AddChannel(url=url, language=self._source.channel_language)
            channels.add.function(call, request)

    def _examine_rows(self) -> None:
        """Decide on every row, and fill in the report."""
        source = self._source
        self._check_accepted()
        # Tasks come last, since their verdicts depend on their scripts and Variables.
        file_lines = self._files.examine()
        for row in source.variables:
            earlier_adoptions.recognize_variable(self._call, self._ledger, row)
        variable_lines = [self._variables.examine(row) for row in source.variables]
        app_lines = [self._examine_app(row) for row in source.apps]
        lines = new_list(ReportLine, packed=source.is_packed)
        counts: Counter[str] = Counter()

        def add(line: ReportLine) -> None:
            lines.append(line)
            counts[line.verdict] += 1
            counts[line.fate] += 1

        absent = set(self._ledger.names(TASK_ITEM))
        for line in self._tasks.examine(source.tasks):
            absent.discard(line.id)
            add(line)
        creates = "new" in counts
        node = self._terms.node

        notes = [*source.notes, *self._files.notes()]
        notes += adopted_nodes.notes(self._call, node, creates=creates)
        gone = sorted(absent)
        gone_lines = []
        if self._terms.merges:
            gone_lines = self._tasks.examine_gone(gone)
            variable_lines += self._variables.examine_gone({row.name for row in source.variables})
        elif gone:
            named = ", ".join(gone[:_TASKS_NAMED])
            is_cut = len(gone) > _TASKS_NAMED
            note = Message(
                "Adopted earlier, no longer in the source, and left as they are: {tasks}.",
                tasks=Message("{tasks} and more", tasks=named) if is_cut else named,
            )
            notes.append(note)
        if self._doubt:
            notes.append(self._doubt)

        report = self._report
        for line in gone_lines + variable_lines + app_lines + file_lines:
            add(line)
        report.lines = lines
        report.counts = counts
        report.switched = self._tasks.switched
        report.needs_node = creates and node is None and self._call.deployment.clustered
        report.file_steps = self._files.steps
        report.notes = notes + adopted_mail.notes(self._call, source.tasks)

    def _check_accepted(self) -> None:
        """Refuse a row that neither the source nor an earlier copy of it has."""
        source = self._source
        if not self._terms.accepted:
            return
        known = {row.row for row in chain(source.tasks, source.variables, source.apps)}
        known.update(self._ledger.names(TASK_ITEM))
        known.update(f"env:{name}" for name in self._ledger.names(VARIABLE_ITEM))
        for row in sorted(self._terms.accepted - known):
            if not self._files.has_row(row):
                raise Invalid(
                    "--accept: the source has no row {row}; the report's first column has them",
                    row=row,
                )

    def _examine_app(self, row: AppRow) -> ReportLine:
        item = APP_ITEM + row.app.client_id
        if self._ledger.find(item):
            may_compare = self._variables.may_compare
            if may_compare and self._ledger.base(item, str) not in (None, _app_digest(row.app)):
                reason = Message(
                    "its secret or scopes have changed in the source, and the app keeps the old"
                )
                row.judge("incomplete", reason)
            return report_line(row, kind="app", name=row.app.name, result="adopted")
        try:
            apps.check(self._call, row.app)
        except (Invalid, Conflict, Forbidden) as error:
            row.judge("broken", error.message)

        result = self._terms.result_of_new(row)
        if result == "new" and self._terms.publish:
            self._new_apps.append(row)
            self._ledger.note(item, base=_app_digest(row.app))
        return report_line(row, kind="app", name=row.app.name, result=result)

    def _examine_whole(self) -> None:
        """Decide on the source's channel, and note which copy of the source this is."""
        source = self._source
        ledger = self._ledger
        report = self._report
        last = ledger.base(ledger.source_item, SourceBase)
        channel = three_way.digest(source.channel_url)
        has_new_channel = report.first_time
        if not report.first_time and not self._variables.may_compare:
            channel = last.channel if last else ""
        elif not report.first_time and not (last and last.channel):
            if source.channel_url and not self._doubt:
                finding = adopted_channel.examine(self._call, source.channel_url)
                report.mends_notification = finding.can_mend
                report.notes += finding.notes
        elif last and source.channel_url and channel != last.channel and not self._doubt:
            has_new_channel = True
            note = Message(
                "The panel's notification has changed. Its earlier channel stays; "
                "see `ql3 notify list`."
            )
            report.notes.append(note)

        all_left_out = report.first_time and report.lines and not ledger.has_changes
        if not self._terms.publish or self._doubt or all_left_out:
            return
        if has_new_channel:
            self._new_channel_url = source.channel_url
        base = SourceBase(lineage=source.lineage, channel=channel) if source.lineage else None
        if report.first_time or base != last:
            ledger.note(ledger.source_item, base=base)


def _app_digest(app: App) -> str:
    return three_way.digest((app.client_secret, app.scopes))
