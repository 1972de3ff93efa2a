"""The pip and npm packages, and their mirrors."""

from starlette.responses import Response

from ql3.model.errors import Invalid
from ql3.model.secret_text import MARK
from ql3.scripts.packages import mirrors, operations
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route


@route("/scripts/packages")
def package_list(visit: Visit) -> Response:
    """Show the packages, with how their last install went, and the mirrors."""
    return visit.page(
        "packages.html",
        packages=visit.call(operations.list_packages),
        mirrors=visit.call(mirrors.list_mirrors) if visit.can("package.mirror") else [],
    )


@route("/scripts/packages/mirror", "POST")
def save_mirror(visit: Visit) -> Response:
    """Save a mirror's address if it was edited. Only the button for that removes a mirror."""
    back = visit.back("/scripts/packages")
    url = visit.field("url").strip()
    if visit.field("remove"):
        url = ""
    elif not url:
        raise Invalid("give the mirror's address")
    elif url == visit.field("shown"):
        return visit.redirect(back, visit.say("Nothing to change."))
    elif MARK in url and MARK in visit.field("shown"):
        raise Invalid("the *** stands for a hidden credential; write that out again")
    result = visit.submit(mirrors.set_mirror, {"manager": visit.field("manager"), "url": url})
    return done(visit, back, result)
