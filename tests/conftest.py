import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings
from support import postgres
from support.site import Site
from support.world import World

from ql3.store import schema
from ql3.store.dialects.postgres import Postgres
from ql3.store.dialects.sqlite import Sqlite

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


# Copying the schema takes a fraction of the time of running the migrations.


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """The content of a database file that has the schema."""
    file = tmp_path_factory.mktemp("template") / "ql3.sqlite"
    file.touch()
    with closing(Sqlite(str(file), str(file.with_name("wake")))) as db, db.transaction():
        schema.create(db)
    return file.read_bytes()


@pytest.fixture(scope="session")
def postgres_template(postgres_server):
    """The name of a database that has the schema."""
    url = postgres_server.new_database()
    with closing(Postgres(url)) as db, db.transaction():
        schema.create(db)
    return postgres.name_of(url)


@pytest.fixture(params=["sqlite", "postgres"])
def new_world(request, tmp_path_factory):
    """Makes Worlds on each database in turn. The caller closes them."""
    template = request.getfixturevalue(f"{request.param}_template")
    with ExitStack() as databases:

        def make():
            root = tmp_path_factory.mktemp("world") / "root"
            if request.param == "sqlite":
                return World(root, content=template)
            server = request.getfixturevalue("postgres_server")
            url = server.new_database(template)
            databases.callback(server.drop, url)
            return World(root, url)

        yield make


@pytest.fixture
def world(new_world):
    with closing(new_world()) as made:
        yield made


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as made:
        yield made
