"""Keeps a caller from gaining power through a Task, or through the files of a stronger one."""

from collections.abc import Collection
from typing import NamedTuple, get_args

from ql3.deployment import locations, sandbox_paths
from ql3.model.errors import Conflict, Forbidden
from ql3.model.fields import pages
from ql3.model.messages import Message
from ql3.model.packages import Manager
from ql3.model.tasks import sandboxing, variable_uses
from ql3.model.tasks.commands import Command, Power
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.folder_uses import (
    PACKAGES,
    FolderUse,
    author_power,
    folders_of_change,
    own_folders,
    uses_of,
    written_folders,
)
from ql3.model.tasks.members import Member
from ql3.model.tasks.plans import Plan, TaskChange
from ql3.model.tasks.sandboxing import Writer
from ql3.model.tasks.working_directory import TOP
from ql3.model.variables import selects
from ql3.operations.operation import Call
from ql3.store import folder_uses, members, purposes, runs


class Rewrite(NamedTuple):
    """A change after which a Task runs something else than before, or is archived or back."""

    change: TaskChange
    command: Command | None
    """None if this version cannot read it."""
    old: Command | None

    @property
    def task_id(self) -> str:
        """The id of its Task."""
        return self.change.task.task_id


def writer(call: Call) -> Writer:
    """Return the caller as a writer of Tasks."""
    scripts_paths = locations.spellings_of_scripts(call.deployment, call.project_id)
    return Writer(power=power(call), scripts_paths=scripts_paths)


def person(call: Call, *, is_owner: bool) -> Writer:
    """Return an owner, or a person with another role, as a writer of the call's Project."""
    job_user = call.deployment.settings.job_user
    power = sandboxing.power_of_person(is_owner=is_owner, job_user=job_user)
    return writer(call)._replace(power=power)


def power(call: Call) -> Power:
    """Return the most that a job may have if the caller chooses what it runs."""
    return sandboxing.power_of(call.rights, job_user=call.deployment.settings.job_user)


def is_reserved(call: Call, task: Task | None) -> bool:
    """Return whether an editor of Tasks lacks the power to choose what this one runs."""
    if not call.rights.allows("task.update"):
        return False
    command = sandboxing.command_of(task, call.schemas)
    return command is not None and command.power > power(call)


def check_file(call: Call, path: str) -> None:
    """Refuse to change a path among the scripts on which a stronger Task than the caller relies."""
    if power(call) == Power.OWNER:
        return
    folder_uses.lock(call.db, call.project_id)
    for folder in sorted(folders_of_change(path)):
        if task_id := _stronger_task(call, folder, than=power(call)):
            raise Forbidden(
                "the Task {task} may load {path} and has more power than the sandbox gives, "
                "so only an owner may change that; ask one, or use another folder",
                task=task_id,
                path=path,
            )


def check_installer_variable(call: Call, name: str, *, shared: bool) -> None:
    """Refuse to change a Variable of an install, if a stronger Task loads the packages."""
    stronger = _stronger_task(call, PACKAGES, than=power(call))
    if stronger is None:
        return
    for manager in get_args(Manager):
        installer = purposes.find(call.db, call.project_id, "packages", manager)
        uses = variable_uses.uses_of(installer.stored.read()) if installer else set()
        if any(selects(use.selector, name, shared=shared) for use in uses):
            raise _packages_refusal(stronger)


def check(call: Call, plan: Plan, *, lock: bool = True) -> list[Rewrite]:
    """Refuse a Plan through which anyone would gain power, and add its warnings to it.

    `lock` keeps the answer true until the commit. A preview does without. The result is what
    `record` takes.
    """
    rewrites = _rewrites(call, plan)
    if not rewrites:
        return []
    review = _review_of(call, plan, rewrites, writer(call))
    if lock:
        review.lock()
    for rewrite in rewrites:
        review.check(rewrite)
    review.add_warnings_to(plan)
    return rewrites


def reserved_to_owners(call: Call, plan: Plan, applier: Writer) -> dict[str, str]:
    """Return the Tasks whose change takes an owner, each with the reason, for a preview.

    What even an owner may not do is refused. The Plan gains the warnings that `applier` would get.
    """
    rewrites = _rewrites(call, plan)
    by_owner = _review_of(call, plan, rewrites, person(call, is_owner=True))
    by_others = _review_of(call, plan, rewrites, person(call, is_owner=False))
    reasons: dict[str, str] = {}
    for rewrite in rewrites:
        by_owner.check(rewrite)
        try:
            by_others.check(rewrite)
        except (Forbidden, Conflict) as refusal:
            reasons[rewrite.task_id] = refusal.message
    (by_owner if applier.power == Power.OWNER else by_others).add_warnings_to(plan)
    return reasons


def record(call: Call, written: list[Rewrite]) -> None:
    """Bring the index of folders up to date with the rewrites of a Plan that has been written."""
    author = writer(call)
    for rewrites in pages(written):
        edited = [rewrite.task_id for rewrite in rewrites if rewrite.change.action != "create"]
        old_authors = folder_uses.authors(call.db, call.project_id, edited)
        folder_uses.remove(call.db, call.project_id, edited)
        memberships = {}
        if author.power < Power.OWNER:
            memberships = members.of_tasks(call.db, [rewrite.change.key for rewrite in rewrites])
        uses = []
        for rewrite in rewrites:
            command = rewrite.command
            if command is None or rewrite.change.archived:
                continue
            chosen_with = author_power(command, memberships.get(rewrite.task_id), author.power)
            if rewrite.old and rewrite.old.command == command.command:
                # Giving a Task a Variable or a folder does not make its command one's own.
                chosen_with = min(chosen_with, old_authors.get(rewrite.task_id, chosen_with))
            uses += uses_of(rewrite.change.key, command, chosen_with, author.scripts_paths)
        folder_uses.add(call.db, uses)


def rewritten_ids(call: Call, plan: Plan) -> set[str]:
    """Return the Tasks whose change bears on power."""
    created = {change.task.task_id for change in plan.tasks if change.action == "create"}
    edits = Plan(tasks=[change for change in plan.tasks if change.action != "create"])
    return created.union(rewrite.task_id for rewrite in _rewrites(call, edits))


def _review_of(call: Call, plan: Plan, rewrites: list[Rewrite], author: Writer) -> "Review":
    """Return the review for a change that is one Plan."""
    review = Review(call, author, {rewrite.task_id for rewrite in rewrites})
    review.note_members(plan)
    return review


def _rewrites(call: Call, plan: Plan) -> list[Rewrite]:
    """Return the changes of a Plan that bear on power."""
    rewrites = []
    for change in plan.tasks:
        task = change.as_read()
        stays = change.archived == change.was_archived
        keeps_spec = change.old is not None and change.old.spec == task.spec
        if stays and keeps_spec:
            continue
        command = sandboxing.command_of(task, call.schemas)
        old = command if keeps_spec else sandboxing.command_of(change.old, call.schemas)
        if not (stays and command and sandboxing.does_the_same(command, old)):
            rewrites.append(Rewrite(change=change, command=command, old=old))
    return rewrites


class Review:
    """Checks the rewrites of one change. What the index holds of their Tasks does not count."""

    def __init__(self, call: Call, author: Writer, rewritten: Collection[str]) -> None:
        self.warnings: dict[str, Message] = {}
        """One for each folder at most."""
        self._call = call
        self._writer = author
        self._rewritten = rewritten
        self._pulled: dict[str, Member] = {}
        self._open_folders: set[str] = set()
        self._warned_folders: set[str] = set()
        self._weakest_uses: dict[tuple[str, Power], FolderUse | None] = {}

    def lock(self) -> None:
        """Keep the answers true until the commit."""
        if self._rewritten:
            folder_uses.lock(self._call.db, self._call.project_id)

    def note_members(self, plan: Plan) -> None:
        """Note the Tasks that a pull looks after, if the caller is one."""
        if self._call.rights.credential.kind == "job":
            self._pulled.update((member.task_id, member) for member in plan.members)

    def check_plan(self, plan: Plan) -> list[Rewrite]:
        """Refuse one of a change's Plans, or note its warnings and return its rewrites."""
        self.note_members(plan)
        rewrites = _rewrites(self._call, plan)
        for rewrite in rewrites:
            self.check(rewrite)
        return rewrites

    def check(self, rewrite: Rewrite) -> None:
        """Refuse one rewrite, or note its warnings."""
        command = rewrite.command
        if command:
            sandboxing.check_power(rewrite.task_id, command, rewrite.old, self._writer.power)
            sandbox_paths.check(self._call.deployment, command, rewrite.old)
        self._check_running_job(rewrite)
        if rewrite.change.archived:
            return
        if self._writer.power < Power.OWNER:
            self._check_return(rewrite)
            if command:
                self._check_written_folders(rewrite.task_id, command)
        if command and command.privileged:
            self._check_weaker_tasks(rewrite.task_id, command)
        elif command and self._writer.power > Power.SANDBOX:
            self._warn_of_stronger_tasks(rewrite, command)

    def add_warnings_to(self, plan: Plan) -> None:
        """Give a Plan the warnings noted so far, unless it has them."""
        plan.warnings += [text for text in self.warnings.values() if text not in plan.warnings]

    def _check_running_job(self, rewrite: Rewrite) -> None:
        """Refuse to end the guard on what a stronger job may still load.

        A waiting Run is no danger, since it gives way to the new revision. A pull withdraws only
        members whose repository has their power anyway.
        """
        old = rewrite.old
        if old is None or old.power <= self._writer.power or rewrite.task_id in self._pulled:
            return
        if not sandboxing.has_inputs(old, self._writer.scripts_paths):
            return
        key = rewrite.change.key
        for run in runs.unfinished(self._call.db, [key])[key]:
            if run.state == "running":
                raise Conflict(
                    "Run {run} of {task} has more power than the sandbox gives, and this would "
                    "open its scripts to changes while it runs; wait for it, or cancel it first",
                    run=run.run_id,
                    task=rewrite.task_id,
                )

    def _check_return(self, rewrite: Rewrite) -> None:
        """Refuse to bring back a stronger Task, whose files and Variables lay open meanwhile."""
        command = rewrite.command
        if not rewrite.change.was_archived or (command and command.power <= self._writer.power):
            return
        if command is None or sandboxing.has_inputs(command, self._writer.scripts_paths):
            raise Forbidden(
                "{task} has more power than the sandbox gives, and its scripts or Variables may "
                "have changed while it was archived, so only an owner may bring it back",
                task=rewrite.task_id,
            )

    def _check_written_folders(self, task_id: str, command: Command) -> None:
        """Refuse a Task whose job could change what a stronger one runs."""
        power = self._writer.power
        if author_power(command, self._pulled.get(task_id), power) == Power.OWNER:
            return
        for folder in sorted(written_folders(command) - self._open_folders):
            other = _stronger_task(self._call, folder, than=power, ignored=self._rewritten)
            if other and folder == PACKAGES:
                raise _packages_refusal(other)
            if other:
                raise Forbidden(
                    "{task} could write {folder}, which the Task {other} uses with more power than "
                    "the sandbox gives, so only an owner may choose what it runs; ask one, "
                    "or use another folder",
                    task=task_id,
                    folder=folder,
                    other=other,
                )
            self._open_folders.add(folder)

    def _check_weaker_tasks(self, task_id: str, command: Command) -> None:
        """Refuse or warn if weaker Tasks can write the folders of a privileged one."""
        for folder in sorted(own_folders(command, self._writer.scripts_paths)):
            use = self._weakest_use(folder, command.power)
            if use is None:
                continue
            if use.author_power < command.power:
                raise Conflict(
                    "{task} cannot have more power than the sandbox gives, since the Task {other}, "
                    "which no owner wrote, can write its folder {folder} and would gain the same; "
                    "archive that Task, or copy the script to a folder of its own",
                    task=task_id,
                    other=use.task_id,
                    folder=folder,
                )
            self.warnings[folder] = _shared_folder(folder, stronger=task_id, weaker=use.task_id)

    def _warn_of_stronger_tasks(self, rewrite: Rewrite, command: Command) -> None:
        """Warn if a sandboxed Task gets a folder that a privileged one uses."""
        old_folders = rewrite.old.folders if rewrite.old else ()
        for folder in set(command.folders).difference(old_folders, self._warned_folders, [TOP]):
            self._warned_folders.add(folder)
            other = _stronger_task(self._call, folder, than=Power.SANDBOX, ignored=self._rewritten)
            if other:
                warning = _shared_folder(folder, stronger=other, weaker=rewrite.task_id)
                self.warnings[folder] = warning

    def _weakest_use(self, folder: str, power: Power) -> FolderUse | None:
        """Return the use of a folder, with less than this power, that has the weakest author."""
        if (folder, power) not in self._weakest_uses:
            call = self._call
            limit = len(self._rewritten) + 1
            uses = folder_uses.weaker(call.db, call.project_id, folder, than=power, limit=limit)
            remaining = (use for use in uses if use.task_id not in self._rewritten)
            self._weakest_uses[folder, power] = next(remaining, None)
        return self._weakest_uses[folder, power]


def _stronger_task(
    call: Call, folder: str, *, than: Power, ignored: Collection[str] = ()
) -> str | None:
    """Return a Task that uses a folder with more than this power, or None."""
    task_ids = folder_uses.stronger(
        call.db, call.project_id, folder, than=than, limit=len(ignored) + 1
    )
    return next((task_id for task_id in task_ids if task_id not in ignored), None)


def _shared_folder(folder: str, *, stronger: str, weaker: str) -> Message:
    return Message(
        "whatever writes {folder} can change what {task} runs, and so gains its power; "
        "that includes the Task {other}",
        folder=folder,
        task=stronger,
        other=weaker,
    )


def _packages_refusal(task_id: str) -> Forbidden:
    return Forbidden(
        "the Task {task} loads the packages and has more power than the sandbox gives, "
        "so only an owner may change what is installed; ask one",
        task=task_id,
    )
