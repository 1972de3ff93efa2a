"""The script editor's buttons. Each saves the text and checks its syntax before it goes on."""

import posixpath
import re
from codecs import BOM_UTF8
from hashlib import sha256
from typing import NamedTuple

from starlette.responses import Response

from ql3.model.errors import NotFound, Ql3Error
from ql3.scripts import files, syntax, trials
from ql3.web.pages.actions import offer_to_replace
from ql3.web.visit import Tone, Visit, route


class Report(NamedTuple):
    """What the editor says of a save."""

    tone: Tone
    text: str


@route("/scripts/save", "POST")
def save(visit: Visit) -> Response:
    """Save the editor's text, then try it or make a Task of it if asked.

    A syntax error stops none of these: the text must not be lost, and the checker may be wrong.
    """
    path = visit.field("path")
    stored = _stored_script(visit, path)
    content = _content(visit, stored.content if stored else b"")
    if stored is None:
        visit.call(files.save, path=path, content=content)
    elif content != stored.content:
        if visit.field("digest") != stored.digest:
            return _changed_meanwhile(visit, stored)
        visit.call(files.save, path=path, content=content, expected_digest=stored.digest)
    check = visit.call(syntax.check, path=path)
    report = _report(visit, path, check, was_gone=stored is None)
    match visit.field("then"):
        case "try":
            warning = report.text if report.tone == "warn" else ""
            try:
                return visit.redirect(_start_trial(visit, path), warning, tone="warn")
            except Ql3Error as error:
                # The file has changed all the same, and the editor must learn its new digest.
                text = visit.say(
                    "Saved {path}, but the trial did not start: {problem}",
                    path=path,
                    problem=visit.say.error(error),
                )
                report = Report("bad", text)
        case "task":
            return visit.redirect(_new_task_url(visit, path), report.text, tone=report.tone)
    if not visit.is_scripted:
        return visit.redirect(visit.url("/scripts", file=path), report.text, tone=report.tone)
    # Only a part of the page is replaced, so that the caret and the undo history stay.
    return visit.page(
        "script_saved.html",
        digest=sha256(content).hexdigest(),
        report=report,
        line=check.line,
        can_convert=check.problem == syntax.WINDOWS_TEXT,
    )


def _stored_script(visit: Visit, path: str) -> files.Script | None:
    try:
        return visit.call(files.read, path=path)
    except NotFound:
        return None


def _content(visit: Visit, stored: bytes) -> bytes:
    """Return the editor's text with the file's line ends, unless it is to be converted."""
    content = visit.field("text").encode()
    if visit.field("convert"):
        return content.removeprefix(BOM_UTF8)
    # A browser evens line ends out, which is no edit.
    if content == re.sub(b"\r\n?", b"\n", stored):
        return stored
    return content.replace(b"\n", b"\r\n") if b"\r\n" in stored else content


def _changed_meanwhile(visit: Visit, theirs: files.Script) -> Response:
    return offer_to_replace(
        visit,
        visit.say("Someone changed this file while you were editing. Yours is not saved yet."),
        seen={"digest": theirs.digest},
        theirs=visit.url("/scripts", file=theirs.path),
    )


def _report(visit: Visit, path: str, check: syntax.SyntaxCheck, *, was_gone: bool) -> Report:
    say = visit.say
    if was_gone:
        saved = say(
            "Someone moved or deleted this file while you were editing. "
            "Your text is saved as a new one."
        )
    else:
        saved = say("Saved {path}.", path=path)
    match check.outcome:
        case "passed":
            verdict = say("No syntax error was found.")
        case "unchecked":
            verdict = say("Its syntax was not checked.")
        case "failed":
            problem = say.message(check.problem)
            verdict = say("Line {line} has an error: {problem}", line=check.line, problem=problem)
    tone: Tone = "warn" if was_gone or check.outcome == "failed" else "good"
    return Report(tone, f"{saved} {verdict}")


def _start_trial(visit: Visit, path: str) -> str:
    """Run a script, and return the address of its Run."""
    script = visit.call(files.read, path=path)
    run = visit.call(
        trials.start,
        path=script.path,
        command=script.command,
        cwd=script.task_cwd,
        variables=visit.words("variables"),
    ).run
    return visit.url(f"/runs/{run.run_id}", back=visit.url("/scripts", file=path))


def _new_task_url(visit: Visit, path: str) -> str:
    """Return the address of the form for a Task that runs a script as its trial does."""
    script = visit.call(files.read, path=path)
    name, _ = posixpath.splitext(posixpath.basename(script.path))
    return visit.url(
        "/tasks/new",
        name=name,
        command=script.command,
        cwd=script.task_cwd,
        variables=" ".join(visit.words("variables")),
        qinglong="on",
    )
