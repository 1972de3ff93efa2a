"""A browser, and a panel for it to visit."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright
from support.browser import CHROMIUM_ARGUMENTS, Panel
from support.cluster import Cluster

from ql3.operations.deployment import clusters


# Playwright keeps an event loop running in this thread, so it must be gone before other tests
# start theirs.
@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium")
    if not path:
        pytest.skip("Chromium is not installed: Debian's package is chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def unserved(chromium, site):
    """A Panel whose daemon has not started. Any error in a browser fails the test."""
    with closing(Panel(chromium, site)) as panel:
        yield panel
    assert panel.errors == []


@pytest.fixture
def panel(unserved):
    return unserved.serve()


@pytest.fixture
def cluster(postgres_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with closing(Cluster(folder, postgres_server.new_database())) as cluster:
        yield cluster.create()


@pytest.fixture(params=["sqlite", "postgres"])
def any_panel(request, unserved):
    """A Panel on each database in turn. Its `site` takes the owner's commands."""
    if request.param == "sqlite":
        return unserved.serve()
    cluster = request.getfixturevalue("cluster")
    (node,) = cluster.start(["alpha"])
    recovered = clusters.recover(cluster.deployment)
    cluster.token = recovered.token
    cluster.environment |= {"QL3_SERVER": node.url, "QL3_TOKEN": recovered.token}
    unserved.site = cluster
    request.addfinalizer(unserved.close)  # A live page would find the cluster gone, and log that.
    return unserved.connect(recovered.link)


@pytest.fixture
def page(panel):
    """The owner's window, at the overview."""
    return panel.enter()
