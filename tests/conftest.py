import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings
from support import postgres
from support.site import Site
from support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that cannot run has failed."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.binaries():
        pytest.skip("PostgreSQL's server is not installed: Debian's package is postgresql")
    server = postgres.Server().create().start(fsync="off")
    yield server
    server.destroy()


@pytest.fixture(params=["sqlite", "postgres"])
def new_world(request, tmp_path_factory):
    """Makes Worlds on each database in turn. The caller closes them."""
    server = request.getfixturevalue("postgres_server") if request.param == "postgres" else None
    with ExitStack() as databases:

        def make():
            if url := server and server.new_database():
                databases.callback(server.drop, url)
            return World(tmp_path_factory.mktemp("world") / "root", url)

        yield make


@pytest.fixture
def world(new_world):
    with closing(new_world()) as made:
        yield made


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as made:
        yield made
