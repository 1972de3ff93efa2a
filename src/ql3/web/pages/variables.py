"""Variables. A value is shown only when someone asks for it, since each read is audited."""

from starlette.responses import Response

from ql3.model.errors import Invalid
from ql3.model.fields import PAGE
from ql3.operations.variables import variables
from ql3.operations.variables.views import EntryView, VariableView
from ql3.web.backend import http_status
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route

_VARIABLES_PER_PAGE = 100


@route("/variables")
def variable_list(visit: Visit, status: int = 200, **context: object) -> Response:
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
    return visit.page("variables.html", status, page=page, shown=shown, text=text, **context)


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
    fields = {
        "name": visit.field("name").strip(),
        "value": visit.field("value"),
        "note": visit.field("note"),
        "mutationId": visit.field("mutationId"),
    }
    try:
        result = visit.submit(variables.add_entry, fields)
    except Invalid as error:
        # Show the filled form again, since a pasted value may be hard to get twice.
        return variable_list(visit, http_status(error), flash=visit.error_flash(error))
    return done(visit, visit.back(), result)
