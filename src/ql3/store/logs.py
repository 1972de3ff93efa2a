"""Logs, wherever the deployment keeps them: in files, or in chunks that a cluster's nodes share."""

import os
import stat
from contextlib import suppress

from ql3.deployment.folder import Deployment
from ql3.model.fields import UNLIMITED
from ql3.model.runs.retention import KeptRun
from ql3.runner import logs as files
from ql3.runner.logs import Piece
from ql3.store.database import Database

CHUNK = 256 * 1024
"""The most bytes in a chunk."""

_STAT_BLOCK = 512
"""The unit of `st_blocks`, on every file system."""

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


def size(db: Database, deployment: Deployment, attempt: AttemptKey) -> int:
    """Return how many of a job's bytes can be read."""
    if deployment.clustered:
        return shipped_size(db, attempt)
    return files.size(_path(deployment, attempt))


def space(db: Database, deployment: Deployment, run: KeptRun) -> int:
    """Return what the logs of a Run take: their files' disk blocks, or their chunks' bytes."""
    if deployment.clustered:
        return sum(shipped_size(db, attempt) for attempt in _attempts_of(run))
    return sum(_file_space(path) for path in _files_of(deployment, run))


def _file_space(path: str) -> int:
    """Return what a log's file takes, or 0 if there is none, or something else has its name."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return 0
    if not stat.S_ISREG(status.st_mode):
        return 0
    # Some file systems report no blocks for a small file, or for one that is not flushed yet.
    return max(status.st_blocks * _STAT_BLOCK, status.st_size)


def remove(db: Database, deployment: Deployment, runs: list[KeptRun]) -> None:
    """Delete the logs of these Runs, even one that is recorded as empty.

    A process that a job left behind may have written after the size was recorded.
    """
    if deployment.clustered:
        run_ids = [run.run_id for run in runs]
        db.execute("DELETE FROM log_chunks WHERE run_id {in_list:run_ids}", run_ids=run_ids)
        return
    paths = [path for run in runs for path in _files_of(deployment, run)]
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            os.unlink(path)
    for folder in set(map(os.path.dirname, paths)):
        with suppress(OSError):  # It goes only if it is empty.
            os.rmdir(folder)


def _attempts_of(run: KeptRun) -> list[AttemptKey]:
    return [(run.run_id, number) for number in range(1, run.attempt + 1)]


def _files_of(deployment: Deployment, run: KeptRun) -> list[str]:
    """Return the paths that the files of a Run's logs may have."""
    heads = [_path(deployment, attempt) for attempt in _attempts_of(run)]
    return [head + suffix for head in heads for suffix in files.SUFFIXES]


def _path(deployment: Deployment, attempt: AttemptKey) -> str:
    """Return the path of an Attempt's log on this machine."""
    run_id, number = attempt
    return files.path_of(deployment.logs, run_id, number)
