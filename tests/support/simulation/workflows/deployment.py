"""A deployment whose every operation and turn goes on the record, and before the judges."""

from concurrent.futures import ThreadPoolExecutor

from ql3.model.units import SECOND
from ql3.operations.runs import gaps
from support.simulation.workflows import judges
from support.simulation.workflows.nodes import Machines, Node
from support.simulation.workflows.record import Record

TICK_MS = 15 * SECOND
_OFF_THE_MINUTE_MS = 5 * SECOND
"""Keeps every action apart from the due times, at which two orders of events would be right."""
_MOST_TURNS_AT_ONCE = 100


class JudgedDeployment:
    """With `racing`, turns and operations run in threads at once, so a seed may not repeat."""

    def __init__(self, world, random, plan_job, *, racing):
        world.now_ms += _OFF_THE_MINUTE_MS
        self.world = world
        self._tick_ms = world.now_ms
        self.record = Record(world)
        self._random = random
        self.racing = racing
        self._token = world.sign_in("judge", "owner")
        self.machines = Machines(world, self.record, plan_job, concurrency=random.choice([2, 4, 8]))

    def read(self, operation, **fields):
        """Call an operation that changes nothing."""
        return self.world.call(operation, self._token, **fields)

    def write(self, operation, **fields):
        """Call an operation as a step. In a race, the daemons take a turn meanwhile."""
        self.record.begin_step()
        rivals = self.machines.up() if self.racing else []
        with ThreadPoolExecutor() as pool:
            turns = [pool.submit(node.take_turn) for node in rivals]
            try:
                return self.world.call(operation, self._token, **fields)
            finally:
                for turn in turns:
                    turn.result()
                # Nothing tells whether a rival's job started before the operation or after it.
                self._end_step(judged=not rivals)

    def take_turns(self, nodes):
        """Let nodes take a turn each, and tell whether there is more to do at once."""
        if self.racing and len(nodes) > 1:
            self.record.begin_step()
            with ThreadPoolExecutor() as pool:
                answers = list(pool.map(Node.take_turn, nodes))
            self._end_step()
            return any(answers) or self.record.has_changed
        has_more = False
        for node in self._random.sample(nodes, len(nodes)):
            self.record.begin_step()
            has_more |= node.take_turn()
            self._end_step()
            has_more |= self.record.has_changed
        return has_more

    def settle(self):
        """Let the daemons work until they would sleep, and tell whether one is left."""
        for _ in range(_MOST_TURNS_AT_ONCE):
            if not self.take_turns(self.machines.up()):
                return bool(self.machines.up())
        raise AssertionError("the daemons do not come to rest")

    def advance(self):
        """Move the clock by a tick, in which jobs end, and which no daemon has yet seen."""
        self._tick_ms += TICK_MS
        self.world.now_ms = self._tick_ms
        for node in self.machines.nodes:
            node.runner.advance()

    def tick(self):
        """Move the clock by a tick, and let the daemons do all that it brings."""
        before_ms = self.world.now_ms
        first_step = self.record.step + 1
        self.advance()
        if self.settle():
            judges.judge_scheduled_times(self.record, after_ms=before_ms, first_step=first_step)
            judges.judge_followers(self.record)

    def judge_gaps(self, task_id):
        """Compare what `gaps` lists for a Task with the record."""
        page = self.read(gaps.list_gaps, task_id=task_id)
        judges.judge_gaps(self.record, task_id, page.items)

    def _end_step(self, *, judged=True):
        self.record.end_step()
        if judged:
            judges.judge_step(self.record)
        self.world.now_ms += 1  # A daemon polls for the last millisecond before a due time.
