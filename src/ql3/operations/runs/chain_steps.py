"""The chain that a Task is in, with each step's state for one due time."""

from collections import defaultdict
from graphlib import TopologicalSorter

from ql3.model.fields import Record, TimestampMs
from ql3.model.findings import Finding
from ql3.model.units import YEAR
from ql3.operations.operation import Call, operation
from ql3.operations.runs.step_states import Status, Steps, StepState
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import chains, definitions, fan_in_upstreams, fan_ins

MAX_STEPS = 50
_FURTHEST_AHEAD_MS = 100 * YEAR


class ChainRequest(ZonedRequest, kw_only=True):
    """Asks for the chain around a Task."""

    task_id: str
    at_ms: TimestampMs | None = None
    """The Task's last due time up to this one is shown. By default, up to now."""


class Follows(Record, kw_only=True):
    """A Trigger by which a step follows others."""

    trigger_id: str
    on: str
    """`success`, `failure`, or `all` for the success of all."""
    task_ids: list[str]


class Step(Record, kw_only=True):
    """One Task of a chain, and how it stands for the due time."""

    task_id: str
    follows: list[Follows]
    state: StepState = "not_due"
    run_id: int | None = None
    finding: Finding | None = None

    def upstream_ids(self) -> list[str]:
        """Return all the Tasks that it follows."""
        return [task_id for link in self.follows for task_id in link.task_ids]


class Chain(Record, kw_only=True):
    """The steps around a Task, each after those that it follows."""

    task_id: str
    steps: list[Step]
    is_cut: bool
    """Whether the chain has further steps. Those nearest to the Task are listed."""
    due_at_ms: int | None = None
    """Null if the Task has no due time and no Run."""
    previous_ms: int | None = None
    next_ms: int | None = None


@operation("chain.show", "run.read")
def show(call: Call, request: ChainRequest) -> Chain:
    """Show the Tasks that are chained to a Task, with the state of each for one due time."""
    zone = request.zone()
    definitions.task(call.db, call.project_id, request.task_id)
    task_ids = _nearest(call, request.task_id)
    chain = Chain(
        task_id=request.task_id,
        steps=_in_order(call, task_ids[:MAX_STEPS]),
        is_cut=len(task_ids) > MAX_STEPS,
    )

    records = Steps(call, request.task_id, task_ids[:MAX_STEPS])
    if request.at_ms is None:
        due_ms = records.current()
    else:
        at_ms = min(request.at_ms, call.now_ms + _FURTHEST_AHEAD_MS)
        due_ms = records.before(at_ms + 1) or records.after(at_ms)
    if due_ms is None:
        return chain
    chain.due_at_ms = due_ms
    chain.previous_ms = records.before(due_ms)
    chain.next_ms = records.after(due_ms)
    statuses = _statuses(call, chain.steps, records, due_ms)
    for step in chain.steps:
        status = statuses[step.task_id]
        step.state = status.state
        step.run_id = status.run_id
        step.finding = status.finding.worded(zone)
    return chain


def _nearest(call: Call, task_id: str) -> list[str]:
    """Return the Tasks that are linked to this one, nearest first, until there are too many."""
    found = [task_id]
    level = [task_id]
    while level and len(found) <= MAX_STEPS:
        own_heads = chains.following(call.db, call.project_id, level)
        named = fan_in_upstreams.of_heads(call.db, own_heads).values()
        above = [upstream_id for task_ids in named for upstream_id in task_ids]
        below = [head.task_id for head in chains.followers(call.db, call.project_id, level)]
        level = [near_id for near_id in dict.fromkeys(above + below) if near_id not in found]
        level = _without_archived(call, level)
        found += level
    return found


def _without_archived(call: Call, task_ids: list[str]) -> list[str]:
    """Return the first of these Tasks that are in use. A few more than fit are looked at."""
    keys = [call.key(task_id) for task_id in task_ids[: 4 * MAX_STEPS]]
    tasks = definitions.tasks(call.db, keys)
    return [
        tasks[key].head.task_id for key in keys if key in tasks and not tasks[key].head.archived
    ]


def _in_order(call: Call, task_ids: list[str]) -> list[Step]:
    """Return a step for each Task, after those that it follows."""
    heads = chains.following(call.db, call.project_id, task_ids)
    named = fan_in_upstreams.of_heads(call.db, heads)
    links = defaultdict(list)
    for head in heads:
        upstream_ids = list(named[call.key(head.trigger_id)])
        link = Follows(trigger_id=head.trigger_id, on=head.event or "", task_ids=upstream_ids)
        links[head.task_id].append(link)
    steps = {task_id: Step(task_id=task_id, follows=links[task_id]) for task_id in sorted(task_ids)}

    graph = TopologicalSorter({task_id: step.upstream_ids() for task_id, step in steps.items()})
    graph.prepare()
    ordered = []
    while ready := sorted(graph.get_ready()):
        ordered += [steps[task_id] for task_id in ready if task_id in steps]
        graph.done(*ready)
    return ordered


def _statuses(call: Call, steps: list[Step], records: Steps, due_ms: int) -> dict[str, Status]:
    """Say how each step stands, passing what is under way and what failed down the chain."""
    coming = set(fan_ins.busy(call.db, call.project_id, [step.task_id for step in steps], due_ms))
    statuses: dict[str, Status] = {}
    for step in steps:
        if not coming.isdisjoint(step.upstream_ids()):
            coming.add(step.task_id)
        status = records.status(step.task_id, due_ms, is_coming=step.task_id in coming)
        if status.state == "not_due" and (blocker_id := _blocker(step, statuses)):
            # A manual Run's time is in no schedule, though its followers would have had it.
            blocked = Finding.of("step_blocked", task=step.task_id, upstream=blocker_id)
            status = Status("not_run", blocked)
        statuses[step.task_id] = status
    return statuses


def _blocker(step: Step, statuses: dict[str, Status]) -> str | None:
    """Return a Task that was due, and whose success a step needs and did not get."""
    needed = [task_id for link in step.follows if link.on != "failure" for task_id in link.task_ids]
    for task_id in needed:
        status = statuses.get(task_id)
        if status and status.state not in ("succeeded", "not_due", "waiting", "unknown"):
            return task_id
    return None
