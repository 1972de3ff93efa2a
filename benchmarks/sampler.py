"""Times requests and commands, and prints their medians."""

import math
import resource
import time
from statistics import median

from harness import cpu_seconds, describe_spread

WARM_UP_SAMPLES = 4
MIN_SAMPLES = 3
SAMPLES_PER_ROUND = 5
BUDGET_PER_ROUND_MS = 1000


def time_ms(action, *arguments):
    """Return the milliseconds that a call takes."""
    started = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - started)


def report(title, samples, goal=None, cpu_ms=None):
    """Print the median and the spread of some samples."""
    middle = median(samples)
    remark = "over the goal" if goal and middle >= goal else ""
    cpu = "" if cpu_ms is None else f"CPU {cpu_ms:7,.1f}   "
    line = f"  {title:56} median {middle:7,.1f}   {cpu}{describe_spread(samples):26}{remark}"
    print(line.rstrip(), flush=True)


class Sampler:
    """Times a browser's requests, and reports them against a goal."""

    def __init__(self, browser, deployment, *, goal, rounds):
        self._browser = browser
        self._deployment = deployment
        self._goal = goal
        self._rounds = rounds

    def read(self, paths):
        """Time the fetching of each path."""
        for path in paths:
            self._sample(path, lambda turn, path=path: self._browser.fetch(path))

    def run(self, commands):
        """Time each command line."""
        for line in commands:
            self._sample(f"ql3 {line}", lambda turn, line=line: self._deployment.run(*line.split()))

    def write(self, method, path, make_body):
        """Time a write, and return its answers. `make_body` gets the number of the turn."""
        answers = []

        def send(turn):
            answers.append(self._browser.send(method, path, make_body(turn)))

        # Every turn is taken, since the next write may need what this one made in the same turn.
        self._sample(f"{method} {path}", send, budget_ms=math.inf)
        return answers

    def _sample(self, title, action, budget_ms=BUDGET_PER_ROUND_MS):
        """Time an action in turns. The first turns warm up, and what is slow gets fewer."""
        workers = self._deployment.workers()
        samples = []
        cpu_samples = []
        for turn in range(WARM_UP_SAMPLES + SAMPLES_PER_ROUND * self._rounds):
            if turn >= MIN_SAMPLES and sum(samples) >= budget_ms * self._rounds:
                break
            cpu_before = _cpu_ms(workers)
            samples.append(time_ms(action, turn))
            cpu_samples.append(_cpu_ms(workers) - cpu_before)
        warm_up = min(WARM_UP_SAMPLES, len(samples) // 2)
        report(title, samples[warm_up:], self._goal, median(cpu_samples[warm_up:]))


def _cpu_ms(workers):
    """Return the CPU time of these processes, and of the commands that have ended."""
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (cpu_seconds(workers) + commands.ru_utime + commands.ru_stime)
