"""The picture of a Task's chain."""

from starlette.responses import Response

from ql3.operations.runs import chain_steps
from ql3.operations.tasks import catalog
from ql3.web import chain_picture
from ql3.web.visit import Visit, route


@route("/task/chain")
def chain_page(visit: Visit) -> Response:
    """Draw the chain that a Task is in, with each step's state for one due time."""
    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    fields = {"taskId": view.task_id, "atMs": visit.query.get("at") or None}
    chain = visit.submit(chain_steps.show, fields)
    upstream_ids = [task_id for step in chain.steps for task_id in step.upstream_ids()]
    visit.learn_names({*upstream_ids, *(step.task_id for step in chain.steps)})
    picture = chain_picture.lay_out(chain.steps)

    def task_names(task_ids: list[str]) -> str:
        return ", ".join(map(visit.say.task, task_ids))

    return visit.page("chain.html", task=view, chain=chain, picture=picture, task_names=task_names)
