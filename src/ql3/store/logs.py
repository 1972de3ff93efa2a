"""Logs, wherever the deployment keeps them: in files, or for a cluster in chunks that any node can read."""

from ql3.deployment.folder import Deployment
from ql3.runner import logs as files
from ql3.runner.logs import Piece
from ql3.store.database import Database

CHUNK = 256 * 1024

AttemptKey = tuple[int, int]

_OF_ATTEMPT = "FROM log_chunks WHERE run_id = ? AND number = ?"


def read(
    db: Database, deployment: Deployment, attempt: AttemptKey, offset: int, limit: int
) -> tuple[Piece, int]:
    """As `deployment.logs.read` does."""
    if not deployment.clustered:
        return files.read(files.path_of(deployment.logs, *attempt), offset, limit)
    end = _shipped_end(db, attempt)
    start, data = offset if offset >= 0 else max(0, end + offset), b""
    following = f"SELECT end_offset, data {_OF_ATTEMPT} AND end_offset > ?"
    for last, chunk in db.query(f"{following} ORDER BY end_offset LIMIT 1", *attempt, start):
        start = max(start, last - len(chunk))
    sql = f"{following} AND end_offset < ? ORDER BY end_offset"
    for last, chunk in db.query(sql, *attempt, start, start + limit + CHUNK):
        if (first := last - len(chunk)) > start + len(data):
            break
        data += chunk[start + len(data) - first :]
    return Piece(start, data[:limit]), end


def ship(
    db: Database, deployment: Deployment, attempt: AttemptKey, chunks: int | None = None
) -> None:
    """Copy what is new in this machine's file to the database, and drop the middle there too."""
    path, half = files.path_of(deployment.logs, *attempt), deployment.settings.log_limit // 2
    if not files.size(path):
        return
    end = before = _shipped_end(db, attempt)
    for _ in range(chunks or 2**31):
        # No chunk crosses the end of the head, so the head can be kept exactly.
        (start, data), _ = files.read(
            path, end, min(CHUNK, half - end if end < half else half // 2)
        )
        if not data:
            break
        db.execute(
            "INSERT INTO log_chunks VALUES (?, ?, ?, ?)", *attempt, end := start + len(data), data
        )
    if end > max(before, 2 * half):
        middle = "end_offset > ? AND end_offset - length(data) < ?"
        db.execute(
            f"DELETE {_OF_ATTEMPT} AND {middle} AND end_offset < ?", *attempt, half, end - half, end
        )


def _shipped_end(db: Database, attempt: AttemptKey) -> int:
    return db.value(f"SELECT max(end_offset) {_OF_ATTEMPT}", *attempt) or 0


def shipped_size(db: Database, attempt: AttemptKey) -> int:
    return db.value(f"SELECT sum(length(data)) {_OF_ATTEMPT}", *attempt) or 0


def remove(db: Database, deployment: Deployment, attempts: list[AttemptKey]) -> None:
    for attempt in attempts:
        if deployment.clustered:
            db.execute(f"DELETE {_OF_ATTEMPT}", *attempt)
        else:
            files.remove(files.path_of(deployment.logs, *attempt))
