"""The write-ahead log is copied into the database by its bytes, whatever the size of a page."""

from contextlib import closing

import pytest

from ql3.store.dialects.sqlite import Sqlite

MIB = 1 << 20


@pytest.mark.parametrize("page_size", [512, 1024, 4096])
def test_the_log_grows_to_a_few_megabytes_and_no_further(tmp_path, page_size):
    path, wake = str(tmp_path / "db"), str(tmp_path / "wake")
    with closing(Sqlite(path, wake, page_size=page_size)) as db:
        db.execute("CREATE TABLE blobs (content BLOB)")
    # Only the connection that makes a database is told its page size.
    with closing(Sqlite(path, wake)) as db:
        for _ in range(60):
            db.execute("INSERT INTO blobs VALUES (zeroblob(100000))")
        assert 2 * MIB < (tmp_path / "db-wal").stat().st_size < 4.5 * MIB
