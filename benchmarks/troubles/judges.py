"""The two judges, which hold the answers of `why` and of `status` against the facts."""

from collections import Counter
from typing import NamedTuple

from troubles import workload
from troubles.claims import Claim, truth_of_error
from troubles.facts import BLOCKING, EDGE, Span, Truth

_MINUTE = 60


class Fault(NamedTuple):
    """An answer that the facts contradict."""

    kind: str
    at: float
    words: str


class Judge:
    """Counts what it has checked in one deployment, and keeps the faults."""

    def __init__(self, facts):
        self.facts = facts
        self.counts = Counter()
        self.faults = []

    def _check_finding(self, finding, asked, due=None):
        claim = Claim(finding, asked)
        claim.due = claim.due or due
        truth = claim.truth(self.facts)
        self._count(truth, Fault(claim.code, claim.due or asked.start, finding["sentence"]))

    def _check_refusal(self, answer):
        """A command that gives no answer must at least give the true cause."""
        message = answer.body["message"]
        truth = truth_of_error(message, answer.asked, self.facts)
        self.counts["refusals"] += 1
        self._count(truth, Fault(answer.body["code"], answer.asked.start, message))

    def _count(self, truth, fault):
        self.counts[f"statements {truth.name.lower()}"] += 1
        if truth is Truth.FALSE:
            self.faults.append(fault)


class WhyJudge(Judge):
    """Every reason that `why` gives is the true one."""

    def check(self, questions):
        """Check all answers of one deployment."""
        due_times = {(question.task, question.due) for question in questions if question.due}
        self.counts["due times"] = len(due_times)
        for question in questions:
            answer = question.answer
            self.counts["answers by due time" if question.due else "answers on the present"] += 1
            if "findings" not in answer.body:
                self._check_refusal(answer)
                continue
            for finding in answer.body["findings"]:
                self._check_finding(finding, answer.asked, question.due)
            if question.due and not _is_about(question.due, answer.body["findings"]):
                self.faults.append(Fault("another due time", question.due, str(answer.body)))


def _is_about(due, findings):
    return any(
        finding["dueAtMs"] == due * 1000 or finding["code"] == "expired" for finding in findings
    )


class StatusJudge(Judge):
    """`status` exits 1 while work waits or a failure stands, and 0 once all is well."""

    def check(self, answers):
        """Check all answers of one deployment. By the last, it must have recovered."""
        for answer in answers:
            self.counts["checks"] += 1
            if "problems" not in answer.body:
                self._check_refusal(answer)
            for problem in answer.body.get("problems", []):
                self._check_finding(problem, answer.asked)
            self._check_exit_code(answer)
        last = answers[-1]
        if not self._is_all_well(last.asked):
            self.faults.append(Fault("no recovery", last.asked.start, str(last.body)))

    def _check_exit_code(self, answer):
        asked = answer.asked
        waiting = [task for task in workload.PERIODS if self._has_waited(task, asked)]
        failed = [task for task in workload.TASKS if self._failure_stands(task, asked)]
        if waiting:
            self._expect_red("waiting work", waiting, answer)
        if failed:
            self._expect_red("a failure", failed, answer)
        if self._is_all_well(asked):
            self.counts["had to be green"] += 1
            if answer.exit_code != 0:
                self.faults.append(Fault("red though all is well", asked.start, str(answer.body)))

    def _expect_red(self, reason, tasks, answer):
        """A problem of one Task does not stand in for another's. One of the whole daemon does."""
        self.counts[f"had to be red for {reason}"] += 1
        problems = answer.body.get("problems")
        named = {problem["values"].get("task") for problem in problems or []}
        is_general = problems is None or None in named
        unnamed = [] if is_general else [task for task in tasks if task not in named]
        if answer.exit_code != 1 or unnamed:
            words = f"exit code {answer.exit_code}, and nothing on {', '.join(unnamed or tasks)}"
            self.faults.append(Fault(f"silent on {reason}", answer.asked.start, words))

    def _has_waited(self, task, asked):
        """Tell whether a Task fell due over a minute ago, and has started no job since."""
        starts = [job.start for job in self.facts.jobs_of(task) if job.start < asked.end + EDGE]
        last_start = max(starts, default=self.facts.start)
        return bool(workload.due_times(task, last_start, asked.start - _MINUTE - EDGE))

    def _failure_stands(self, task, asked):
        """Tell whether some work has failed for good, and no job of the Task succeeded since."""
        jobs = [job for job in self.facts.jobs_of(task) if job.start < asked.end + EDGE]
        successes = [job.end for job in jobs if job.exit_code == 0 and job.end < asked.end]
        last_success = max(successes, default=0)
        last_tries = {job.due: job for job in jobs}
        return any(
            job.exit_code != 0 and last_success < job.end and self._known_at(job) < asked.start
            for job in last_tries.values()
        )

    def _known_at(self, job):
        """Return when a failure is final and recorded, given that no retry of it has come."""
        tries = len(self.facts.jobs_of(job.task, job.due))
        recorded = self.facts.next_chance(job.end)
        if tries > workload.TASKS[job.task].retries:
            return recorded + EDGE
        return self.facts.next_chance(recorded + workload.RETRY_DELAY) + EDGE

    def _is_all_well(self, asked):
        """Tell whether no trouble lasts, and the latest work of every Task has succeeded."""
        if self.facts.during(asked, *BLOCKING, "hanging", "failing"):
            return False
        return all(self._is_well(task, asked) for task in workload.TASKS)

    def _is_well(self, task, asked):
        settled = asked.start - EDGE
        jobs = [job for job in self.facts.jobs_of(task) if job.start < asked.end]
        ended = [job for job in jobs if job.end < settled]
        recent = [job for job in jobs if job.span.meets(Span(settled, asked.end))]
        if any(job.exit_code != 0 for job in ended[-1:] + recent):
            return False
        if task not in workload.PERIODS:
            return True
        due_times = workload.due_times(task, self.facts.start, settled - EDGE)
        return not due_times or any(job.due >= due_times[-1] for job in ended)
