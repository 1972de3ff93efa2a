"""What the Task editor asks for while it is open: an id for a name, and scripts to pick from."""

import posixpath
from collections.abc import Iterator
from itertools import islice

from starlette.responses import Response

from ql3.deployment.script_files import Item
from ql3.model.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from ql3.operations.tasks import named_tasks
from ql3.scripts import files
from ql3.web.visit import Visit, route

_MOST_SHOWN = 200


@route("/editor/id")
def suggested_id(visit: Visit) -> Response:
    """Show the id that a Task with this name would get."""
    name = visit.query.get("name", "").strip()
    task_id = visit.submit(named_tasks.suggest_id, {"name": name}) if name else ""
    return visit.page("editor_id.html", task_id=task_id)


@route("/editor/scripts")
def script_choices(visit: Visit) -> Response:
    """List the items of a folder whose names hold a text, or show how to run one of its files."""
    folder = visit.query.get("folder", "")
    name = visit.query.get("file")
    items = []
    script = None
    refusal = None
    try:
        items = list(islice(_matching(visit, folder, visit.query.get("text", "")), _MOST_SHOWN + 1))
        if name:
            script = visit.call(files.read, path=posixpath.join(folder, name))
    except (Conflict, Forbidden, Invalid, NotFound, TooLarge) as error:
        refusal = visit.say.error(error)
    return visit.page(
        "editor_scripts.html",
        folder=folder,
        parent=posixpath.dirname(folder),
        items=sorted(items[:_MOST_SHOWN], key=lambda item: not item.folder),
        has_more=len(items) > _MOST_SHOWN,
        script=script,
        refusal=refusal,
    )


def _matching(visit: Visit, folder: str, text: str) -> Iterator[Item]:
    """Yield the items of a folder whose names hold a text, in any case."""
    wanted = text.strip().casefold()
    after: str | None = ""
    while after is not None:
        page = visit.call(files.list_scripts, path=folder, after=after)
        yield from (item for item in page.items if wanted in item.name.casefold())
        after = page.next
