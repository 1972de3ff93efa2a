"""A PostgreSQL server and clusters on it."""

from contextlib import closing

import pytest
from support import postgres
from support.cluster import Cluster


@pytest.fixture(scope="session")
def server():
    """A server apart from the other tests', since these stop it."""
    if not postgres.binaries():
        pytest.skip("PostgreSQL's server is not installed: Debian's package is postgresql")
    made = postgres.Server().create().start(fsync="off", track_commit_timestamp="on")
    yield made
    made.destroy()


@pytest.fixture
def empty(server, tmp_path):
    """A cluster whose database holds nothing yet."""
    with closing(Cluster(tmp_path, server.new_database())) as made:
        yield made


@pytest.fixture
def cluster(empty):
    return empty.create()
