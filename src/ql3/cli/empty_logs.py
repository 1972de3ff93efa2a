"""Says why `ql3 run logs` has printed nothing."""

from ql3.cli import display
from ql3.cli.run_details import detail_of, end_report
from ql3.cli.session import Session, note
from ql3.operations.runs import run_logs


def explain(session: Session, run_id: int, attempt: int | None, page: run_logs.LogPage) -> None:
    """Say why nothing was printed, and how the Attempt stands. A loss has been named already."""
    detail = detail_of(session, run_id, attempt)
    chosen = detail.attempt_numbered(attempt)
    if chosen and chosen.number != detail.attempt:
        finding = end_report(chosen)
    else:
        finding = display.printable(detail.finding.sentence)
    if page.loss:
        note(finding)
    elif page.end:
        note(f"The log ends at byte {page.end:,}. {finding}")
    elif page.attempt and not page.complete:
        note(f"Nothing is in the log yet. {finding}")
    else:
        note(f"No output. {finding}")
