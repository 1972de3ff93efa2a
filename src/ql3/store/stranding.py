"""Finds stranded followers: among some Triggers, in a whole Project, or as a Plan leaves them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, TriggerHead, schedule_of
from ql3.model.tasks.plans import Plan, TriggerChange
from ql3.model.tasks.stranding import Cause, Link, Stranding, Upstream, strandings
from ql3.store import chains, definitions, fan_in_upstreams, notices
from ql3.store.database import Database

_UPSTREAMS_SAMPLED = 64


class Chains:
    """The chains of one Project, as they are stored."""

    def __init__(self, db: Database, schemas: Schemas, project_id: str) -> None:
        self._db = db
        self._schemas = schemas
        self._project_id = project_id

    def stranded(self, triggers: Iterable[Link]) -> list[Stranding]:
        """Return those of the Triggers that are stranded."""
        followers = [trigger for trigger in triggers if trigger.awaited_task_ids]
        upstreams: dict[str, Upstream] = {}
        task_ids = _awaited(followers)
        for _ in range(chains.MAX_DEPTH):
            if not task_ids:
                break
            level = self._upstreams(task_ids)
            upstreams |= level
            links = [link for upstream in level.values() for link in upstream.triggers]
            task_ids = _awaited(links).difference(upstreams)
        return strandings(followers, upstreams)

    def all_stranded(self) -> list[Stranding]:
        """Return all the stranded Triggers of the Project, those nearest to a break first."""
        suspects = self._halted_upstream_ids()
        # Damage shows in no head until the daemon meets it, so some upstreams are read too.
        sampled_ids = self._some_upstream_ids(_UPSTREAMS_SAMPLED)
        if sampled_ids:
            sampled_ids += self._some_fan_in_upstream_ids(_UPSTREAMS_SAMPLED)
        sample = self._upstreams(sampled_ids)
        for task_id, upstream in sample.items():
            if upstream.cause or any(link.state != "active" for link in upstream.triggers):
                suspects.add(task_id)
        return self.stranded(self.followers_below(suspects))

    def followers_below(self, task_ids: Collection[str]) -> list[Link]:
        """Return the active Triggers that follow these Tasks, directly or through others."""
        found: list[Link] = []
        seen = set(task_ids)
        for _ in range(chains.MAX_DEPTH):
            if not task_ids:
                break
            level = sorted(self._followers_of(task_ids))
            found += level
            task_ids = {link.task_id for link in level} - seen
            seen.update(task_ids)
        return list(dict.fromkeys(found))  # A fan-in may be reached at several depths.

    def exist(self) -> bool:
        """Return whether any Task follows another."""
        return bool(self._some_upstream_ids(limit=1))

    def links(self, heads: Collection[TriggerHead]) -> list[Link]:
        """Return the links of these Triggers, each with all the Tasks that it follows."""
        followed = fan_in_upstreams.of_heads(self._db, heads)
        return [Link.of(head, followed[head.project_id, head.trigger_id]) for head in heads]

    def _followers_of(self, task_ids: Collection[str]) -> list[Link]:
        heads = chains.followers(self._db, self._project_id, task_ids)
        return self.links([head for head in heads if head.state == "active"])

    def _halted_upstream_ids(self) -> set[str]:
        """Return the followed Tasks that are missing, are disabled, or have a stopped Trigger."""
        task_ids = self._db.values(
            """
            SELECT f.upstream_task_id
            FROM (
                SELECT DISTINCT upstream_task_id FROM triggers {index:triggers_awaiting}
                WHERE project_id = $project_id
                    AND event IS NOT NULL AND upstream_task_id IS NOT NULL
                UNION
                SELECT upstream_task_id FROM fan_in_upstreams WHERE project_id = $project_id
            ) f
            WHERE NOT EXISTS (
                SELECT 1 FROM tasks u {index:tasks_by_state}
                WHERE u.project_id = $project_id AND u.task_id = f.upstream_task_id
                    AND u.archived = FALSE AND u.enabled = TRUE
            ) OR EXISTS (
                SELECT 1 FROM triggers s {index:triggers_of_task}
                WHERE s.project_id = $project_id AND s.task_id = f.upstream_task_id
                    AND s.state IN ('stale', 'damaged', 'unsupported')
            )
            """,
            project_id=self._project_id,
        )
        return set(task_ids)

    def _some_upstream_ids(self, limit: int) -> list[str]:
        return self._db.values(
            """
            SELECT DISTINCT upstream_task_id FROM triggers {index:triggers_awaiting}
            WHERE project_id = $project_id AND event IS NOT NULL AND upstream_task_id IS NOT NULL
            ORDER BY upstream_task_id
            LIMIT $limit
            """,
            project_id=self._project_id,
            limit=limit,
        )

    def _some_fan_in_upstream_ids(self, limit: int) -> list[str]:
        return self._db.values(
            """
            SELECT DISTINCT upstream_task_id FROM fan_in_upstreams {index:fan_ins_of_upstream}
            WHERE project_id = $project_id
            ORDER BY upstream_task_id
            LIMIT $limit
            """,
            project_id=self._project_id,
            limit=limit,
        )

    def _upstreams(self, task_ids: Collection[str]) -> dict[str, Upstream]:
        """Read these Tasks with their Triggers."""
        if not task_ids:
            return {}
        keys = {task_id: (self._project_id, task_id) for task_id in task_ids}
        tasks = definitions.tasks(self._db, keys.values())
        triggers = definitions.triggers_of(self._db, keys.values())
        return {
            task_id: Upstream(
                cause=self._stored_cause(tasks.get(key)),
                triggers=[self._stored_link(trigger) for trigger in triggers[key]],
            )
            for task_id, key in keys.items()
        }

    def _stored_cause(self, current: CurrentTask | None) -> Cause | None:
        if current is None:
            return "missing"
        return self._cause(current.stored.intact(), archived=current.head.archived)

    def _cause(self, task: Task | None, *, archived: bool) -> Cause | None:
        """Return what keeps a Task from running at all. `task` is None if it is damaged."""
        if archived:
            return "archived"
        if task is None:
            return "damaged"
        if not task.enabled:
            return "disabled"
        return None if self._schemas.supports(task) else "unsupported"

    def _stored_link(self, trigger: CurrentTrigger) -> Link:
        """Return a Trigger's link, ahead of the daemon, which parks one only when it falls due."""
        (link,) = self.links([trigger.head])
        if link.state != "active" or schedule_of(trigger.stored, self._schemas):
            return link
        return link._replace(state="unsupported" if trigger.stored.intact() else "damaged")


class _PlannedChains(Chains):
    """The chains of one Project, as they will be once a Plan is written."""

    def __init__(self, db: Database, schemas: Schemas, project_id: str, plan: Plan) -> None:
        super().__init__(db, schemas, project_id)
        self._tasks = {change.task.task_id: change for change in plan.tasks}
        self._links = {change.trigger.trigger_id: _planned_link(change) for change in plan.triggers}
        self._links_by_task = defaultdict(list)
        for link in self._links.values():
            self._links_by_task[link.task_id].append(link)

    def affected_followers(self) -> list[Link]:
        """Return the followers that the Plan writes, and those below the Tasks that it touches."""
        written = [link for link in self._links.values() if link.awaited_task_ids]
        below = self.followers_below({*self._tasks, *self._links_by_task})
        return written + self._unwritten(below)

    def _unwritten(self, stored: list[Link]) -> list[Link]:
        """Return the links that the Plan leaves out. Their Task's new revision stops them."""
        links = []
        for link in stored:
            if link.trigger_id in self._links:
                continue
            is_fenced = link.task_id in self._tasks and link.state == "active"
            links.append(link._replace(state="stale") if is_fenced else link)
        return links

    def _upstreams(self, task_ids: Collection[str]) -> dict[str, Upstream]:
        planned = {}
        for task_id, stored in super()._upstreams(task_ids).items():
            change = self._tasks.get(task_id)
            planned[task_id] = Upstream(
                cause=self._cause(change.task, archived=change.archived)
                if change
                else stored.cause,
                triggers=self._unwritten(stored.triggers) + self._links_by_task.get(task_id, []),
            )
        return planned


def _planned_link(change: TriggerChange) -> Link:
    trigger = change.trigger
    return Link(
        trigger_id=trigger.trigger_id,
        task_id=trigger.task_id,
        state="active" if trigger.enabled else "disabled",
        upstream_task_ids=change.schedule.upstream_task_ids if change.schedule else (),
    )


def _awaited(links: Iterable[Link]) -> set[str]:
    return {task_id for link in links for task_id in link.awaited_task_ids}


def caused_by(db: Database, schemas: Schemas, project_id: str, plan: Plan) -> list[Stranding]:
    """Return the followers that a Plan strands, or writes stranded. Ask before it is written."""
    writes_followers = any(change.is_follower for change in plan.triggers)
    if not (writes_followers or Chains(db, schemas, project_id).exist()):
        return []
    planned = _PlannedChains(db, schemas, project_id, plan)
    after = planned.stranded(planned.affected_followers())
    if not after:
        return []
    before = Chains(db, schemas, project_id).stranded(stranding.follower for stranding in after)
    known = {stranding.follower.trigger_id for stranding in before}
    known.difference_update(change.trigger.trigger_id for change in plan.triggers)
    return [stranding for stranding in after if stranding.follower.trigger_id not in known]


def alerts(project_id: str, found: Iterable[Stranding]) -> list[notices.Alert]:
    """Return what a Project's channels may hear of these followers."""
    return [
        notices.Alert(project_id=project_id, topic="stale", finding=stranding.finding())
        for stranding in found
    ]


def alerts_below(
    db: Database, schemas: Schemas, heads: Iterable[TriggerHead]
) -> list[notices.Alert]:
    """Return the alerts for the followers that are stranded below Triggers which were parked."""
    task_ids_by_project = defaultdict(set)
    for head in heads:
        task_ids_by_project[head.project_id].add(head.task_id)
    found = []
    for project_id, task_ids in task_ids_by_project.items():
        stored = Chains(db, schemas, project_id)
        found += alerts(project_id, stored.stranded(stored.followers_below(task_ids)))
    return found
