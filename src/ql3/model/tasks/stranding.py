"""Which followers wait in vain, because a Task further up their chain cannot fire.

This is worked out from the Tasks whenever it is asked, so it ends as soon as the Task is back.
A Task that only people start strands nobody, and neither does one with a Trigger that still fires.
A fan-in is stranded by any one of its Tasks.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from ql3.model.findings import Finding
from ql3.model.tasks.heads import TriggerHead, TriggerState

Cause = Literal["archived", "disabled", "stale", "damaged", "unsupported", "missing"]

_STOPPED: tuple[Literal["damaged", "unsupported", "stale"], ...] = (
    "damaged",
    "unsupported",
    "stale",
)


class Link(NamedTuple):
    """What a chain needs to know of a Trigger."""

    trigger_id: str
    task_id: str
    state: TriggerState
    upstream_task_ids: tuple[str, ...]

    @classmethod
    def of(cls, head: TriggerHead, upstream_task_ids: tuple[str, ...]) -> "Link":
        """Return the link of a Trigger that follows these Tasks."""
        return cls(
            trigger_id=head.trigger_id,
            task_id=head.task_id,
            state=head.state,
            upstream_task_ids=upstream_task_ids,
        )

    @property
    def awaited_task_ids(self) -> tuple[str, ...]:
        """The Tasks that it follows, if it is active."""
        return self.upstream_task_ids if self.state == "active" else ()


class Upstream(NamedTuple):
    """What a chain needs to know of a Task that is followed."""

    cause: Cause | None
    """What keeps it from running at all, even by hand."""
    triggers: list[Link]


class Break(NamedTuple):
    """The Task at which a chain stops, and why."""

    task_id: str
    cause: Cause


class Stranding(NamedTuple):
    """An active Trigger that waits for a Task which cannot fire."""

    follower: Link
    at: Break

    def finding(self) -> Finding:
        """Say which Task the follower depends on, and what is wrong with that one."""
        return Finding.of(
            f"stranded_{self.at.cause}",
            task=self.follower.task_id,
            trigger=self.follower.trigger_id,
            upstream=self.at.task_id,
        )


def strandings(followers: Iterable[Link], upstreams: Mapping[str, Upstream]) -> list[Stranding]:
    """Return the stranded ones among these Triggers. A Task outside `upstreams` is sound."""
    breaks = _breaks(upstreams)
    found = []
    for follower in followers:
        broken = [breaks[task_id] for task_id in follower.awaited_task_ids if task_id in breaks]
        if broken:
            found.append(Stranding(follower=follower, at=broken[0]))
    return found


def _breaks(upstreams: Mapping[str, Upstream]) -> dict[str, Break]:
    """Return the break behind each Task that cannot fire, passing each one down its chains."""
    breaks = {}
    live_triggers = {}
    followers = defaultdict(list)
    for task_id, upstream in sorted(upstreams.items()):
        active = [trigger for trigger in upstream.triggers if trigger.state == "active"]
        cause = upstream.cause
        if not (cause or active):
            cause = _worst_state(upstream.triggers)
        if cause:
            breaks[task_id] = Break(task_id=task_id, cause=cause)
            continue
        live_triggers[task_id] = {trigger.trigger_id for trigger in active}
        for trigger in active:
            for upstream_id in trigger.upstream_task_ids:
                followers[upstream_id].append(trigger)

    pending = list(breaks)
    while pending:
        broken_id = pending.pop()
        for trigger in followers[broken_id]:
            task_id = trigger.task_id
            live_triggers[task_id].discard(trigger.trigger_id)
            if not live_triggers[task_id] and task_id not in breaks:
                breaks[task_id] = breaks[broken_id]
                pending.append(task_id)
    return breaks


def _worst_state(triggers: list[Link]) -> Cause | None:
    """Return the gravest state among Triggers that are meant to fire, and do not."""
    states = {trigger.state for trigger in triggers}
    return next((state for state in _STOPPED if state in states), None)
