"""Output that cannot be written is counted, and marked where it is missing."""

import os

import pytest

from ql3.runner import logs


@pytest.fixture
def path(tmp_path):
    return logs.path_of(str(tmp_path), 1, 1)


def text_of(path):
    piece, _ = logs.read(path, 0, 1 << 20)
    return piece.data.decode()


def fill_disk(monkeypatch):
    """Leave less free than the reserve."""
    monkeypatch.setattr(logs, "disk_reserve", lambda total_bytes: total_bytes + 1)


def test_below_the_reserve_no_log_is_begun_and_the_gap_is_marked_later(path, monkeypatch):
    writer = logs.Writer(path, 1 << 20)
    fill_disk(monkeypatch)
    writer.write(b"lost\n")
    writer.mark_dropped()
    assert (os.path.exists(path), writer.size, writer.dropped_bytes) == (False, 0, 5)

    monkeypatch.undo()
    writer.write(b"kept\n")
    writer.close()
    assert (
        text_of(path) == "[ql3: 5 bytes of output were dropped: the disk was nearly full]\nkept\n"
    )


def test_a_log_that_reaches_the_reserve_keeps_its_start_and_ends_with_a_mark(path, monkeypatch):
    writer = logs.Writer(path, 1 << 20)
    writer.write(b"x" * 70_000)
    fill_disk(monkeypatch)
    for _ in range(3):
        writer.write(b"y" * 1000)
    writer.mark_dropped()
    writer.close()
    mark = "\n[ql3: 3,000 bytes of output were dropped: the disk was nearly full]\n"
    assert (text_of(path), writer.dropped_bytes) == ("x" * 70_000 + mark, 3000)


def test_a_write_error_is_named_in_the_mark(path):
    writer = logs.Writer(path, 1 << 20)
    os.makedirs(path)
    writer.write(b"lost\n")
    assert (text_of(path), logs.size(path)) == ("", 0)
    os.rmdir(path)
    writer.mark_dropped()
    writer.close()
    assert text_of(path) == "[ql3: 5 bytes of output were dropped: Is a directory]\n"
