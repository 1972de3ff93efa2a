"""Tokens, apps, the audit log, Outages, nodes and backups."""

from collections.abc import Iterator
from typing import BinaryIO

from starlette.responses import Response, StreamingResponse

from ql3.deployment import scratch
from ql3.model.access.credentials import MANAGING_SCOPES, SCOPES
from ql3.model.access.roles import LEAST_ROLE, up_to
from ql3.model.errors import Forbidden, Invalid
from ql3.model.units import moment
from ql3.operations.access import apps, credentials, people
from ql3.operations.health import nodes, outages
from ql3.web.visit import Visit, route

_DOWNLOAD_PIECE_SIZE = 64 << 10


@route("/settings/tokens")
def tokens_page(visit: Visit, issued: credentials.Issued | None = None) -> Response:
    """List the tokens, under one that was just issued."""
    page = visit.call(credentials.list_credentials, after=visit.after)
    return visit.page("tokens.html", page=page, roles=up_to(visit.me.role), issued=issued)


@route("/settings/tokens", "POST")
def add_token(visit: Visit) -> Response:
    """Issue a token, and show it this once."""
    fields: dict[str, object] = {
        name: visit.field(name).strip() or None for name in ("role", "taskId", "lifetimeMs")
    }
    fields["name"] = visit.field("name").strip()
    fields["manage"] = bool(visit.field("manage"))
    if fields["taskId"]:
        # A webhook has no use for a lesser role, nor for a greater one.
        fields["role"] = LEAST_ROLE["run.start"]
    return tokens_page(visit, visit.submit(credentials.add_token, fields))


@route("/settings/apps")
def apps_page(visit: Visit, added: apps.AppAdded | None = None) -> Response:
    """List the Open API's apps, under one that was just added."""
    if "policy.manage" not in visit.me.permissions:
        raise Forbidden("your role, or the way you signed in, does not allow this")
    page = visit.call(credentials.list_credentials, kinds=["app"], after=visit.after)
    return visit.page("apps.html", page=page, added=added, scopes=SCOPES, managing=MANAGING_SCOPES)


@route("/settings/apps", "POST")
def add_app(visit: Visit) -> Response:
    """Add an app, and show its secret this once."""
    if "scopes" not in visit.form:
        raise Invalid("an app needs at least one thing that it may use; tick one")
    fields = {
        "name": visit.field("name").strip(),
        "scopes": visit.form.getlist("scopes"),
        "variables": visit.words("variables"),
    }
    return apps_page(visit, visit.submit(apps.add, fields))


@route("/settings/audit")
def audit_page(visit: Visit) -> Response:
    """Show the audit log, or only its refusals."""
    page = visit.call(people.list_audit, after=visit.after, refused_only="refused" in visit.query)
    return visit.page("audit.html", page=page)


@route("/settings/outages")
def outages_page(visit: Visit) -> Response:
    """List the latest Outages, with their causes."""
    return visit.page("outages.html", page=visit.call(outages.list_outages, after=visit.after))


@route("/settings/nodes")
def nodes_page(visit: Visit) -> Response:
    """List the cluster's nodes."""
    return visit.page("nodes.html", nodes=visit.call(nodes.list_nodes))


@route("/settings/backup")
def backup_page(visit: Visit) -> Response:
    """Show the form that downloads a backup."""
    if "deployment.manage" not in visit.me.permissions:
        raise Forbidden("this needs the role owner in the default Project")
    return visit.page("backup.html")


@route("/settings/backup", "POST")
def backup(visit: Visit) -> Response:
    """Write a backup and send it. Its file is deleted first, so a broken download leaves none."""
    from ql3.operations.deployment import backups

    if visit.field("passphrase") != visit.field("passphraseAgain"):
        raise Invalid("the two passphrases differ; type them again")
    with scratch.folder(visit.service.deployment.root) as folder:
        path = f"{folder}/archive"
        written = visit.call(backups.backup, path=path, passphrase=visit.field("passphrase"))
        archive = open(path, "rb")  # noqa: SIM115  The response closes it.
    suffix = "-incomplete" if written.warnings else ""
    name = f"ql3-{moment(visit.now_ms, visit.say.zone):%Y-%m-%d-%H%M}{suffix}.ql3"
    headers = {
        "content-disposition": f'attachment; filename="{name}"',
        "content-length": str(written.size),
    }
    response = StreamingResponse(
        _pieces(archive), headers=headers, media_type="application/octet-stream"
    )
    if written.warnings:
        summary = visit.say("The backup is incomplete. Restoring it names all that it lacks.")
        sentences = [summary, *map(visit.say.message, written.warnings)]
        visit.show_next(response, " ".join(sentences), tone="bad")
    return response


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    """Yield a file's content, and close it."""
    with file:
        while piece := file.read(_DOWNLOAD_PIECE_SIZE):
            yield piece
