"""Real daemons on machines that exist only in this process: one on SQLite, two on PostgreSQL."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from ql3.daemon import dispatcher, guard, loop
from ql3.deployment.folder import Deployment
from ql3.model.errors import Busy
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import MINUTE, SECOND
from ql3.operations.service import Service
from support.simulation import faults, machine
from support.simulation.runner import StandInRunner
from support.simulation.workflows.record import WorkflowJob
from support.world import START

_NO_SLEEP = 0.005
_CLUSTER = {"profile": "cluster", "lease": 90 * SECOND, "fence_after": MINUTE}


class WorkflowRunner(StandInRunner):
    """Gives each job the length and the result that `plan_job` chooses."""

    def __init__(self, world, record, plan_job):
        super().__init__(world, record)
        self._plan_job = plan_job

    def start(self, specs, not_before_ms=None):
        for spec in specs:
            assert self._held[spec.attempt] is None, "an Attempt was started twice"
            task_id, version, *locks = spec.argv[-1].split()
            due = datetime.fromisoformat(spec.environment["QL3_SCHEDULED_FOR"])
            behaviour, length_ms = self._plan_job()
            job = WorkflowJob(
                attempt=spec.attempt,
                task_id=task_id,
                behaviour=behaviour,
                fenced=spec.fenced,
                started_ms=not_before_ms or self._world.now_ms,
                due_ms=int(due.timestamp()) * SECOND,
                version=int(version),
                locks=locks,
                ends_at_ms=self._world.now_ms + length_ms,
            )
            self._held[spec.attempt] = job
            self._ledger.new_jobs.append(job)

    def stop(self, attempt):
        if job := self._held.get(attempt):
            job.is_stopping = True

    def forget(self, attempt):
        del self._held[attempt]

    def advance(self):
        now_ms = self._world.now_ms
        for job in self.alive():
            if job.fenced and now_ms >= self._fence_ms:
                self.end(job, "lost", problem="fenced")
            elif job.is_stopping:
                self.end(job, "cancelled")
            elif now_ms >= job.ends_at_ms:
                self.end(job, job.behaviour)


class Node:
    """A machine, whose jobs outlive its daemon."""

    def __init__(self, world, deployment, runner):
        self._world = world
        self._db = None
        self._daemon = None
        self.deployment = deployment
        self.runner = runner

    def __repr__(self):
        return self.deployment.node_name

    @property
    def is_up(self):
        """Whether it has a daemon."""
        return self._daemon is not None

    def start(self):
        """Start a daemon, which has yet to take a turn."""
        self._db = self._world.connect()
        self._daemon = loop.Daemon(self._db, self.deployment, Schemas())

    def take_turn(self):
        """Let the daemon take one turn, and tell whether it wants another at once."""
        try:
            return self._daemon.step() <= _NO_SLEEP
        except faults.Killed:
            self.kill()
            return True

    def kill(self):
        """End the daemon without a word."""
        self._db.close()
        self._daemon = None

    def kill_at_commit(self, *, commits_before, committed):
        """Have the daemon die just before, or just after, one of its next commits."""
        faults.kill_at_commit(self._db, commits_before=commits_before, committed=committed)

    def cut_power(self):
        """End the daemon and its jobs."""
        self.kill()
        for job in self.runner.alive():
            self.runner.end(job, "lost", problem="machine_restarted")


class Machines:
    """The nodes of a World. A duty that fails is a fault, so its error is let through."""

    def __init__(self, world, record, plan_job, concurrency):
        self._world = world
        self._patches = pytest.MonkeyPatch()
        lone = world.deployment
        settings = [replace(lone.settings, concurrency=concurrency)]
        if world.url:
            machine.keep_keys_in_files(self._patches.setattr, lone)
            root = lone.settings.root
            settings = [
                replace(settings[0], root=f"{root}-{name}", node_name=name, **_CLUSTER)
                for name in ("one", "two")
            ]
        self.nodes = [
            Node(world, Deployment(of_node), WorkflowRunner(world, record, plan_job))
            for of_node in settings
        ]
        for node in self.nodes:
            node.deployment.make_folders()
        world.service = Service(world.db, self.nodes[0].deployment)
        self._replace_the_machines()

    def _replace_the_machines(self):
        patch = self._patches.setattr
        machine.replace_clocks(patch, uptime=self._uptime, boot_time=self._uptime)
        machine.keep_memory(patch)
        runners = {node.deployment.node_name: node.runner for node in self.nodes}
        patch(dispatcher, "LocalRunner", lambda deployment, **_: runners[deployment.node_name])
        fail = guard.Guard.fail

        def fail_only_if_busy(duty, error, **times):
            if not isinstance(error, Busy):
                raise error
            return fail(duty, error, **times)

        patch(guard.Guard, "fail", fail_only_if_busy)

    def _uptime(self):
        return (self._world.now_ms - START) / SECOND

    def up(self):
        """Return the nodes that have a daemon."""
        return [node for node in self.nodes if node.is_up]

    def close(self):
        """Give the real machine back."""
        self._patches.undo()
        self._world.close()
