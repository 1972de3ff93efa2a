"""Variables. A value is shown only when someone asks for it, since each read is audited."""

from starlette.responses import Response

from ql3.model.errors import Invalid, NotFound
from ql3.model.fields import PAGE
from ql3.operations.variables import variables
from ql3.operations.variables.views import EntryView, VariableView
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route

_VARIABLES_PER_PAGE = 100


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
    return visit.page("variables.html", page=page, shown=shown, text=text, sharing=sharing)


def _matching_entries(variable: VariableView, text: str) -> list[tuple[int, EntryView]]:
    """Return the entries that fit a search, each with its position among all the entries."""
    return [
        (position, entry)
        for position, entry in enumerate(variable.entries)
        if text.casefold() in f"{variable.name}\n{entry.note}".casefold()
    ]


@route("/variables/entry", "POST")
def entry_form(visit: Visit) -> Response:
    """Show one entry's value for editing, or the list if the entry is gone."""
    variable = visit.call(variables.read, name=visit.field("name"))
    entries = {str(entry.entry_id): entry for entry in variable.entries}
    entry = entries.get(visit.field("entryId"))
    if entry is None:
        return visit.redirect(visit.url("/variables"))
    return visit.page("entry.html", variable=variable, entry=entry)


@route("/variables/add", "POST")
def add(visit: Visit) -> Response:
    """Add an entry to a Variable."""
    name = visit.field("name").strip()
    fields: dict[str, object] = {
        "name": name,
        "value": visit.field("value"),
        "note": visit.field("note"),
    }
    if _is_new(visit, name):
        fields |= _chosen_marks(visit, name)
    return done(visit, visit.back(), visit.submit(variables.add_entry, fields))


def _is_new(visit: Visit, name: str) -> bool:
    try:
        visit.call(variables.inspect, name=name)
    except NotFound:
        return True
    return False


def _chosen_marks(visit: Visit, name: str) -> dict[str, bool]:
    """Return the marks for a new Variable. Where some Task takes `*`, its kind must be chosen."""
    kind = visit.field("kind")
    if not kind and visit.call(variables.sharing).taken:
        raise Invalid("{name} is new, so choose whether it is private or shared", name=name)
    return {"shared": kind == "shared", "masked": not visit.field("unmasked")}


@route("/variables/mark", "POST")
def mark(visit: Visit) -> Response:
    """Mark the Variables that the form names."""
    fields: dict[str, object] = {"names": visit.form.getlist("name")}
    fields |= {key: visit.field(key) for key in ("shared", "masked") if visit.field(key)}
    return done(visit, visit.back("/variables"), visit.submit(variables.mark, fields))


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
