"""Variables. A value is drawn only when someone asks for it, since each read is audited."""

from starlette.responses import Response

from ql3.admin import variables
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route


@route("/variables")
def variable_list(visit: Visit) -> Response:
    return visit.page(
        "variables.html", page=visit.call(variables.list_variables, after=visit.query.get("after", ""), limit=100)
    )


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
    return done(visit, visit.back(), visit.submit(variables.add_entry, fields))
