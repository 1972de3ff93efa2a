"""What one deployment goes through, and the questions that it is asked on the way."""

import time
from contextlib import ExitStack
from random import Random
from typing import NamedTuple

from troubles import workload
from troubles.causes import Causes
from troubles.facts import BLOCKING, EDGE, Facts
from troubles.machine import Answer, Machine

LONG_TROUBLES = (*BLOCKING, "hanging", "retention")
"""Each has a deployment of its own, so that no other trouble turns `status` red in its place."""

_LONG_SECONDS = 75
_SHORT_SECONDS = (9, 14)
_ASK_EVERY = 8
_REST_SECONDS = 8
_TIGHT_KEEP_RUNS = 30


class Question(NamedTuple):
    """A `why` that was asked, with its answer."""

    task: str
    due: int | None
    """None asks about the present."""
    answer: Answer


class Story:
    """One long trouble, followed by a seeded sequence of short ones."""

    def __init__(self, long_trouble, folder, options):
        self.name = long_trouble
        self.facts = Facts()
        self.questions = []
        self.statuses = []
        self._seconds = options.seconds
        self._random = Random(f"{options.seed} {long_trouble}")
        # Questions draw from another sequence, since their number depends on the machine's speed.
        self._question_random = Random(options.seed)
        self._asked_until = 0

        settings = {"QL3_CONCURRENCY": str(workload.CONCURRENCY)}
        settings["QL3_MISFIRE_GRACE"] = self._random.choice(["3s", "60s"])
        if long_trouble == "retention":
            self.facts.keep_runs = _TIGHT_KEEP_RUNS
            settings |= {"QL3_KEEP_RUNS": str(_TIGHT_KEEP_RUNS), "QL3_LOG_TOTAL": "64K"}
        self.machine = Machine(folder / long_trouble, options.ql3, settings)
        self._causes = Causes(self.machine, self.facts, self._random)

    def play(self):
        """Go through the troubles, let the deployment recover, and ask about every due time."""
        machine = self.machine
        deadline = time.time() + self._seconds
        machine.apply({"service": workload.manifest_tasks(machine.folder)["service"]})
        machine.boot()
        machine.start_daemon()
        machine.apply(workload.manifest_tasks(machine.folder))
        self.facts.start = time.time()
        self._asked_until = self.facts.start
        self._rest()

        self._long_trouble()
        self._rest()
        episodes = [self._one, self._two, self._two, self._edit_during_retry, self._reboots]
        while time.time() < deadline:
            self._random.shuffle(episodes)
            for episode in episodes:
                if time.time() < deadline:
                    episode()
                    self._rest()

        self._watch(max(workload.PERIODS.values()))
        self._ask_about_due_times(after=self.facts.start)
        self._ask_status()
        machine.cut_power()
        self.facts.read_marks(machine.folder / "marks")

    def _long_trouble(self):
        causes = self._causes
        if self.name == "hanging":
            with causes.hanging("slow"), causes.hanging("flood"):
                self._watch(_LONG_SECONDS, tasks=["slow", "flood", "tick"])
        elif self.name == "retention":
            with causes.failing("manual"):
                self.machine.ql3("task", "run", "manual")
                self._watch(_REST_SECONDS, tasks=["manual"])
            self._watch(_LONG_SECONDS, tasks=["manual"])
            self.machine.ql3("task", "run", "manual")
        else:
            self._cause(self.name, _LONG_SECONDS)

    def _one(self):
        self._cause(self._random.choice(BLOCKING), self._short_seconds())

    def _cause(self, kind, seconds):
        """Cause one trouble, in which a job that was running comes to its end."""
        with ExitStack() as hang:
            hang.enter_context(self._causes.hanging("slow"))
            time.sleep(workload.PERIODS["slow"])
            with getattr(self._causes, kind)():
                hang.close()
                self._watch(seconds)
                self._ask_why("slow")

    def _two(self):
        """Cause one trouble, and another just before the first ends."""
        first_kind = self._random.choice([kind for kind in BLOCKING if kind != "down"])
        # A frozen daemon may hold the lock itself.
        excluded = (first_kind, "locked") if first_kind == "frozen" else (first_kind,)
        second_kind = self._random.choice([kind for kind in BLOCKING if kind not in excluded])
        with ExitStack() as first:
            first.enter_context(getattr(self._causes, first_kind)())
            self._watch(self._short_seconds())
            with getattr(self._causes, second_kind)():
                first.close()
                self._watch(self._short_seconds())

    def _edit_during_retry(self):
        period = workload.PERIODS["flaky"]
        with self._causes.failing("flaky"):
            time.sleep(-time.time() % period + 1)
            self._causes.edit("flaky")
            self._ask_why("flaky")
            self._watch(2 * workload.RETRY_DELAY, tasks=["flaky", "rescue"])

    def _reboots(self):
        """Reboot twice. The second time, the job that starts at each boot is still running."""
        with self._causes.hanging("service"):
            for _ in range(2):
                with self._causes.rebooting():
                    time.sleep(self._random.uniform(0, 5))
                self._watch(2 * EDGE, tasks=["service"])

    def _short_seconds(self):
        return self._random.uniform(*_SHORT_SECONDS)

    def _rest(self):
        self._watch(_REST_SECONDS)
        self._ask_about_due_times(after=self._asked_until)

    def _watch(self, seconds, tasks=tuple(workload.PERIODS)):
        """Let time pass. Ask `status` and one `why` at intervals, and at the end."""
        end = time.time() + seconds
        while (left := end - time.time()) > 0:
            time.sleep(min(left, _ASK_EVERY))
            self._ask_status()
            self._ask_why(self._question_random.choice(tasks))

    def _ask_status(self):
        self.statuses.append(self.machine.ask("status"))

    def _ask_why(self, task):
        self.questions.append(Question(task=task, due=None, answer=self.machine.ask("why", task)))

    def _ask_about_due_times(self, after):
        self._asked_until = time.time() - EDGE
        for task in workload.PERIODS:
            for due in workload.due_times(task, after, self._asked_until):
                answer = self.machine.ask_why_by_http(task, due)
                self.questions.append(Question(task=task, due=due, answer=answer))
