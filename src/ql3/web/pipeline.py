"""What happens around every view of the panel: the checks before it, and the form of its answer."""

import hmac
from http import HTTPStatus
from urllib.parse import quote

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from ql3.model import hints
from ql3.model.errors import Forbidden, Ql3Error, TooLarge, Unauthenticated
from ql3.model.units import format_size
from ql3.operations.access import sign_in
from ql3.operations.service import Service
from ql3.web import repeats
from ql3.web.backend import MAX_FORM_FIELDS, MAX_FORM_FILES, backend, http_status, read_form
from ql3.web.repeats import Answer, RecentAnswers
from ql3.web.visit import (
    MAX_FLASH,
    PROJECT_COOKIE,
    SESSION_COOKIE,
    Link,
    PageRoute,
    Visit,
    is_scripted,
    language_of,
)
from ql3.words.panel import PanelLanguage


def routes(pages: list[PageRoute]) -> list[Route]:
    """Return the routes that serve these views."""
    recent = RecentAnswers()
    return [
        Route(page.path, _Endpoint(page, recent).serve, methods=[page.method]) for page in pages
    ]


class _Endpoint:
    """Serves one view."""

    def __init__(self, page: PageRoute, recent: RecentAnswers) -> None:
        self._page = page
        self._recent = recent

    async def serve(self, request: Request) -> Response:
        """Answer a request. A script is told of a redirect, so that the browser follows it."""
        try:
            response = await self._respond(request)
        except Ql3Error as error:
            # The database has failed, and no page can be drawn without it.
            say = PanelLanguage(language_of(request), "UTC", now_ms=0)
            return PlainTextResponse(say.error(error), http_status(error))
        if is_scripted(request) and isinstance(response, RedirectResponse):
            told = Response(status_code=HTTPStatus.NO_CONTENT)
            told.raw_headers += [
                header for header in response.raw_headers if header[0] != b"content-length"
            ]
            return told
        return response

    async def _respond(self, request: Request) -> Response:
        """Read the form, and run the view. A large form is read only from someone signed in."""
        run = backend(request).run
        if not self._page.public and not await run(lambda service: _is_signed_in(request, service)):
            return await run(lambda service: _to_login(Visit(request, service)))
        if request.method != "POST":
            answer = await run(lambda service: self._answer(Visit(request, service)))
            return answer.response
        try:
            limit = await self._form_limit(request)
        except Ql3Error as error:
            refused = error
            return await run(lambda service: self._refusal(Visit(request, service), refused))
        try:
            form = await read_form(request, limit)
        except TooLarge:
            return await run(lambda service: _too_large(Visit(request, service), limit))
        except HTTPException:
            return await run(lambda service: _unreadable(Visit(request, service)))
        except OSError as error:
            cause = error.strerror
            return await run(lambda service: _not_stored(Visit(request, service), cause))
        try:
            answer = await self._answer_form(request, form)
            return answer.response
        finally:
            await form.close()

    async def _form_limit(self, request: Request) -> int:
        limit = self._page.form_limit
        if isinstance(limit, int):
            return limit

        def of_visitor(service: Service) -> int:
            visit = Visit(request, service)
            visit.load_account()
            return limit(visit)

        return await backend(request).run(of_visitor)

    async def _answer_form(self, request: Request, form: FormData) -> Answer:
        run = backend(request).run
        fingerprint = await run(lambda service: repeats.fingerprint(request, form))

        async def work() -> Answer:
            return await run(
                lambda service: self._answer(Visit(request, service, form, fingerprint))
            )

        if fingerprint is None:
            return await work()
        # An answer goes only to the session that it was made for, and to a page that it has drawn.
        session = request.cookies.get(SESSION_COOKIE, "")
        return await self._recent.answer_once(f"{fingerprint} {session} {form.get('csrf')}", work)

    def _answer(self, visit: Visit) -> Answer:
        with hints.aimed_at(visit.service.target(visit.project_id)):
            try:
                response = self._checked_view(visit)
            except Ql3Error as error:
                return Answer(self._refusal(visit, error), is_final=False)
        is_download = isinstance(response, StreamingResponse)  # It can be read only once.
        is_refused = response.status_code >= HTTPStatus.BAD_REQUEST
        return Answer(response, is_final=not (is_download or is_refused))

    def _checked_view(self, visit: Visit) -> Response:
        if not self._page.public:
            visit.load_account()  # This settles which Project is meant.
        if visit.is_post and not _has_csrf_token(visit):
            return _out_of_date(visit)
        if not self._page.public:
            if visit.is_post and visit.field("project") not in ("", visit.project_id):
                return _of_another_project(visit)
            if not visit.is_post and "project" in visit.query:
                return _enter_project(visit)
        return self._page.view(visit)

    def _refusal(self, visit: Visit, error: Ql3Error) -> Response:
        """Show an error beside its form, or else on a page of its own."""
        if isinstance(error, Unauthenticated) and not self._page.public:
            return _to_login(visit)
        message = visit.say.error(error)
        if visit.is_post and not visit.is_scripted:
            if self._page.refill:
                try:
                    return self._page.refill(visit, error)
                except Ql3Error:
                    pass  # The form cannot be drawn either. The first error says why.
            fits = len(message) <= MAX_FLASH
            if visit.field("back") and fits and not isinstance(error, Forbidden):
                return visit.redirect(visit.back(), message, tone="bad")
        return visit.refuse(message, http_status(error))


def _is_signed_in(request: Request, service: Service) -> bool:
    return sign_in.holder(service, request.cookies.get(SESSION_COOKIE, ""), "session") is not None


def _to_login(visit: Visit) -> Response:
    """Go to the sign-in form, or offer it in another tab if this one holds a form."""
    if visit.is_scripted:
        message = visit.say("Your sign-in has ended. Sign in in a new tab, then send this again.")
        link = Link(visit.say("Sign in"), visit.url("/login"))
        return visit.refuse(message, HTTPStatus.UNAUTHORIZED, link=link)
    worth_returning = visit.request.method == "GET" and visit.request.scope["path"] != "/"
    return visit.redirect(visit.url("/login", back=visit.here if worth_returning else None))


def _too_large(visit: Visit, limit: int) -> Response:
    message = visit.say(
        "This is more than the {size} that this form takes. Nothing was stored.",
        size=format_size(limit),
    )
    return visit.refuse(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def _not_stored(visit: Visit, cause: str | None) -> Response:
    message = visit.say(
        "The server could not store the upload: {cause}. Free some of its disk, or send less.",
        cause=cause,
    )
    return visit.refuse(message, HTTPStatus.INSUFFICIENT_STORAGE)


def _unreadable(visit: Visit) -> Response:
    message = visit.say(
        "This could not be read. A form takes at most {files} files and {fields} fields at a time.",
        files=MAX_FORM_FILES,
        fields=MAX_FORM_FIELDS,
    )
    return visit.refuse(message, HTTPStatus.BAD_REQUEST)


def _has_csrf_token(visit: Visit) -> bool:
    return hmac.compare_digest(visit.field("csrf").encode(), visit.csrf.encode())


def _out_of_date(visit: Visit) -> Response:
    """Refuse a form without the CSRF token. A script gets it, as no other site can read it."""
    if not visit.is_scripted:
        raise Forbidden("this form is out of date; go back, load the page again and retry")
    if visit.has_account:
        message = visit.say(
            "This browser is now signed in as {user}. Send this again to do it as {user}.",
            user=visit.me.user_id,
        )
    else:
        message = visit.say("This page was out of date. Send this again.")
    response = visit.refuse(message, HTTPStatus.FORBIDDEN)
    response.headers["X-CSRF-Token"] = visit.csrf
    response.headers["X-User"] = quote(visit.me.user_id) if visit.has_account else ""
    return response


def _of_another_project(visit: Visit) -> Response:
    project_id = visit.field("project")
    message = visit.say(
        "This form belongs to the Project {project}, and you have chosen another since. "
        "Open that Project in a new tab, then send this again.",
        project=project_id,
    )
    link = Link(visit.say("Open that Project"), visit.url("/", project=project_id))
    return visit.refuse(message, HTTPStatus.FORBIDDEN, link=link)


def _enter_project(visit: Visit) -> Response:
    """Follow a link that names its Project, as those in notices do.

    The name leaves the address, so that the page's own links and redraws follow the cookie.
    """
    query = visit.whole_query
    project_id = query.pop("project")[-1]
    if project_id not in [project.project_id for project in visit.projects]:
        raise Forbidden("you have no role in the Project {project}", project=project_id)
    response = visit.redirect(visit.url(visit.request.scope["path"], **query))
    visit.set_cookie(response, PROJECT_COOKIE, project_id)
    return response
