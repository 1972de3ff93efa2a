"""Variables as wholes: their list, names and kinds. `entries` has the forms for their values."""

from urllib.parse import quote

from starlette.responses import Response

from ql3.model.errors import NotFound
from ql3.model.fields import PAGE
from ql3.model.variables import ENV_NAME
from ql3.operations.variables import editing, variables
from ql3.operations.variables.views import EntryView, VariableView
from ql3.web.pages.actions import done
from ql3.web.visit import Link, Offer, Visit, route

_VARIABLES_PER_PAGE = 100
_TASKS_NAMED = 5


@route("/variables")
def variable_list(visit: Visit) -> Response:
    """List the Variables whose names or notes hold the search text.

    Notes are encrypted with their values, so a search has to open the Variables, one page after
    another, until a page has a match.
    """
    text = visit.query.get("text", "").strip()
    limit = PAGE if text else _VARIABLES_PER_PAGE
    after = visit.after
    while True:
        page = visit.call(variables.list_variables, after=after, limit=limit)
        shown = {variable.name: _matching_entries(variable, text) for variable in page.items}
        page.items = [
            variable
            for variable in page.items
            if shown[variable.name] or text.casefold() in variable.name.casefold()
        ]
        if page.items or not page.next:
            break
        after = page.next
    visit.learn_names(task_id for variable in page.items for task_id in variable.tasks)
    sharing = visit.call(variables.sharing)
    return visit.page(
        "variables.html", page=page, shown=shown, text=text, sharing=sharing, ENV_NAME=ENV_NAME
    )


def _matching_entries(variable: VariableView, text: str) -> list[tuple[int, EntryView]]:
    """Return the entries that fit a search, each with its position among all the entries."""
    return [
        (position, entry)
        for position, entry in enumerate(variable.entries)
        if text.casefold() in f"{variable.name}\n{entry.note}".casefold()
    ]


@route("/variables/rename")
def rename_form(visit: Visit) -> Response:
    """Ask for a Variable's new name."""
    visit.require("variable.rename")
    variable = visit.call(variables.inspect, name=visit.query.get("name", ""))
    return visit.page("variable_name.html", variable=variable)


@route("/variables/rename", "POST")
def rename(visit: Visit) -> Response:
    """Rename a Variable. Ask first if Tasks get it, or if none could get it afterwards."""
    name, new_name = visit.field("name"), visit.field("newName").strip()
    if new_name != name:
        question = ask_about_name(visit, new_name)
        question = question or _ask_about_tasks(visit, name, visit.say("Rename it anyway"))
        if question:
            return question
    visit.call(variables.rename, name=name, new_name=new_name)
    # The result's warnings would only repeat the questions.
    return visit.redirect(_back_to(visit, new_name), visit.confirmation())


@route("/variables/delete", "POST")
def delete(visit: Visit) -> Response:
    """Delete a Variable. Ask first if Tasks get it."""
    name = visit.field("name")
    if question := _ask_about_tasks(visit, name, visit.say("Delete it anyway")):
        return question
    visit.call(variables.delete, name=name)
    return visit.redirect(visit.back("/variables"), visit.confirmation())


def _ask_about_tasks(visit: Visit, name: str, go_on: str) -> Response | None:
    """Ask whether Tasks are to lose a Variable. Return None if none gets it, or once agreed."""
    variable = None if visit.field("despiteTasks") else find(visit, name)
    if not variable or not variable.tasks:
        return None
    named = variable.tasks[:_TASKS_NAMED]
    visit.learn_names(named)
    tasks = visit.say.series([visit.say.task(task_id) for task_id in named])
    if named != variable.tasks:
        tasks = visit.say("{tasks} and more", tasks=tasks)
    return visit.refuse(
        visit.say(
            "These Tasks get {name}: {tasks}. Without it, those that name it fail, and the others "
            "run without its value. Nothing is changed yet.",
            name=name,
            tasks=tasks,
        ),
        offer=Offer(go_on, {"despiteTasks": "1"}),
        link=Link(visit.say("See the Tasks"), visit.url("/variables/tasks", name=name)),
    )


def ask_about_name(visit: Visit, name: str) -> Response | None:
    """Ask whether to use a name that no job can read. Return None for others, or once agreed."""
    editing.check(name, [])
    if ENV_NAME.fullmatch(name) or visit.field("despiteName") == name:
        return None
    return visit.refuse(
        visit.say(
            "Nothing is stored yet. A script cannot read a Variable called {name}: use only "
            "A to Z, digits and _, with no digit first, as in JD_COOKIE. "
            "An entry's note takes any text.",
            name=name,
        ),
        offer=Offer(visit.say("Use this name anyway"), {"despiteName": name}),
    )


def find(visit: Visit, name: str) -> VariableView | None:
    """Return a Variable without its values, or None."""
    try:
        return visit.call(variables.inspect, name=name)
    except NotFound:
        return None


def _back_to(visit: Visit, name: str) -> str:
    """Return the address of a Variable's card, in the list that the form came from."""
    return f"{visit.back('/variables')}#variable-{quote(name)}"


@route("/variables/mark", "POST")
def mark(visit: Visit) -> Response:
    """Mark the Variables that the form names."""
    fields: dict[str, object] = {"names": visit.form.getlist("name")}
    fields |= {key: visit.field(key) for key in ("shared", "masked") if visit.field(key)}
    result = visit.submit(variables.mark, fields)
    if not visit.field("stay"):
        return done(visit, visit.back("/variables"), result)
    return done(visit, _back_to(visit, visit.field("name")), result, said=_marked(visit))


def _marked(visit: Visit) -> str:
    """Say what a button on a Variable's card has done."""
    name = visit.field("name")
    if visit.field("shared") == "true":
        return visit.say("{name} is now shared.", name=name)
    if visit.field("shared"):
        return visit.say("{name} is now private.", name=name)
    if visit.field("masked") == "true":
        return visit.say("Logs now mask {name}.", name=name)
    return visit.say("Logs no longer mask {name}.", name=name)


@route("/variables/share")
def offer(visit: Visit) -> Response:
    """List the private Variables, and offer to share them."""
    return visit.page("share.html", names=visit.call(variables.sharing).private)


@route("/variables/tasks")
def receivers(visit: Visit) -> Response:
    """List the Tasks that receive a Variable."""
    variable = visit.call(variables.inspect, name=visit.query.get("name", ""))
    visit.learn_names(variable.tasks)
    return visit.page("receivers.html", variable=variable)
