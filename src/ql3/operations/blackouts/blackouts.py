"""The operations on Blackouts.

An operator may add and end them with any credential: neither changes what a Task runs, and an
operator may stop and start its Runs anyway. They have no scope, so apps and jobs may not.
"""

from typing import Literal, NamedTuple

from msgspec.structs import asdict

from ql3.model.access.credentials import Assurance
from ql3.model.blackouts.blackout import Blackout, Terms, Window
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.fields import PAGE, Record, RevisionNumber, check_slug
from ql3.model.findings import Finding
from ql3.model.messages import Message
from ql3.operations.blackouts import findings, writes
from ql3.operations.operation import (
    Call,
    Operation,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import attempts, blackouts, definitions, health, runs

_WINDOWS_SHOWN = 10

State = Literal["active", "scheduled", "over", "ended"]


class AddBlackout(WriteRequest, kw_only=True):
    """A Blackout to add."""

    name: str
    options: BlackoutOptions
    replace: bool = False
    """Whether it may take the place of a current one with this name."""


class EndBlackout(WriteRequest, kw_only=True):
    """Names the Blackout to end."""

    name: str
    expected_version: RevisionNumber | None = None
    """The version that was seen. A newer one is not ended."""


class ShowBlackout(Request, kw_only=True):
    """Names the Blackout to show."""

    name: str


class ListBlackouts(PageRequest, kw_only=True):
    """Asks for a page of Blackouts."""

    all: bool = False
    """Whether to include those that are over."""


class BlackoutView(Record, kw_only=True):
    """One version of a Blackout."""

    name: str
    version: int
    state: State
    """`ended` is by a person or by a newer version, and `over` by itself."""
    window: Window | None
    """The start and the end of the open window, or else of the next."""
    cron: str | None
    lasting_ms: int | None
    timezone: str
    task_ids: list[str]
    labels: dict[str, str]
    reason: str
    author: str
    source: str | None
    made_at_ms: int
    over_at_ms: int | None
    """Null while it recurs."""
    ended_by: str | None


class BlackoutDetail(BlackoutView, kw_only=True):
    """A Blackout, with its coming windows and its history."""

    windows: list[Window]
    """The next ten."""
    earlier: list[BlackoutView]
    """The versions before it, newest first, 255 at most."""


class RunningJob(Record):
    """A Run that goes on, although a Blackout covers its Task."""

    run_id: int
    task_id: str
    may_be_unstarted: bool = False
    """Whether it was claimed in a burst. Unless it has started, it then waits like the others."""


class BlackoutAdded(WriteResult, kw_only=True):
    """The Blackout that was stored."""

    blackout: BlackoutView
    running: list[RunningJob] = []
    warnings: list[str] = []


class _Addition(NamedTuple):
    request: AddBlackout
    terms: Terms
    warnings: list[str]


def _read(call: Call, request: AddBlackout) -> _Addition:
    """Keep Tasks from starting on schedule: once, on a schedule, or on the dates of a file.

    Due times inside are skipped, waiting Runs wait, and running jobs go on.
    """
    check_slug("name", request.name)
    warnings: list[str] = []
    terms = request.options.terms(call.now_ms, warnings)
    writes.check_tasks(call, terms)
    if terms.labels and not blackouts.any_task_has(call.db, call.project_id, terms.labels):
        warnings.append(Message("no Task has all of these labels yet"))
    return _Addition(request, terms, warnings)


def _store(call: Call, addition: _Addition) -> BlackoutAdded:
    request, terms, warnings = addition
    current = writes.begin(call)
    if terms.window_from(call.now_ms) is None:
        raise Invalid("none of its times is still to come, and a Blackout does not change the past")
    old = current.get(request.name)
    if old and writes.remaining(old.terms, call.now_ms) == terms:
        return BlackoutAdded(status="unchanged", blackout=view(old, call.now_ms))
    if old and not request.replace:
        raise Conflict(
            "{author} has made a Blackout {name} already; choose another name, or replace it "
            "with --replace",
            author=old.author,
            name=old.name,
        )
    if not old:
        writes.check_count(len(current) + 1, is_stop=terms.is_stop)
    blackout = writes.save(call, request.name, terms, source=None)
    return BlackoutAdded(
        status="updated" if old else "created",
        blackout=view(blackout, call.now_ms),
        running=_running_jobs(call, blackout),
        warnings=warnings,
    )


add: Operation[AddBlackout, BlackoutAdded] = Operation(
    name="blackout.add",
    permission="run.stop",
    assurance=Assurance.WEAK,
    function=_store,
    prepare=_read,
)


def _running_jobs(call: Call, blackout: Blackout) -> list[RunningJob]:
    if not blackout.active_until_ms(call.now_ms):
        return []
    running = runs.by_ids(call.db, health.running_run_ids(call.db, call.project_id))
    tasks = definitions.tasks(call.db, {run.task_key for run in running})
    claimed = attempts.maybe_standing_by(call.db)
    return [
        RunningJob(run_id=run.run_id, task_id=run.task_id, may_be_unstarted=run.run_id in claimed)
        for run in running
        if blackouts.cover_of([blackout], tasks[run.task_key].head).blackouts
    ]


@operation("blackout.end", "run.start")
def end(call: Call, request: EndBlackout) -> WriteResult:
    """End a Blackout, with all its coming windows. The Runs that it held start."""
    writes.begin(call)
    (newest,) = _versions(call, request.name, limit=1)
    if request.expected_version not in (None, newest.version):
        raise Conflict("the Blackout {name} has changed; look at it again", name=request.name)
    return WriteResult(status="updated" if writes.end(call, request.name) else "unchanged")


@operation("blackout.list", "run.read")
def list_blackouts(call: Call, request: ListBlackouts) -> Page[BlackoutView]:
    """List the Blackouts that are active or still to come, by name."""
    if request.all:
        found = blackouts.newest(
            call.db, call.project_id, after=request.after, limit=request.limit + 1
        )
    else:
        current = writes.current(call).values()
        found = [blackout for blackout in current if blackout.name > request.after]
    views = [view(blackout, call.now_ms) for blackout in found]
    return Page.cut(views, request.limit, key=lambda shown: shown.name)


@operation("blackout.active", "run.read")
def list_active(call: Call, request: ZonedRequest) -> list[Finding]:
    """Say, in a sentence each, which Blackouts are active."""
    return [finding.worded(request.zone()) for finding in findings.active(call)]


@operation("blackout.show", "run.read")
def show(call: Call, request: ShowBlackout) -> BlackoutDetail:
    """Show a Blackout, with its coming windows and its earlier versions."""
    newest, *earlier = _versions(call, request.name, limit=PAGE)
    shown = view(newest, call.now_ms)
    windows: list[Window] = []
    window = shown.window
    while window and len(windows) < _WINDOWS_SHOWN:
        windows.append(window)
        window = newest.window_from(window.until_ms)
    return BlackoutDetail(
        **asdict(shown),
        windows=windows,
        earlier=[view(version, call.now_ms) for version in earlier],
    )


def _versions(call: Call, name: str, limit: int) -> list[Blackout]:
    found = blackouts.versions(call.db, call.key(name), limit)
    if not found:
        raise NotFound("there is no Blackout {name}; see `ql3 blackout list`", name=name)
    return found


def view(blackout: Blackout, now_ms: int) -> BlackoutView:
    """Return a version as callers see it at this time."""
    terms = blackout.terms
    window = None if blackout.ended_by else blackout.window_from(now_ms)
    return BlackoutView(
        name=blackout.name,
        version=blackout.version,
        state=_state(blackout, now_ms),
        window=window,
        cron=terms.cron,
        lasting_ms=terms.lasting_ms or None,
        timezone=terms.timezone,
        task_ids=terms.task_ids,
        labels=terms.labels,
        reason=terms.reason,
        author=blackout.author,
        source=blackout.source,
        made_at_ms=blackout.made_at_ms,
        over_at_ms=None if terms.cron and not blackout.ended_by else blackout.over_at_ms,
        ended_by=blackout.ended_by,
    )


def _state(blackout: Blackout, now_ms: int) -> State:
    if blackout.ended_by:
        return "ended"
    if blackout.active_until_ms(now_ms):
        return "active"
    return "scheduled" if blackout.window_from(now_ms) else "over"
