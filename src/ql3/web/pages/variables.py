"""Variables. A value is drawn only when someone asks for it, since each read is audited."""

from starlette.responses import Response

from ql3.model.errors import Invalid
from ql3.model.fields import PAGE
from ql3.operations.variables import variables
from ql3.web.backend import http_status
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route


@route("/variables")
def variable_list(visit: Visit) -> Response:
    return _list(visit)


def _list(visit: Visit, status: int = 200, **context: object) -> Response:
    text, after = visit.query.get("text", "").strip(), visit.query.get("after", "")
    # Notes are encrypted with their values, so a search has to open the Variables, a page after another.
    while True:
        page = visit.call(variables.list_variables, after=after, limit=PAGE if text else 100)
        shown = {each.name: _matching(each, text.casefold()) for each in page.items}
        page.items = [
            each
            for each in page.items
            if shown[each.name] or text.casefold() in each.name.casefold()
        ]
        if page.items or not (after := page.next or ""):
            return visit.page(
                "variables.html", status, page=page, shown=shown, text=text, **context
            )


def _matching(variable: variables.VariableView, text: str) -> list[tuple[int, variables.EntryView]]:
    """With each entry, how many come before it."""
    return [
        pair
        for pair in enumerate(variable.entries)
        if text in f"{variable.name}\n{pair[1].note}".casefold()
    ]


@route("/variables/entry", "POST")
def entry_form(visit: Visit) -> Response:
    variable = visit.call(variables.read, name=visit.field("name"))
    entries = [each for each in variable.entries if str(each.entry_id) == visit.field("entryId")]
    return (
        visit.page("entry.html", variable=variable, entry=entries[0])
        if entries
        else visit.redirect(visit.url("/variables"))
    )


@route("/variables/add", "POST")
def add(visit: Visit) -> Response:
    fields = {
        "name": visit.field("name").strip(),
        **{name: visit.field(name) for name in ("value", "note", "mutationId")},
    }
    try:
        return done(visit, visit.back(), visit.submit(variables.add_entry, fields))
    except Invalid as error:  # The form again, since a pasted value may be hard to get twice.
        return _list(visit, http_status(error), flash=("bad", visit.say.error(error)))
