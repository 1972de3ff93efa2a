"""Starting a Task from its row in the list, and stopping it from there or from its page."""

from urllib.parse import quote

from starlette.responses import Response

from ql3.operations.runs import runs, stops
from ql3.web.visit import Visit, route


@route("/tasks/start", "POST")
def start(visit: Visit) -> Response:
    """Queue a Run, and stay in the list."""
    task_id = visit.field("pressed")
    result = visit.call(runs.start, task_id=task_id)
    visit.learn_names([task_id])
    sentence = visit.say(
        "Queued Run {run} of {task}.", run=result.run.run_id, task=visit.say.task(task_id)
    )
    return _back(visit, task_id, [sentence], result.warnings)


@route("/tasks/stop", "POST")
def stop(visit: Visit) -> Response:
    """Stop all of a Task's Runs, and say how many that reached."""
    say = visit.say
    task_id = visit.field("pressed")
    result = visit.call(stops.stop, task_id=task_id)
    sentences = []
    if count := len(result.stopping_run_ids):
        sentences.append(say("Runs asked to stop: {count}.", count=count))
    if count := len(result.cancelled_run_ids):
        sentences.append(say("Waiting Runs cancelled: {count}.", count=count))
    if not sentences:
        sentences.append(say("No Run was under way any more."))
    return _back(visit, task_id, sentences, result.warnings)


def _back(visit: Visit, task_id: str, sentences: list[str], warnings: list[str]) -> Response:
    """Return to the Task's row, or to the top of the page if a warning must be seen there."""
    message = " ".join([*sentences, *map(visit.say.error, warnings)])
    if warnings:
        return visit.redirect(visit.back("/tasks"), message, tone="warn")
    return visit.redirect(f"{visit.back('/tasks')}#row-{quote(task_id)}", message)
