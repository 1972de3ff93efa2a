"""A Variable's entries. A value is shown only when someone asks, since each read is audited."""

import re
from hashlib import sha256

from starlette.responses import Response

from ql3.model.errors import Invalid
from ql3.operations.variables import variables
from ql3.web.pages.actions import done, offer_to_replace
from ql3.web.pages.variables import ask_about_name, find
from ql3.web.visit import Visit, route


@route("/variables/add", "POST")
def add(visit: Visit) -> Response:
    """Add an entry to a Variable."""
    name = visit.field("name").strip()
    value = _typed_value(visit)
    if not value:
        raise Invalid("the value is empty")
    fields: dict[str, object] = {"name": name, "value": value, "note": visit.field("note")}
    if find(visit, name) is None:
        if question := ask_about_name(visit, name):
            return question
        fields |= _chosen_marks(visit, name)
    return done(visit, visit.back(), visit.submit(variables.add_entry, fields))


def _chosen_marks(visit: Visit, name: str) -> dict[str, bool]:
    """Return the marks for a new Variable. Where some Task takes `*`, its kind must be chosen."""
    kind = visit.field("kind")
    if not kind and visit.call(variables.sharing).taken:
        raise Invalid("{name} is new, so choose whether it is private or shared", name=name)
    return {"shared": kind == "shared", "masked": not visit.field("unmasked")}


@route("/variables/arrange", "POST")
def arrange(visit: Visit) -> Response:
    """Move an entry, or turn it on or off, and return to its row."""
    name = visit.field("name")
    if visit.field("position"):
        change = {"position": visit.field("position")}
        said = visit.say("Moved the entry of {name} up.", name=name)
    elif visit.field("enabled") == "true":
        change = {"enabled": "true"}
        said = visit.say("Turned on the entry of {name}.", name=name)
    else:
        change = {"enabled": visit.field("enabled")}
        said = visit.say("Turned off the entry of {name}.", name=name)
    result = visit.submit(variables.edit_entry, _which_entry(visit) | change)
    return done(visit, _back_to_row(visit), result, said=said)


@route("/variables/entry", "POST")
def form(visit: Visit) -> Response:
    """Show one entry's value for editing."""
    variable = visit.call(variables.read, name=visit.field("name"))
    entries = {str(entry.entry_id): entry for entry in variable.entries}
    entry = entries.get(visit.field("entryId"))
    if entry is None:
        return visit.refuse(visit.say("Someone has removed this entry. Load the page again."))
    return visit.page("entry.html", variable=variable, entry=entry, digest=_digest)


@route("/variables/save", "POST")
def save(visit: Visit) -> Response:
    """Save only what was edited, so that a new note never brings back a replaced value."""
    value, note = _typed_value(visit), visit.field("note")
    change: dict[str, str] = {}
    if _digest(value) != visit.field("seenValue"):
        change |= {"value": value, "seenVersion": visit.field("seenVersion")}
    if _digest(note) != visit.field("seenNote"):
        change["note"] = note.rstrip("\n")
    if not change:
        return visit.redirect(_back_to_row(visit), visit.say("Nothing to change."))
    try:
        result = visit.submit(variables.edit_entry, _which_entry(visit) | change)
    except variables.ValueChanged:
        return _changed_meanwhile(visit)
    return done(visit, _back_to_row(visit), result)


def _changed_meanwhile(visit: Visit) -> Response:
    variable = visit.call(variables.inspect, name=visit.field("name"))
    return offer_to_replace(
        visit,
        visit.say("This value was changed while you were editing. Yours is not saved yet."),
        seen={"seenVersion": str(variable.version)},
        theirs=visit.url("/variables", text=variable.name),
    )


def _typed_value(visit: Visit) -> str:
    """Return the form's value. A final line break mostly comes with a paste, and is dropped."""
    value = visit.field("value")
    return value if visit.field("keepLineBreak") else value.rstrip("\n")


def _digest(text: str) -> str:
    """Return what tells whether a text was edited. A browser changes its line breaks anyway."""
    return sha256(re.sub(r"\r\n?", "\n", text).encode()).hexdigest()


def _which_entry(visit: Visit) -> dict[str, str]:
    return {"name": visit.field("name"), "entryId": visit.field("entryId")}


def _back_to_row(visit: Visit) -> str:
    return f"{visit.back('/variables')}#entry-{visit.field('entryId')}"
