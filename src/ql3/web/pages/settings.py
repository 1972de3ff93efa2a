"""People, tokens, notification channels, the audit log, nodes and backups."""

import shutil
import tempfile

from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from ql3.model.access.credentials import MANAGING_SCOPES, SCOPES
from ql3.model.access.roles import LEAST_ROLE, ROLES
from ql3.model.errors import Forbidden
from ql3.model.units import DAY, moment
from ql3.operations.access import accounts, apps, credentials, people
from ql3.operations.health import channels, nodes
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route


def _roles(visit: Visit) -> tuple[str, ...]:
    return ROLES[: ROLES.index(visit.me.role or "viewer") + 1]


@route("/settings/people")
def people_page(visit: Visit) -> Response:
    return _people(visit, None)


def _people(visit: Visit, link: accounts.Link | None) -> Response:
    page = visit.call(people.list_users, after=visit.query.get("after", ""))
    return visit.page("people.html", page=page, roles=_roles(visit), link=link)


@route("/settings/people", "POST")
def invite(visit: Visit) -> Response:
    user_id = visit.field("userId").strip()
    if role := visit.field("role"):
        adding = "invite" in visit.form
        result = visit.call(
            people.set_role, user_id=user_id, role=None if role == "none" else role, only_new=adding
        )
        if result.status != "created" or not visit.field("invite"):
            return done(visit, visit.back(), result)
    return _people(visit, visit.call(accounts.issue_link, user_id=user_id, lifetime_ms=3 * DAY))


@route("/settings/tokens")
def tokens_page(visit: Visit) -> Response:
    return _tokens(visit, None)


def _tokens(visit: Visit, issued: credentials.Issued | None) -> Response:
    page = visit.call(credentials.list_credentials, after=visit.query.get("after", ""))
    return visit.page("tokens.html", page=page, roles=_roles(visit), issued=issued)


@route("/settings/tokens", "POST")
def add_token(visit: Visit) -> Response:
    fields = {
        name: visit.field(name).strip() or None
        for name in ("role", "taskId", "lifetimeMs", "mutationId")
    }
    stated = {**fields, "name": visit.field("name").strip(), "manage": bool(visit.field("manage"))}
    if fields["taskId"]:  # A webhook has no use for a lesser role, nor for a greater one.
        stated["role"] = LEAST_ROLE["run.start"]
    return _tokens(visit, visit.submit(credentials.add_token, stated))


@route("/settings/apps")
def apps_page(visit: Visit) -> Response:
    return _apps(visit, None)


def _apps(visit: Visit, added: apps.AppAdded | None) -> Response:
    page = visit.call(
        credentials.list_credentials, kinds=["app"], after=visit.query.get("after", "")
    )
    return visit.page("apps.html", page=page, added=added, scopes=SCOPES, managing=MANAGING_SCOPES)


@route("/settings/apps", "POST")
def add_app(visit: Visit) -> Response:
    fields = {name: visit.field(name).strip() for name in ("name", "mutationId")}
    lists = {
        "scopes": visit.form.getlist("scopes"),
        "variables": visit.field("variables").replace(",", " ").split(),
    }
    return _apps(visit, visit.submit(apps.add, {**fields, **lists}))


@route("/settings/channels")
def channels_page(visit: Visit) -> Response:
    return visit.page("channels.html", channels=visit.call(channels.list_channels))


@route("/settings/channels/test", "POST")
def test_channel(visit: Visit) -> Response:
    if all(each.delivered for each in visit.call(channels.test, name=visit.field("name"))):
        return visit.redirect(visit.back(), visit.say("The test message was sent."))
    return visit.redirect(
        visit.back(),
        visit.say("The service did not accept the test message. Check its URL."),
        "bad",
    )


@route("/settings/audit")
def audit_page(visit: Visit) -> Response:
    page = visit.call(
        people.list_audit, after=visit.query.get("after", ""), refused_only="refused" in visit.query
    )
    return visit.page("audit.html", page=page)


@route("/settings/nodes")
def nodes_page(visit: Visit) -> Response:
    return visit.page("nodes.html", nodes=visit.call(nodes.list_nodes))


@route("/settings/backup")
def backup_page(visit: Visit) -> Response:
    if "deployment.manage" not in visit.me.permissions:
        raise Forbidden("this needs the role owner in the default Project")
    return visit.page("backup.html")


@route("/settings/backup", "POST")
def backup(visit: Visit) -> Response:
    from ql3.operations.deployment import backups

    scratch = tempfile.mkdtemp(prefix=".ql3-backup-", dir=visit.service.deployment.root)
    try:
        visit.call(backups.backup, path=f"{scratch}/archive", passphrase=visit.field("passphrase"))
    except BaseException:
        shutil.rmtree(scratch)
        raise
    name = f"ql3-{moment(visit.now_ms, visit.say.zone):%Y-%m-%d-%H%M}.tar.gz"
    return FileResponse(
        f"{scratch}/archive", filename=name, background=BackgroundTask(shutil.rmtree, scratch)
    )
