"""The Project's people: adding and removing them, their roles, and their sign-in links."""

from starlette.responses import Response

from ql3.model.access import user_names
from ql3.model.access.roles import up_to
from ql3.model.units import DAY
from ql3.operations.access import accounts, people
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route

_INVITATION_LIFETIME_MS = 3 * DAY


@route("/settings/people")
def people_page(visit: Visit, link: accounts.Link | None = None) -> Response:
    """List the Project's people, under a sign-in link that was just issued."""
    page = visit.call(people.list_users, after=visit.after)
    return visit.page("people.html", page=page, roles=up_to(visit.me.role), link=link)


@route("/settings/people/invite", "POST")
def invite(visit: Visit) -> Response:
    """Give someone a role, and a sign-in link unless they have a way in."""
    user_id = user_names.normalized(visit.field("userId"))
    result = visit.call(people.set_role, user_id=user_id, role=visit.field("role"), only_new=True)
    if result.needs_owners_link or result.is_disabled:
        added = visit.say("Added {user}, who cannot sign in yet.", user=user_id)
        reasons = map(visit.say.message, result.sentences())
        return visit.redirect(visit.back(), " ".join([added, *reasons]), tone="warn")
    if result.in_other_projects:
        return done(visit, visit.back(), result)
    return new_link(visit)


@route("/settings/people/link", "POST")
def new_link(visit: Visit) -> Response:
    """Issue a sign-in link for someone, and show it this once."""
    user_id = visit.field("userId")
    link = visit.call(accounts.issue_link, user_id=user_id, lifetime_ms=_INVITATION_LIFETIME_MS)
    return people_page(visit, link)


@route("/settings/people/role", "POST")
def change_role(visit: Visit) -> Response:
    """Change someone's role. A page that is out of date brings nobody back who was removed."""
    user_id = visit.field("userId")
    role = visit.field("role")
    result = visit.call(people.set_role, user_id=user_id, role=role, only_existing=True)
    return done(visit, visit.back(), result)


@route("/settings/people/remove", "POST")
def remove(visit: Visit) -> Response:
    """Remove someone from the Project."""
    result = visit.call(people.set_role, user_id=visit.field("userId"), role=None)
    return done(visit, visit.back(), result)
