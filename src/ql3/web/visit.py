"""One request to the panel: who asks, in which language, and the ways to answer."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from http import HTTPStatus
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ql3.model import hints, zones
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.access.tokens import Token
from ql3.model.errors import Forbidden, Invalid, Ql3Error
from ql3.model.fields import PAGE, check_slug, convert
from ql3.model.findings import Finding
from ql3.model.units import DAY, MINUTE, SECOND
from ql3.operations.access import accounts, people, sign_in
from ql3.operations.blackouts import blackouts
from ql3.operations.operation import Operation, R, Result, WriteRequest, WriteResult
from ql3.operations.service import Service
from ql3.operations.tasks import lookups
from ql3.registry import OPERATIONS
from ql3.web.confirmations import Write
from ql3.web.form_writes import FormWrites
from ql3.words.catalogues import LANGUAGES
from ql3.words.panel import PanelLanguage

LANGUAGE_COOKIE = "ql3_language"
PROJECT_COOKIE = "ql3_project"
SESSION_COOKIE = "ql3_session"
THEME_COOKIE = "ql3_theme"
_FLASH_COOKIE = "ql3_flash"
_VISITOR_COOKIE = "ql3_visitor"
_ZONE_COOKIE = "ql3_zone"

_FORM_LIMIT = 32 << 20
_PUBLIC_FORM_LIMIT = 16 << 10
MAX_FLASH = 400
"""How many characters of a message a redirect can carry."""

Tone = Literal["good", "warn", "bad"]
View = Callable[["Visit"], Response]
ViewT = TypeVar("ViewT", bound=View)
Refill = Callable[["Visit", Ql3Error], Response]
FormLimit = int | Callable[["Visit"], int]
"""A form's largest size. A function can refuse the visitor before anything is read."""


class Link(NamedTuple):
    """A link in a refusal. It opens in a new tab, so that the form stays."""

    label: str
    url: str


class Offer(NamedTuple):
    """A button in a refusal. It sends the form again, with these fields added or replaced."""

    label: str
    fields: Mapping[str, str]


def is_scripted(request: Request) -> bool:
    """Return whether static/forms.js sent the request, and so still shows the form."""
    return "x-form" in request.headers


def language_of(request: Request) -> str:
    """Return the code of the language that the visitor chose, or else of the browser's."""
    browser_language = request.headers.get("accept-language", "")[:2].lower()
    code = request.cookies.get(LANGUAGE_COOKIE) or browser_language
    return code if code in LANGUAGES else "en"


class Visit:
    """A request with its form and the service. Every view and every template gets one."""

    def __init__(
        self,
        request: Request,
        service: Service,
        form: FormData | None = None,
        fingerprint: str | None = None,
    ) -> None:
        self.request = request
        self.service = service
        self.form = form or FormData()
        self.is_scripted = is_scripted(request)
        self.query = request.query_params
        self.cookies = request.cookies
        self.base: str = request.app.state.base
        self.now_ms = service.db.now_ms()
        self.token = self.cookies.get(SESSION_COOKIE, "")
        self.visitor = self.cookies.get(_VISITOR_COOKIE) or os.urandom(16).hex()
        self.project_id = self._chosen_project()
        self._account: accounts.Account | None = None
        self._writes: FormWrites | None = None
        self._last_write: Write | None = None
        if fingerprint:
            self._writes = FormWrites(
                service, self.token, fingerprint, is_scripted=self.is_scripted
            )

    def _chosen_project(self) -> str:
        project_id = self.cookies.get(PROJECT_COOKIE, "")
        try:
            check_slug("project", project_id)
        except Invalid:
            return DEFAULT_PROJECT
        return project_id

    @cached_property
    def say(self) -> PanelLanguage:
        """The language and zone that the visitor chose, or else the browser's."""
        try:
            zone_name = zones.canonical(unquote(self.cookies.get(_ZONE_COOKIE, "")))
        except Invalid:
            zone_name = self.service.deployment.settings.timezone or "UTC"
        return PanelLanguage(language_of(self.request), zone_name, self.now_ms)

    @cached_property
    def projects(self) -> list[people.ProjectRole]:
        """The Projects in which the visitor has a role."""
        return self.call(people.list_projects).items

    @property
    def me(self) -> accounts.Account:
        """The visitor's account, with its rights in the current Project."""
        return self._account or self.load_account()

    @property
    def has_account(self) -> bool:
        """Whether the account is loaded, so that a page can show the navigation."""
        return self._account is not None

    def load_account(self) -> accounts.Account:
        """Load the account, moving to its first Project if it has no role in the chosen one."""
        project_ids = [project.project_id for project in self.projects]
        if project_ids and self.project_id not in project_ids:
            self.project_id = project_ids[0]
        self._account = self.call(accounts.show)
        return self._account

    @property
    def csrf(self) -> str:
        """The token that every form carries, derived from cookies that no other site can read."""
        return sha256(f"csrf {self.visitor} {self.token}".encode()).hexdigest()

    @property
    def is_post(self) -> bool:
        """Whether the visitor sent a form."""
        return self.request.method == "POST"

    def hint(self, template: str) -> str:
        """Return a command that acts on the current Project, in whatever shell it is pasted."""
        return hints.command(template, project=self.project_id)

    def can(self, name: str) -> bool:
        """Return whether to offer an operation. The service decides again when it is used."""
        operation = OPERATIONS[name]
        permitted = operation.permission is None or operation.permission in self.me.permissions
        return permitted and self.me.credential.assurance >= operation.assurance

    def require(self, name: str) -> None:
        """Refuse to show a form or a question for an operation which is not to be offered."""
        if not self.can(name):
            raise Forbidden("your role, or the way you signed in, does not allow this")

    def call(self, operation: Operation[R, Result], **fields: object) -> Result:
        """Call an operation in the current Project, with typed values."""
        request = operation.request_type(project_id=self.project_id, **fields)
        return self._perform(operation, request)

    def submit(self, operation: Operation[R, Result], fields: Mapping[str, object]) -> Result:
        """Call an operation with text from a form, under its JSON keys."""
        scoped = {**fields, "projectId": self.project_id}
        request = convert(scoped, operation.request_type, strict=False)
        return self._perform(operation, request)

    def _perform(self, operation: Operation[R, Result], request: R) -> Result:
        result: Result
        if self._writes and isinstance(request, WriteRequest):
            result = self._writes.call(operation, request)
        else:
            result = self.service.call(self.token, operation, request)
        if isinstance(request, WriteRequest) and isinstance(result, WriteResult):
            self._last_write = Write(operation.name, request, result)
        return result

    def done_before(self, operation: Operation[R, Result]) -> Result | None:
        """Return a write's result, if an earlier send of this form has made it.

        A view asks this before any check that its own write would make fail.
        """
        result: Result | None = self._writes.earlier_result(operation) if self._writes else None
        return result

    def confirmation(self) -> str:
        """Say what the form's last write did."""
        if self._last_write is None or self._last_write.result.status == "unchanged":
            return self.say("Nothing to change.")
        sentence = self._last_write.confirmation()
        if "task" in sentence.parameters:
            self.learn_names([str(sentence.parameters["task"])])
        return self.say.message(sentence)

    def learn_names(self, task_ids: Iterable[str]) -> None:
        """Look up these Tasks' names, so that `say` calls them by name from here on."""
        unknown = sorted(set(task_ids) - self.say.names.keys())
        if unknown:
            for task_id, title in self.call(lookups.titles, task_ids=unknown[:PAGE]).items():
                self.say.learn(task_id, title.name, title.purpose)

    def active_blackouts(self) -> list[Finding]:
        """Return what the banner says. It must not keep a page from showing another error."""
        if not (self.has_account and self.can("blackout.active")):
            return []
        try:
            return self.call(blackouts.list_active)
        except Ql3Error:
            return []

    def field(self, name: str) -> str:
        """Return a text field of the form. Browsers send every line break as CRLF."""
        value = self.form.get(name)
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def words(self, name: str) -> list[str]:
        """Return the words of a text field, which commas or white space separate."""
        return self.field(name).replace(",", " ").split()

    def lines(self, name: str) -> list[str]:
        """Return the lines of a text field, without the empty ones."""
        return [line.strip() for line in self.field(name).splitlines() if line.strip()]

    def labels(self, name: str) -> dict[str, str]:
        """Return the labels of a text field, which has a KEY=VALUE on each line."""
        labels = {}
        for line in self.lines(name):
            key, equals, value = line.partition("=")
            if not equals or key in labels:
                raise Invalid("write each label once, as KEY=VALUE")
            labels[key] = value
        return labels

    @property
    def after(self) -> str:
        """Where the requested page of a list starts."""
        return self.query.get("after", "")

    @property
    def whole_query(self) -> dict[str, list[str]]:
        """Every value of each key of the query, for a link that keeps them."""
        return {name: self.query.getlist(name) for name in self.query}

    def url(self, path: str, /, **query: object) -> str:
        """Return the address of a page. Empty values are left out, and a list repeats its key."""
        given = {name: value for name, value in query.items() if value not in (None, "", [])}
        if not given:
            return self.base + path
        return f"{self.base}{path}?{urlencode(given, doseq=True)}"

    @property
    def address(self) -> str:
        """Where other programs reach the panel."""
        address = self.service.deployment.settings.public_url or str(self.request.base_url)
        return address.rstrip("/")

    @property
    def here(self) -> str:
        """The page to return to. The answer to a form has no address of its own."""
        if self.is_post:
            return self.back()
        return self.url(self.request.scope["path"], **self.whole_query)

    def back(self, fallback: str = "/") -> str:
        """Return where a form wants to return to, if that is a page of this panel."""
        wanted = self.field("back") or self.query.get("back", "")
        names_a_host = wanted.startswith(("//", "/\\"))
        if wanted.startswith(self.base + "/") and wanted.isprintable() and not names_a_host:
            return wanted
        return self.url(fallback)

    def page(self, template: str, status: int = 200, /, **context: object) -> Response:
        """Render a page, with the message that a redirect left for it unless `flash` is given."""
        from ql3.web.templating import render

        flash = None if self.is_post else self._waiting_flash()
        context = {"visit": self, "say": self.say, "flash": flash, **context}
        response = HTMLResponse(render(self.service.deployment, template, context), status)
        if flash:
            self.clear_cookie(response, _FLASH_COOKIE)
        if _VISITOR_COOKIE not in self.cookies:
            self.set_cookie(response, _VISITOR_COOKIE, self.visitor)
        return response

    def _waiting_flash(self) -> tuple[str, str] | None:
        """Return the tone and the text of the message that a redirect left."""
        # A redraw in the background must not use up a message that is meant for the next page.
        if "x-redraw" in self.request.headers:
            return None
        tone, _, text = unquote(self.cookies.get(_FLASH_COOKIE, "")).partition(" ")
        return (tone, text) if text else None

    def refuse(
        self,
        message: str,
        status: int = HTTPStatus.CONFLICT,
        *,
        offer: Offer | None = None,
        link: Link | None = None,
    ) -> Response:
        """Say that nothing was done, beside the form if a script sent it, and offer a way on."""
        template = "refusal_note.html" if self.is_scripted else "refusal.html"
        return self.page(template, status, message=message, offer=offer, link=link)

    def error_flash(self, error: Ql3Error) -> tuple[Tone, str]:
        """Return the `flash` with which a page shows an error."""
        return "bad", self.say.error(error)

    def redirect(self, url: str, message: str = "", *, tone: Tone = "good") -> Response:
        """Redirect to a page, which shows `message` once."""
        response = RedirectResponse(url, 303)
        if message:
            self.show_next(response, message, tone=tone)
        return response

    def show_next(self, response: Response, message: str, *, tone: Tone) -> None:
        """Have the page that is loaded after this response show a message once."""
        flash = quote(f"{tone} {message[:MAX_FLASH]}")
        self.set_cookie(response, _FLASH_COOKIE, flash, lifetime_ms=MINUTE)

    def set_cookie(
        self, response: Response, name: str, value: str, *, lifetime_ms: int = 365 * DAY
    ) -> None:
        """Set a cookie that scripts cannot read, for the panel's path only."""
        response.set_cookie(
            name,
            value,
            max_age=lifetime_ms // SECOND,
            path=self.base or "/",
            secure=self.request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )

    def clear_cookie(self, response: Response, name: str) -> None:
        """Make the browser forget a cookie."""
        self.set_cookie(response, name, "", lifetime_ms=0)

    def sign_in(self, token: Token, url: str) -> Response:
        """Give the browser its session, and redirect it to `url`."""
        response = self.redirect(url)
        self.set_cookie(response, SESSION_COOKIE, token.text(), lifetime_ms=sign_in.SESSION_MS)
        return response


class PageRoute(NamedTuple):
    """A view, with what `pipeline` needs to serve it."""

    path: str
    method: str
    view: View
    public: bool
    form_limit: FormLimit
    refill: Refill | None


ROUTES: list[PageRoute] = []


def route(
    path: str,
    method: str = "GET",
    *,
    public: bool = False,
    form_limit: FormLimit = _FORM_LIMIT,
    refill: Refill | None = None,
) -> Callable[[ViewT], ViewT]:
    """Register a view. Unless it is public it needs a sign-in. Every POST needs the CSRF token.

    `refill` draws a long form again with its text, if it is refused in a browser without scripts.
    """

    def register(view: ViewT) -> ViewT:
        limit = _PUBLIC_FORM_LIMIT if public else form_limit
        ROUTES.append(PageRoute(path, method, view, public, limit, refill))
        return view

    return register
