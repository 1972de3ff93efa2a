"""The due times without a success, of the Project or of one Task."""

from collections.abc import Mapping

from starlette.responses import Response

from ql3.model.errors import Invalid
from ql3.model.spans import iso_time
from ql3.operations.runs import gaps
from ql3.web.visit import Visit, route

_ROWS = 50
_MOST_EMPTY_PAGES = 4
"""How far one visit searches a large Project in which all is well."""


@route("/gaps")
def gap_list(visit: Visit) -> Response:
    """List gaps, with a link from each to the Backfill that closes it."""
    task_id = visit.query.get("id") or None
    filters = {
        name: visit.query[name] for name in ("since", "until", "only") if visit.query.get(name)
    }
    fields = {**filters, "taskId": task_id, "timezone": visit.say.zone_name, "limit": _ROWS}
    try:
        page = _first_with_items(visit, fields)
    except Invalid as error:
        return visit.page(
            "gaps.html", 400, page=None, task_id=task_id, flash=visit.error_flash(error)
        )
    visit.learn_names(
        name
        for gap in page.items
        for name in (gap.task_id, gap.upstream_task_id)
        if name is not None
    )
    unreadable = page.unreadable_task_ids[:_ROWS]
    visit.learn_names([task_id or "", *unreadable])
    warnings = [gaps.unreadable_sentence(name) for name in unreadable]
    return visit.page("gaps.html", page=page, task_id=task_id, warnings=warnings, iso_time=iso_time)


def _first_with_items(visit: Visit, fields: Mapping[str, object]) -> gaps.GapPage:
    after = visit.after
    for _ in range(_MOST_EMPTY_PAGES):
        page = visit.submit(gaps.list_gaps, {**fields, "after": after})
        if page.items or page.unreadable_task_ids or page.next is None:
            break
        after = page.next
    return page
