"""How `apply --dry-run` shows its plan.

A short plan is shown Task by Task. In a long one, a change that many Tasks share is shown once,
and then come the Tasks with changes of their own, above all the loud and the odd ones.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import click

from ql3.cli import change_display
from ql3.cli.difference_display import escaped, signed
from ql3.cli.display import counted
from ql3.cli.plan_blocks import INDENT, Block, Blocks
from ql3.cli.session import Session, note
from ql3.model.runs.backfills import AffectedBackfill
from ql3.model.runs.takeovers import SupersededRun
from ql3.model.tasks.reviews import SectionReview, Verb
from ql3.operations.tasks.plan_results import PlanReview

_MOST_UNGROUPED = 20
_SMALLEST_GROUP = 4
_MOST_GROUPS = 20
_MOST_LISTED = 30
_MOST_OF_COMMON_TOPIC = 5
_MOST_LINES = 60
"""Of one block, such as a long script."""
_NAMED = 3
_SHOWS_ALL = "--all shows everything"

_SIGNS: dict[Verb, str] = {
    "create": "+",
    "restore": "+",
    "update": "~",
    "archive": "-",
    "remove": "-",
}
_REMARKS = {"create": " (new)", "restore": " (back from the archive)", "archive": " (to archive)"}
_TO_DO = {"create": "add", "restore": "bring back", "update": "change"}
_TALLIES = {
    "goes_stale": ("Trigger goes stale", "Triggers go stale"),
    "stops": ("schedule stops", "schedules stop"),
    "never_fires": ("schedule has no time in sight", "schedules have no time in sight"),
    "leaves_sandbox": ("Task leaves the sandbox", "Tasks leave the sandbox"),
    "gains_variables": ("Task gains Variables", "Tasks gain Variables"),
    "gains_rights": ("Task gains rights", "Tasks gain rights"),
    "replaces_damaged": ("damaged Task is replaced", "damaged Tasks are replaced"),
    "blackout_begins": ("Blackout begins at once", "Blackouts begin at once"),
    "blackout_lifted": ("active Blackout ends", "active Blackouts end"),
    "run_ends": ("waiting Run is given up", "waiting Runs are given up"),
    "backfill_ends": ("Backfill ends early", "Backfills end early"),
}


class _Entry(NamedTuple):
    """A Task of the plan, with what is to be said of it."""

    task_id: str
    verb: Verb
    blocks: list[Block]

    def key(self, block: Block) -> Hashable:
        """Return what a block shares with those that it can be grouped with."""
        return self.verb, block.topic, block.likeness


def report(session: Session, review: PlanReview, *, whole: bool) -> None:
    """Show a plan and its warnings. Unless it is to be `whole`, a long one is grouped and cut."""
    session.show(review, lambda: lines(review, Blocks(lambda: session.zone_name), whole=whole))
    for warning in review.warnings if whole else _few_of_each_kind(review.warnings):
        note(f"Warning: {escaped(warning)}")


def lines(review: PlanReview, blocks: Blocks, *, whole: bool) -> Iterator[str]:
    """Yield the lines of a plan."""
    if not (review.tasks or review.sections):  # There is no change, or the server is older.
        yield from change_display.changes(review)
        return
    yield from _sections(review.sections, blocks, whole=whole)
    work: dict[str, list[SupersededRun | AffectedBackfill]] = defaultdict(list)
    for run in review.runs:
        work[run.task_id].append(run)
    for backfill in review.backfills:
        work[backfill.task_id].append(backfill)
    entries = [
        _Entry(task.task_id, task.verb, list(blocks.of_task(task, work.get(task.task_id, ()))))
        for task in review.tasks
    ]
    if whole or len(entries) <= _MOST_UNGROUPED:
        for entry in entries:
            yield from _paragraph(_heading(entry), entry.blocks, whole=whole)
    else:
        yield from _grouped(entries)
    yield from _summary(review)


def _sections(sections: list[SectionReview], blocks: Blocks, *, whole: bool) -> Iterator[str]:
    loud_first = sorted(sections, key=lambda section: not section.cautions)
    listed = sections if whole else loud_first[:_MOST_LISTED]
    for section in listed:
        heading = signed(_SIGNS[section.verb], f"{section.subject.title()} {escaped(section.name)}")
        block = Block(section.subject, None, list(blocks.of_section(section)))
        yield from _paragraph(heading, [block], whole=whole)
    if len(listed) < len(sections):
        names = _some([section.name for section in loud_first[_MOST_LISTED:]])
        yield f"… More locks and Blackouts change: {names}; {_SHOWS_ALL}."
        yield ""


def _heading(entry: _Entry) -> str:
    name = click.style(f"Task {escaped(entry.task_id)}", bold=True)
    return signed(_SIGNS[entry.verb], name + _REMARKS.get(entry.verb, ""))


def _paragraph(heading: str, blocks: Iterable[Block], *, whole: bool = False) -> Iterator[str]:
    yield heading
    for block in blocks:
        shown = block.lines if whole else block.lines[:_MOST_LINES]
        yield from (INDENT + line for line in shown)
        if left := len(block.lines) - len(shown):
            yield f"{INDENT}… and {counted(left, 'more line')}; {_SHOWS_ALL}."
    yield ""


def _grouped(entries: list[_Entry]) -> Iterator[str]:
    """Yield the changes that many Tasks share, and then what else changes."""
    members: dict[Hashable, dict[str, Block]] = defaultdict(dict)
    verbs = {entry.task_id: entry.verb for entry in entries}
    for entry in entries:
        for block in entry.blocks:
            members[entry.key(block)][entry.task_id] = block
    largest = sorted(members, key=lambda key: -len(members[key]))[:_MOST_GROUPS]
    shared = {key: members[key] for key in largest if len(members[key]) >= _SMALLEST_GROUP}

    by_tasks: dict[tuple[str, ...], list[Block]] = defaultdict(list)
    for blocks in shared.values():
        by_tasks[tuple(blocks)].append(_standing_for(blocks))
    for task_ids, common in by_tasks.items():
        verb = verbs[task_ids[0]]
        heading = click.style(f"{len(task_ids):,} Tasks", bold=True) + _REMARKS.get(verb, "")
        yield from _paragraph(signed(_SIGNS[verb], f"{heading}: {_some(task_ids)}"), common)

    own = []
    for entry in entries:
        rest = [block for block in entry.blocks if entry.key(block) not in shared]
        if rest:
            own.append(entry._replace(blocks=rest))
    in_groups = {task_id for task_ids in by_tasks for task_id in task_ids}
    yield from _unusual(own, in_groups)
    if shared:
        yield f"Like changes are grouped; {_SHOWS_ALL}, Task by Task."


def _standing_for(blocks: dict[str, Block]) -> Block:
    """Return the first of some like blocks, which says whose it is if the others read otherwise."""
    task_id, first = next(iter(blocks.items()))
    if all(block.lines == first.lines for block in blocks.values()):
        return first
    remark = click.style(f"  (in {escaped(task_id)}; alike in the others)", dim=True)
    return first._replace(lines=[first.lines[0] + remark, *first.lines[1:]])


def _unusual(entries: list[_Entry], in_groups: set[str]) -> Iterator[str]:
    """Yield the Tasks with changes of their own, as many as can be read, and count the others."""
    listed = _worth_listing(entries)
    for entry in entries:
        if entry.task_id in listed:
            remark = ", besides what is grouped above" if entry.task_id in in_groups else ""
            yield from _paragraph(_heading(entry) + remark, entry.blocks)
    if unlisted := [entry for entry in entries if entry.task_id not in listed]:
        yield f"… Not shown, in {counted(len(unlisted), 'more Task')}; {_SHOWS_ALL}:"
        yield from _topics(unlisted)
        yield ""


def _worth_listing(entries: list[_Entry]) -> set[str]:
    """Return the ids of the Tasks to show, out of more than can be read.

    The topics take turns, so that none crowds out another, and each offers its oddest Tasks first.
    """
    if len(entries) <= _MOST_LISTED:
        return {entry.task_id for entry in entries}
    topics: dict[tuple[bool, str, str], list[tuple[str, str]]] = defaultdict(list)
    for entry in entries:
        for block in entry.blocks:
            shape = re.sub(r"\d+", "0", str(block.likeness))
            topics[not block.is_loud, entry.verb, block.topic].append((entry.task_id, shape))

    queues = []
    for _, found in sorted(topics.items()):
        frequency = Counter(shape for _, shape in found)
        oddest = sorted((frequency[shape], task_id) for task_id, shape in found)
        most = _MOST_LISTED if len(found) <= _MOST_LISTED else _MOST_OF_COMMON_TOPIC
        queues.append([task_id for _, task_id in oddest[:most]])
    in_turns = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*queues))))
    return set(list(in_turns)[:_MOST_LISTED])


def _topics(entries: list[_Entry]) -> Iterator[str]:
    """Yield a line for each topic of some Tasks' changes."""
    task_ids: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for entry in entries:
        for block in entry.blocks:
            sign = "!" if block.is_loud else _SIGNS[entry.verb]
            task_ids[sign, block.topic][entry.task_id] = None
    for (sign, topic), found in sorted(task_ids.items()):
        count = counted(len(found), "Task")
        yield INDENT + signed(sign, f"{topic}, in {count}: {_some(list(found))}")


def _summary(review: PlanReview) -> Iterator[str]:
    """Yield the tally of the cautions, and the line that closes a plan."""
    codes: Counter[str] = Counter(caution.code for caution in review.cautions())
    codes["run_ends"] = sum(run.outcome != "taken_over" for run in review.runs)
    codes["backfill_ends"] = sum(backfill.outcome == "ends" for backfill in review.backfills)
    if tallies := [counted(codes[code], *_TALLIES[code]) for code in _TALLIES if codes[code]]:
        yield click.style(f"! {', '.join(tallies)}.", fg="red", bold=True)

    counts = Counter(("task", task.verb) for task in review.tasks)
    counts.update((section.subject, section.verb) for section in review.sections)
    clauses = []
    for noun in ("Task", "lock", "Blackout"):
        found = [(counts[noun.lower(), verb], _TO_DO.get(verb, verb)) for verb in _SIGNS]
        parts = [f"{counted(count, noun)} to {verb}" for count, verb in found if count]
        if parts:
            clauses.append(", ".join(parts))
    yield click.style(f"Plan: {'; '.join(clauses)}.", bold=True)


def _few_of_each_kind(warnings: list[str]) -> Iterator[str]:
    """Yield the warnings, but only a few of those that differ in no more than names and numbers."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for warning in warnings:
        kinds[re.sub(r"^\S+|\S*[\d/_-]\S*", "", warning)].append(warning)
    for alike in list(kinds.values())[:_MOST_LISTED]:
        if len(alike) <= _MOST_UNGROUPED:
            yield from alike
        else:
            yield from alike[:_NAMED]
            yield f"and {len(alike) - _NAMED:,} more like that; {_SHOWS_ALL}"
    if left := sum(map(len, list(kinds.values())[_MOST_LISTED:])):
        yield f"and {left:,} more; {_SHOWS_ALL}"


def _some(names: Sequence[str]) -> str:
    """Return the first few of some names, and how many others there are."""
    if len(names) <= _NAMED + 1:
        return escaped(", ".join(names))
    return f"{escaped(', '.join(names[:_NAMED]))} and {len(names) - _NAMED:,} more"
