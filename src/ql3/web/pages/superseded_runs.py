"""What the panel says of the Runs that were waiting when their Tasks changed."""

from collections.abc import Iterable

from ql3.operations.tasks.changes import ChangeResult
from ql3.web.visit import Visit

_MOST_NAMED = 3
"""The message travels in a cookie, so it must stay short."""


def sentences(visit: Visit, results: Iterable[object]) -> list[str]:
    """Return a translated sentence for each of the first Backfills and Runs these writes met."""
    superseded = []
    backfills = []
    for result in results:
        if isinstance(result, ChangeResult):
            superseded += result.runs
            backfills += result.backfills
    named = [visit.say.message(run.sentence()) for run in superseded[:_MOST_NAMED]]
    if len(superseded) > _MOST_NAMED:
        count = len(superseded) - _MOST_NAMED
        named.append(visit.say("And {count} more waiting Runs.", count=count))
    return [visit.say.message(item.sentence()) for item in backfills[:_MOST_NAMED]] + named
