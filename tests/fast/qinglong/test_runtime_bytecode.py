"""A sandboxed Python cannot cache the modules that ql3 gives it, so they come compiled."""

from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.qinglong.v2 import runtime


@pytest.fixture(name="deployment")
def deployment_fixture(tmp_path):
    deployment = Deployment(Settings.load({"root": str(tmp_path / "root")}, {}))
    deployment.make_folders()
    runtime.install(deployment)
    return deployment


class Loader(SourceFileLoader):
    """Notes whether it had to compile."""

    has_compiled = False

    def source_to_code(self, *arguments):
        self.has_compiled = True
        return super().source_to_code(*arguments)


def test_python_takes_the_bytecode_until_the_source_changes(deployment):
    source = Path(deployment.runtime, "lib/sitecustomize.py")
    loader = Loader("sitecustomize", str(source))
    assert loader.get_code("sitecustomize").co_filename == str(source)
    assert not loader.has_compiled

    source.write_text("changed = True")
    assert loader.get_code("sitecustomize").co_names == ("changed",)


def test_a_link_in_place_of_the_cache_is_not_followed_and_stops_nothing(deployment, tmp_path):
    cache = Path(deployment.runtime, "lib/__pycache__")
    cache.rename(tmp_path / "old")
    (tmp_path / "elsewhere").mkdir()
    cache.symlink_to(tmp_path / "elsewhere")
    runtime.install(deployment)
    assert list(cache.iterdir()) == []
