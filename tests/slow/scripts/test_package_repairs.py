"""What installs do to packages that need each other, are damaged, or cannot be had."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.registry import Registry, needs_npm
from support.world import World

from ql3.model.errors import Ql3Error
from ql3.operations.runs import runs
from ql3.scripts.packages import installing, operations, records


class Packages:
    """One manager's list and folder. Installs run in this process, as the job would run them."""

    def __init__(self, world, manager, registry):
        self.world = world
        self.manager = manager
        self.registry = registry
        self.root = world.deployment.scripts
        self.folder = Path(records.folder_of(self.root, manager))

    def change(self, operation, packages=""):
        """Change the list, and install it."""
        started = self.world.call(operation, manager=self.manager, packages=packages)
        self.world.call(runs.cancel, run_id=started.run_id)
        installing.run(self.manager, list(self.states()), self.root)

    def states(self):
        """Return each package's state."""
        listed = self.world.call(operations.list_packages)
        return {package.requirement: package.state for package in listed}

    def command(self, name):
        """Return the command that prints a package's word."""
        if self.manager == "pip":
            return [f"{self.folder}/bin/python3", "-c", f"import {name}; print({name}.WORD)"]
        return ["node", "-p", f"require('{self.folder}/node_modules/{name}')"]

    def word(self, name):
        """Return what a job that imports a package gets, or nothing if it cannot."""
        return subprocess.run(self.command(name), capture_output=True, text=True).stdout.strip()

    def code(self, name):
        """Return the file that holds a package's code."""
        pattern = f"lib/*/*/{name}/__init__.py" if self.manager == "pip" else f"*/{name}/index.js"
        (file,) = self.folder.glob(pattern)
        return file


@pytest.fixture
def packages(request, tmp_path, monkeypatch, sqlite_template):
    """Yield a manager's packages. In its registry, soup needs sieve."""
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "NPM_"))]:
        monkeypatch.delenv(name)
    with Registry.serving(tmp_path / "registry") as registry:
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url}/simple")
        monkeypatch.setenv("NPM_CONFIG_REGISTRY", registry.url)
        programs = tmp_path / "bin"
        programs.mkdir()
        (programs / "python3").symlink_to(sys._base_executable)
        monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")

        registry.add_wheel("sieve", {"sieve/__init__.py": "WORD = 'fine'"})
        registry.add_wheel(
            "soup",
            {"soup/__init__.py": "from sieve import WORD\ndef main(): print(WORD)"},
            requires=["sieve", "absent; python_version < '3'", "absent; extra == 'more'"],
            program="soup:main",
        )
        registry.add_tarball("sieve", {"index.js": "module.exports = 'fine'"})
        registry.add_tarball(
            "soup", {"index.js": "module.exports = require('sieve')"}, dependencies={"sieve": "1"}
        )
        with closing(World(tmp_path / "root", content=sqlite_template)) as world:
            yield Packages(world, request.param, registry)


NPM = pytest.param("npm", marks=needs_npm)


@pytest.mark.parametrize("packages", ["pip", NPM], indirect=True)
def test_what_is_needed_stays_and_what_is_damaged_is_repaired(packages, capfd):
    packages.change(operations.add, "soup sieve")
    packages.change(operations.remove, "sieve")
    assert "sieve is off the list, but stays as a dependency of soup" in capfd.readouterr().out
    assert packages.states() == {"soup": "installed"}

    packages.code("sieve").unlink()
    assert packages.states() == {"soup": "broken"}
    packages.change(operations.add, "soup")
    assert (packages.states(), packages.word("soup")) == ({"soup": "installed"}, "fine")

    # Only an install reads the files, and so sees a change that keeps the size.
    code = packages.code("sieve")
    code.write_text(code.read_text().replace("fine", "torn"))
    shutil.rmtree(packages.registry.folder)
    with pytest.raises(Ql3Error, match="could not install soup;"):
        packages.change(operations.add)
    assert packages.states() == {"soup": "broken"}
    assert "torn" in code.read_text()

    packages.change(operations.remove, "soup")
    assert [*packages.folder.rglob("sieve*"), *packages.folder.rglob("soup*")] == []


@pytest.mark.parametrize("packages", ["pip", NPM], indirect=True)
def test_a_mistyped_name_fails_only_itself(packages, capfd):
    with pytest.raises(Ql3Error, match="could not install suop;"):
        packages.change(operations.add, "suop")
    packages.change(operations.add, "soup")
    assert "Still not installed: suop." in capfd.readouterr().out
    assert packages.states() == {"suop": "failed", "soup": "installed"}


@pytest.mark.parametrize("packages", [NPM], indirect=True)
def test_one_mistyped_name_can_be_removed_while_another_stays(packages):
    failed = records.Installed(requirements={"suop": False, "seive": False})
    records.write(packages.root, "npm", failed)
    installing.run("npm", ["suop"], packages.root)
    with pytest.raises(Ql3Error, match="could not install suop;"):
        installing.run("npm", ["suop"], packages.root)


@pytest.mark.parametrize("packages", [NPM], indirect=True)
def test_a_package_may_bundle_its_dependencies_or_keep_them_in_a_folder(packages):
    add = packages.registry.add_tarball
    add("bundle", {}, dependencies={"lost": "1"}, bundledDependencies=["lost"])
    add("all", {}, dependencies={"lost": "1"}, bundleDependencies=True)
    files = {
        "index.js": "module.exports = require('part')",
        "part/package.json": '{"name": "part", "version": "1.0.0"}',
        "part/index.js": "module.exports = 'fine'",
    }
    add("whole", files, dependencies={"part": "file:part"})
    packages.change(operations.add, "bundle all whole")
    assert (set(packages.states().values()), packages.word("whole")) == ({"installed"}, "fine")


@pytest.mark.parametrize("packages", ["pip"], indirect=True)
def test_pip_breaks_no_package_for_another_and_follows_python(packages, tmp_path):
    packages.change(operations.add, "soup sieve==1.0.0")
    assert (packages.folder / "bin/soup").read_text().startswith("#!/usr/bin/env python3\n")
    packages.registry.add_wheel("sieve", {"sieve/__init__.py": "WORD = 'new'"}, version="2.0.0")
    packages.registry.add_wheel("rival", {}, requires=["sieve>=2"])
    with pytest.raises(Ql3Error, match="could not install rival;"):
        packages.change(operations.add, "rival")
    assert packages.word("soup") == "fine"

    # Release 0.1.0 left such a record. Its packages are kept, and nothing is fetched.
    shutil.rmtree(packages.registry.folder)
    runtime = f"/old/folder {records.read(packages.root, 'pip').runtime}"
    old = records.Installed(runtime=runtime, requirements={"soup": True, "sieve==1.0.0": False})
    records.write(packages.root, "pip", old)
    assert packages.states()["soup"] == "unchecked"
    packages.change(operations.remove, "rival sieve")
    assert packages.states() == {"soup": "installed"}

    (tmp_path / "bin/python3").unlink()
    assert packages.states() == {"soup": "broken"}


@pytest.mark.parametrize("packages", [NPM], indirect=True)
def test_jobs_keep_the_working_set_through_a_killed_install_and_a_new_node(packages, tmp_path):
    packages.change(operations.add, "soup")
    # By the time that this package's script runs, npm has put the new files in place.
    seen = tmp_path / "seen"
    look = f"cat {packages.code('soup')} >{seen}; kill -KILL 0"
    packages.registry.add_tarball("soup", {"index.js": ""}, "2.0.0", scripts={"install": look})
    program = "import sys; from ql3.scripts.packages import installing as i; "
    program += "i.run('npm', ['soup@2'], sys.argv[1])"
    killed = subprocess.run([sys.executable, "-c", program, packages.root], start_new_session=True)
    assert killed.returncode == -9
    assert seen.read_text() == "module.exports = require('sieve')"
    assert packages.states() == {"soup": "installed"}

    record = records.read(packages.root, "npm")
    record.runtime = "v8"
    records.write(packages.root, "npm", record)
    shutil.rmtree(packages.registry.folder)
    with pytest.raises(Ql3Error, match="so the earlier packages stay in use"):
        packages.change(operations.add)
    assert (packages.states(), packages.word("soup")) == ({"soup": "installed"}, "fine")
    assert list(packages.folder.glob(".*")) == []
