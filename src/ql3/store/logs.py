"""Logs, wherever the deployment keeps them: in files, or in chunks that a cluster's nodes share."""

from ql3.deployment.folder import Deployment
from ql3.model.fields import UNLIMITED
from ql3.runner import logs as files
from ql3.runner.logs import Piece
from ql3.store.database import Database

CHUNK = 256 * 1024
"""The most bytes in a chunk."""

AttemptKey = tuple[int, int]
"""A Run's id and an Attempt's number."""


def read(
    db: Database, deployment: Deployment, attempt: AttemptKey, offset: int, limit: int
) -> tuple[Piece, int]:
    """Return up to `limit` adjoining bytes of a log, and the offset of the log's end.

    They begin with the first byte kept at or after `offset`. A negative one counts from the end.
    """
    if not deployment.clustered:
        return files.read(_path(deployment, attempt), offset, limit)
    end = _shipped_end(db, attempt)
    wanted = offset if offset >= 0 else max(0, end + offset)
    start = _first_kept_offset(db, attempt, wanted)
    return Piece(offset=start, data=_read_chunks(db, attempt, start=start, limit=limit)), end


def _first_kept_offset(db: Database, attempt: AttemptKey, offset: int) -> int:
    """Return `offset`, or the start of the next chunk if it lies in the dropped middle."""
    run_id, number = attempt
    chunk_start = db.value(
        """
        SELECT end_offset - length(data)
        FROM log_chunks
        WHERE run_id = $run_id AND number = $number AND end_offset > $offset
        ORDER BY end_offset
        LIMIT 1
        """,
        run_id=run_id,
        number=number,
        offset=offset,
    )
    return max(offset, chunk_start or 0)


def _read_chunks(db: Database, attempt: AttemptKey, *, start: int, limit: int) -> bytes:
    """Return up to `limit` bytes from `start` on, as far as the first gap."""
    run_id, number = attempt
    chunks = db.rows(
        """
        SELECT end_offset, data
        FROM log_chunks
        WHERE run_id = $run_id AND number = $number AND end_offset > $start AND end_offset < $stop
        ORDER BY end_offset
        """,
        run_id=run_id,
        number=number,
        start=start,
        stop=start + limit + CHUNK,
    )
    data = b""
    for chunk in chunks:
        chunk_start = chunk["end_offset"] - len(chunk["data"])
        position = start + len(data)
        if chunk_start > position:
            break
        data += chunk["data"][position - chunk_start :]
    return data[:limit]


def ship(
    db: Database, deployment: Deployment, attempt: AttemptKey, chunks: int | None = None
) -> None:
    """Copy what is new in this machine's file to the database, and drop the middle there too."""
    path = _path(deployment, attempt)
    if not files.size(path):
        return
    run_id, number = attempt
    half = deployment.settings.log_limit // 2
    previous_end = _shipped_end(db, attempt)
    end = previous_end
    for _ in range(chunks or UNLIMITED):
        # No chunk crosses the end of the head, so the head can be kept exactly.
        room = half - end if end < half else half // 2
        piece, _file_end = files.read(path, end, min(CHUNK, room))
        if not piece.data:
            break
        end = piece.offset + len(piece.data)
        db.execute(
            """
            INSERT INTO log_chunks (run_id, number, end_offset, data)
            VALUES ($run_id, $number, $end_offset, $data)
            """,
            run_id=run_id,
            number=number,
            end_offset=end,
            data=piece.data,
        )
    if end > previous_end and end > 2 * half:
        _drop_middle(db, attempt, half=half, end=end)


def _drop_middle(db: Database, attempt: AttemptKey, *, half: int, end: int) -> None:
    """Delete the chunks between the first and the last `half` bytes, but never the newest."""
    run_id, number = attempt
    db.execute(
        """
        DELETE FROM log_chunks
        WHERE run_id = $run_id AND number = $number
            AND end_offset > $head_end
            AND end_offset - length(data) < $tail_start
            AND end_offset < $log_end
        """,
        run_id=run_id,
        number=number,
        head_end=half,
        tail_start=end - half,
        log_end=end,
    )


def _shipped_end(db: Database, attempt: AttemptKey) -> int:
    """Return the offset up to which the database has the log."""
    run_id, number = attempt
    end = db.value(
        "SELECT max(end_offset) FROM log_chunks WHERE run_id = $run_id AND number = $number",
        run_id=run_id,
        number=number,
    )
    return end or 0


def shipped_size(db: Database, attempt: AttemptKey) -> int:
    """Return how many bytes of a log the database holds."""
    run_id, number = attempt
    size = db.value(
        "SELECT sum(length(data)) FROM log_chunks WHERE run_id = $run_id AND number = $number",
        run_id=run_id,
        number=number,
    )
    return size or 0


def remove(db: Database, deployment: Deployment, attempts: list[AttemptKey]) -> None:
    """Delete the logs of these Attempts."""
    for run_id, number in attempts:
        if deployment.clustered:
            db.execute(
                "DELETE FROM log_chunks WHERE run_id = $run_id AND number = $number",
                run_id=run_id,
                number=number,
            )
        else:
            files.remove(files.path_of(deployment.logs, run_id, number))


def _path(deployment: Deployment, attempt: AttemptKey) -> str:
    """Return the path of an Attempt's log on this machine."""
    run_id, number = attempt
    return files.path_of(deployment.logs, run_id, number)
