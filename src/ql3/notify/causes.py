"""The causes by which notices are titled and grouped, the most important first."""

from typing import NamedTuple

from ql3.model.messages import Message
from ql3.model.sentences.table import SENTENCES


class Listing(NamedTuple):
    """Where to see all that a summary only counts."""

    command: str
    page: str = "/"
    only: str = ""
    """The page's filter."""


_STATUS = Listing("ql3 status")
FAILING = Listing("ql3 task list --failing", "/tasks", only="failing")
_GAPS = Listing("ql3 gaps", "/gaps")
_WAITING_RUNS = Listing("ql3 run list --state queued", "/runs")
_BACKFILLS = Listing("ql3 backfill list", "/backfills")
_SUCCESSES = Listing("ql3 run list --state succeeded", "/runs")


class Cause(NamedTuple):
    """What the notices with certain codes have in common."""

    headline: Message
    """The title of one notice."""
    tally: Message
    """What a summary calls `count` of them."""
    codes: tuple[str, ...]
    is_trouble: bool = True
    is_of_task: bool = True
    """Whether it is a Task's state, so that a summary counts Tasks and not notices."""
    listing: Listing = _STATUS


def _starting_with(*prefixes: str) -> tuple[str, ...]:
    return tuple(code for code in SENTENCES if code.startswith(prefixes))


OUTAGE = Cause(
    Message("Scheduling was interrupted"),
    Message("{count} × scheduling interrupted"),
    _starting_with("outage_"),
    is_of_task=False,
    listing=Listing("ql3 outages", "/settings/outages"),
)
FAILED = Cause(
    Message("{task} failed"), Message("{count} failed"), ("failed", "signal_exit"), listing=FAILING
)
MISSED = Cause(
    Message("{task} missed its schedule"),
    Message("{count} missed a due time"),
    _starting_with("missed"),
    listing=_GAPS,
)
RECOVERED = Cause(
    Message("{task} recovered"),
    Message("{count} recovered"),
    ("recovered",),
    is_trouble=False,
    listing=_SUCCESSES,
)
UNKNOWN = Cause(
    Message("A notice from a newer ql3"),
    Message("{count} from a newer ql3"),
    (),
    is_of_task=False,
)

CAUSES = (
    OUTAGE,
    FAILED,
    Cause(
        Message("{task} could not start"),
        Message("{count} could not start"),
        ("unstartable",),
        listing=FAILING,
    ),
    Cause(
        Message("{task} timed out"), Message("{count} timed out"), ("timed_out",), listing=FAILING
    ),
    Cause(
        Message("{task} was killed at its limit"),
        Message("{count} killed at a limit"),
        ("over_limit",),
        listing=FAILING,
    ),
    Cause(Message("{task} lost a Run"), Message("{count} lost a Run"), ("lost",), listing=FAILING),
    Cause(
        Message("{task} cannot be stopped"), Message("{count} cannot be stopped"), ("unstoppable",)
    ),
    Cause(
        Message("{task} is overdue for a success"),
        Message("{count} overdue for a success"),
        ("success_overdue",),
    ),
    Cause(
        Message("{task} is running too long"),
        Message("{count} running too long"),
        ("runs_long", "runs_unusually_long", "end_overdue"),
        listing=Listing("ql3 run list --state running", "/runs"),
    ),
    MISSED,
    Cause(
        Message("{task} has a damaged definition"),
        Message("{count} damaged"),
        ("now_damaged", "damaged"),
    ),
    Cause(
        Message("{task} needs a newer ql3"),
        Message("{count} in need of a newer ql3"),
        ("now_unsupported", "unsupported"),
    ),
    Cause(
        Message("{task} is stale"),
        Message("{count} stale"),
        ("now_stale",),
        listing=Listing("ql3 task list", "/tasks", only="stopped"),
    ),
    Cause(
        Message("{task} waits in vain for its upstream"),
        Message("{count} waiting in vain"),
        _starting_with("stranded_"),
    ),
    Cause(
        Message("{task} is being skipped"),
        Message("{count} being skipped"),
        ("overlap", "backlog", "held_up", "overflow"),
        listing=_GAPS,
    ),
    Cause(
        Message("{task} is kept waiting"),
        Message("{count} kept waiting"),
        (
            *_starting_with("behind_", "parent_node_"),
            "no_node",
            "draining",
            "unserved",
            "declined",
            "start_fails",
            "start_failed",
            "starting",
            "retry_wait",
            "inherited_retry",
            "delayed",
        ),
        listing=_WAITING_RUNS,
    ),
    Cause(
        Message("The Backfill of {task} had failures"),
        Message("{count} × Backfill with failures"),
        ("backfill_failed",),
        is_of_task=False,
        listing=_BACKFILLS,
    ),
    Cause(
        Message("The Backfill of {task} is held"),
        Message("{count} × Backfill held"),
        ("backfill_damaged", "backfill_unreadable", "backfill_unknown_times"),
        is_of_task=False,
        listing=_BACKFILLS,
    ),
    Cause(
        Message("The Backfill of {task} ended early"),
        Message("{count} × Backfill ended early"),
        ("backfill_cancelled", "backfill_superseded", "backfill_restored"),
        is_of_task=False,
        listing=_BACKFILLS,
    ),
    Cause(
        Message("A Run of {task} was cancelled"),
        Message("{count} cancelled"),
        ("cancelled", "replaced", "outdated", "discarded", "taken_over", "retry_taken_over"),
        listing=Listing("ql3 run list --state cancelled", "/runs"),
    ),
    Cause(Message("{task} had nothing to do"), Message("{count} with nothing to do"), ("idle",)),
    Cause(
        Message("Notices were dropped"),
        Message("{count} × notices dropped"),
        ("notices_dropped",),
        is_of_task=False,
    ),
    UNKNOWN,
    RECOVERED,
    Cause(
        Message("The long Run of {task} has ended"),
        Message("{count} ended after a long Run"),
        ("long_run_ended",),
        is_trouble=False,
    ),
    # Each of these names what has ended, since another problem of the Task may still stand.
    Cause(
        Message("{task} is no longer overdue"),
        Message("{count} no longer overdue"),
        ("success_is_back", "no_longer_overdue", "overdue_by_wrong_clock"),
        is_trouble=False,
    ),
    Cause(
        Message("The Run of {task} no longer counts as too long"),
        Message("{count} no longer too long"),
        ("no_longer_too_long",),
        is_trouble=False,
    ),
    Cause(
        Message("The failure of {task} was dismissed"),
        Message("{count} dismissed"),
        ("problem_dismissed",),
        is_trouble=False,
    ),
    Cause(
        Message("{task} was archived"),
        Message("{count} archived"),
        ("problem_archived",),
        is_trouble=False,
    ),
    Cause(
        Message("The Backfill of {task} is done"),
        Message("{count} × Backfill done"),
        ("backfill_succeeded",),
        is_trouble=False,
        is_of_task=False,
        listing=_BACKFILLS,
    ),
    Cause(
        Message("{task} succeeded"),
        Message("{count} succeeded"),
        ("succeeded",),
        is_trouble=False,
        listing=_SUCCESSES,
    ),
)

_CAUSE_OF_CODE = {code: cause for cause in CAUSES for code in cause.codes}


def of(code: str) -> Cause:
    """Return the cause of a notice with this code."""
    return _CAUSE_OF_CODE.get(code, UNKNOWN)
