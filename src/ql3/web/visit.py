"""One request to the panel: who asks, in which language, and the ways to answer."""

import hmac
import os
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any
from urllib.parse import quote, unquote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ql3.model import zones
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.access.tokens import Token
from ql3.model.errors import Forbidden, Invalid, Ql3Error, Unauthenticated
from ql3.model.fields import PAGE, check_slug, convert
from ql3.operations.access import accounts, people, sign_in
from ql3.operations.operation import Operation, R, Result
from ql3.operations.service import Service
from ql3.operations.tasks import lookups
from ql3.registry import OPERATIONS
from ql3.web.backend import backend, http_status, read_form
from ql3.web.language import LANGUAGES, Language

SESSION = "ql3_session"
_VISITOR, _FLASH = "ql3_visitor", "ql3_flash"
_FORM_LIMIT, _PUBLIC_FORM_LIMIT = 32 << 20, 16 << 10

View = Callable[["Visit"], Response]
ROUTES: list[Route] = []


class Visit:
    def __init__(self, request: Request, service: Service, form: FormData) -> None:
        self.request, self.service, self.form = request, service, form
        self.query, self.cookies = request.query_params, request.cookies
        self.base: str = request.app.state.base
        self.now_ms = service.db.now_ms()
        self.token = self.cookies.get(SESSION, "")
        self.visitor = self.cookies.get(_VISITOR) or os.urandom(16).hex()
        self.project_id = DEFAULT_PROJECT
        with suppress(Invalid):
            check_slug("project", chosen := self.cookies.get("ql3_project", ""))
            self.project_id = chosen

    @cached_property
    def say(self) -> Language:
        code = (
            self.cookies.get("ql3_language")
            or self.request.headers.get("accept-language", "")[:2].lower()
        )
        zone_name = self.service.deployment.settings.timezone or "UTC"
        with suppress(Invalid):
            zone_name = zones.canonical(unquote(self.cookies.get("ql3_zone", "")))
        return Language(code if code in LANGUAGES else "en", zone_name, self.now_ms)

    @cached_property
    def projects(self) -> list[people.ProjectRole]:
        return self.call(people.list_projects).items

    @cached_property
    def me(self) -> accounts.Account:
        if self.projects and all(each.project_id != self.project_id for each in self.projects):
            self.project_id = self.projects[0].project_id
        return self.call(accounts.show)

    @property
    def csrf(self) -> str:
        """Derived from cookies that no other site can read."""
        return sha256(f"csrf {self.visitor} {self.token}".encode()).hexdigest()

    def can(self, name: str) -> bool:
        """Whether to offer a control. The service decides again when it is used."""
        operation = OPERATIONS[name]
        permitted = operation.permission is None or operation.permission in self.me.permissions
        return permitted and self.me.credential.assurance >= operation.assurance

    def call(self, operation: Operation[R, Result], **fields: Any) -> Result:
        return self.service.call(
            self.token, operation, operation.request_type(project_id=self.project_id, **fields)
        )

    def submit(self, operation: Operation[R, Result], fields: dict[str, Any]) -> Result:
        """Call an operation with text from a form, under its JSON keys."""
        request = convert(
            {**fields, "projectId": self.project_id}, operation.request_type, strict=False
        )
        return self.service.call(self.token, operation, request)

    def learn_names(self, task_ids: Iterable[str]) -> None:
        """From here on `say` calls these Tasks by their names."""
        if unknown := sorted(set(task_ids) - self.say.names.keys()):
            self.say.names |= self.call(lookups.names, task_ids=unknown[:PAGE])

    def field(self, name: str) -> str:
        """Browsers send every line break as CRLF."""
        value = self.form.get(name)
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def url(self, path: str, /, **query: object) -> str:
        stated = {name: value for name, value in query.items() if value not in (None, "")}
        return self.base + path + (f"?{urlencode(stated)}" if stated else "")

    @property
    def address(self) -> str:
        """Where other programs reach the panel."""
        return (self.service.deployment.settings.public_url or str(self.request.base_url)).rstrip(
            "/"
        )

    @property
    def here(self) -> str:
        """The page to return to. The answer to a form has no address of its own."""
        return (
            self.back()
            if self.request.method == "POST"
            else self.url(self.request.scope["path"], **self.query)
        )

    def back(self, fallback: str = "/") -> str:
        """Where a form wants to return to, if that is a page of this panel."""
        wanted = self.field("back") or self.query.get("back", "")
        ours = (
            wanted.startswith(self.base + "/")
            and wanted.isprintable()
            and wanted[1:2] not in ("/", "\\")
        )
        return wanted if ours else self.url(fallback)

    def page(self, template: str, status: int = 200, /, **context: Any) -> Response:
        from ql3.web.templating import render

        # A redraw in the background must not use up a message that is meant for the next page.
        waiting = "" if "x-redraw" in self.request.headers else self.cookies.get(_FLASH, "")
        tone, _, text = unquote(waiting).partition(" ")
        context.setdefault("flash", text and (tone, text))
        response = HTMLResponse(
            render(self.service.deployment, template, visit=self, say=self.say, **context), status
        )
        if text:
            self.set_cookie(response, _FLASH, "", 0)
        if _VISITOR not in self.cookies:
            self.set_cookie(response, _VISITOR, self.visitor)
        return response

    def redirect(self, url: str, message: str = "", tone: str = "good") -> Response:
        response = RedirectResponse(url, 303)
        if message:
            self.set_cookie(response, _FLASH, quote(f"{tone} {message[:400]}"), 60)
        return response

    def set_cookie(
        self, response: Response, name: str, value: str, seconds: int = 365 * 86_400
    ) -> None:
        secure = self.request.url.scheme == "https"
        response.set_cookie(
            name,
            value,
            seconds,
            path=self.base or "/",
            secure=secure,
            httponly=True,
            samesite="lax",
        )

    def sign_in(self, token: Token, url: str) -> Response:
        self.set_cookie(
            response := self.redirect(url), SESSION, token.text(), sign_in.SESSION_MS // 1000
        )
        return response


def route(path: str, method: str = "GET", *, public: bool = False) -> Callable[[View], View]:
    """Register a view. Unless it is public it needs a sign-in, and every POST needs the CSRF token."""

    def register(view: View) -> View:
        ROUTES.append(Route(path, _endpoint(view, public), methods=[method]))
        return view

    return register


def _endpoint(view: View, public: bool) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        run, form = backend(request).run, FormData()
        if not public and not await run(lambda service: _signed_in(request, service)):
            return await run(lambda service: _to_login(Visit(request, service, form)))
        if request.method == "POST":
            form = await read_form(request, _PUBLIC_FORM_LIMIT if public else _FORM_LIMIT)
        try:
            return await run(lambda service: _answer(view, Visit(request, service, form), public))
        finally:
            await form.close()

    return endpoint


def _signed_in(request: Request, service: Service) -> bool:
    try:
        return bool(
            service.authenticate(Token.parse(request.cookies.get(SESSION, "")), ("session",))
        )
    except Unauthenticated:
        return False


def _to_login(visit: Visit) -> Response:
    worth_returning = visit.request.method == "GET" and visit.request.scope["path"] != "/"
    return visit.redirect(visit.url("/login", back=visit.here if worth_returning else None))


def _answer(view: View, visit: Visit, public: bool) -> Response:
    posted = visit.request.method == "POST"
    try:
        if posted and not hmac.compare_digest(visit.field("csrf").encode(), visit.csrf.encode()):
            raise Forbidden("this form is out of date; go back, load the page again and retry")
        if not public:
            _ = visit.me  # This settles which Project is meant.
            if posted and visit.field("project") not in ("", visit.project_id):
                raise Forbidden("this form belongs to another Project; load the page again")
        return view(visit)
    except Ql3Error as error:
        if isinstance(error, Unauthenticated) and not public:
            return _to_login(visit)
        if posted and visit.field("back") and not isinstance(error, Forbidden):
            return visit.redirect(visit.back(), visit.say.error(error), "bad")
        known = "me" in vars(visit)
        return visit.page(
            "refusal.html", http_status(error), message=visit.say.error(error), known=known
        )
