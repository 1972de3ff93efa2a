"""pip and npm packages, installed by real Runs from a registry on loopback."""

import os
import shutil
import subprocess
import sys

import pytest
from support.qinglong import write
from support.registry import Registry, needs_npm

from ql3.model import packages
from ql3.model.errors import Invalid, NotFound
from ql3.scripts.packages import operations


@pytest.fixture
def registry(tmp_path):
    """Yield the URL of a registry that has greeter, for both pip and npm."""
    with Registry.serving(tmp_path / "registry") as registry:
        registry.add_wheel("greeter", {"greeter.py": "WORD = 'hello'"})
        registry.add_tarball("greeter", {"index.js": "exports.word = 'hello'"})
        yield registry.url


@pytest.fixture
def site(site):
    """Return a deployment whose jobs find Node, npm and a Python outside ql3's environment."""
    folders = [os.path.dirname(shutil.which(name) or "/bin/") for name in ("node", "npm")]
    folders += ["/usr/bin", "/bin", os.path.dirname(sys._base_executable)]
    site.environment["QL3_JOB_PATH"] = ":".join(folders)
    site.ql3("init")
    return site


def states(site):
    return {package["requirement"]: package["state"] for package in site.json("deps", "list")}


def test_why_names_a_missing_package_and_its_command_installs_it_apart_from_ql3(site, registry):
    write(site.root / "scripts", {"a.py": "import greeter; print(greeter.WORD)"})
    # This machine's own registries stay out of it.
    site.ql3("var", "set", "PIP_CONFIG_FILE", stdin=os.devnull)
    site.ql3("deps", "mirror", "pip", f"{registry}/simple")
    site.ql3("task", "add", "a", "--", "task a.py")
    site.ql3("task", "run", "a", "--wait", code=1)
    assert site.json("why", "a")["findings"][0]["mend"] == "ql3 deps add pip greeter"

    install = site.ql3("deps", "add", "pip", "greeter", "absent", code=1)
    assert "could not install absent" in install.stdout
    assert states(site) == {"greeter": "installed", "absent": "failed"}
    assert site.ql3("task", "run", "a", "--wait").stdout == "hello\n"
    in_ql3 = subprocess.run([sys.executable, "-c", "import greeter"], capture_output=True)
    assert in_ql3.returncode == 1

    # A restored backup lacks the folder too.
    folder = site.root / "scripts/.ql3-packages"
    aside = folder.rename(site.root / "aside")
    assert states(site)["greeter"] == "broken"
    aside.rename(folder)

    site.ql3("deps", "remove", "pip", "Greeter", "absent")
    assert states(site) == {}
    site.ql3("task", "run", "a", "--wait", code=1)


@needs_npm
def test_require_and_import_both_find_an_npm_package(site, registry):
    scripts = {
        "a.js": "console.log(require('greeter').word)",
        "b.mjs": "import g from 'greeter'; console.log(g.word)",
    }
    write(site.root / "scripts/deep", scripts)
    site.ql3("deps", "mirror", "npm", registry)
    site.ql3("task", "add", "a", "--", "task deep/a.js && task deep/b.mjs")
    assert "npm package greeter" in site.ql3("task", "run", "a", "--wait", code=1).stderr
    site.ql3("deps", "add", "npm", "absent", code=1)
    again = site.ql3("deps", "add", "npm", "greeter@1", "absent", code=1)
    assert "Could not install absent." in again.stderr
    assert site.ql3("task", "run", "a", "--wait").stdout == "hello\nhello\n"


INSTALLS_FOR_ITSELF = {
    "py": """
import subprocess
subprocess.run(["pip", "install", "-q", "--disable-pip-version-check", "greeter"], check=True)
import greeter
print(greeter.WORD, greeter.__file__)
""",
    "js": """
require("child_process").execSync("npm install --no-audit --no-update-notifier greeter");
console.log(require("greeter").word, require.resolve("greeter"));
""",
}


@pytest.mark.parametrize(
    ("ending", "place"),
    [("py", ".ql3-homes/folder-own"), pytest.param("js", "own/node_modules", marks=needs_npm)],
)
def test_what_a_sandboxed_script_installs_is_its_own(site, registry, ending, place):
    scripts = site.root / "scripts"
    write(scripts, {f"own/a.{ending}": INSTALLS_FOR_ITSELF[ending], "node_modules/other": ""})
    settings = [f"PIP_CONFIG_FILE={os.devnull}", f"PIP_INDEX_URL={registry}/simple"]
    settings.append(f"NPM_CONFIG_REGISTRY={registry}")
    options = [f"--env={setting}" for setting in settings]
    site.ql3("task", "add", "a", *options, "--", f"task own/a.{ending}")
    assert f"hello {scripts}/{place}/" in site.ql3("task", "run", "a", "--wait").stdout


USES_PNPM = """
set -e
test "$(pnpm -v | cut -d. -f1)" -ge 7
pnpm config set registry "$1"
pnpm install -g
pnpm add -g greeter
pnpm ls -g
pnpm add -g @kit/listed@2
node -p "require('greeter').word"
NODE_PATH= pnpm add -g other || pnpm patch greeter || true
"""


@needs_npm
def test_npm_stands_in_for_pnpm(site, registry):
    if shutil.which("pnpm", path=site.environment["QL3_JOB_PATH"]):
        pytest.skip("this machine has a pnpm")
    listed = ".ql3-packages/npm/node_modules/@kit/listed/package.json"
    write(site.root / "scripts", {"own/deps.sh": USES_PNPM, listed: "{}"})
    site.ql3("task", "add", "a", "--", f"task own/deps.sh -- {registry}")
    log = site.ql3("task", "run", "a", "--wait").stdout
    assert "for all scripts, use `ql3 --project default deps add npm greeter`\n" in log
    assert "\ngreeter 1.0.0\n@kit/listed is among the Project's packages already." in log
    assert "deps add npm @kit/listed@2` changes that\nhello\npnpm: nothing was installed" in log
    assert "cannot do `pnpm patch greeter`" in log


def test_a_script_finds_requests_and_nothing_else_of_ql3s(site):
    bare = site.folder / "bare"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    write(
        site.root / "scripts",
        {"a.py": "import requests; print(requests.get.__name__); import msgspec"},
    )
    path = f"PATH={bare}/bin:/usr/bin:/bin"
    site.ql3("task", "add", "a", "--env", path, "--read", bare, "--", "task a.py")
    log = site.ql3("task", "run", "a", "--wait", code=1).stdout
    assert log.startswith("get\n")
    assert "No module named 'msgspec'" in log


def test_a_package_keeps_its_id_when_its_version_changes(world):
    def listed():
        return [
            (package.package_id, package.requirement, package.state)
            for package in world.call(operations.list_packages)
        ]

    world.call(operations.add, manager="pip", packages="a-b, c>=1,<3\r\n")
    world.call(operations.add, manager="npm", packages="@scope/d@^2")
    world.call(operations.add, manager="pip", packages="A_B==2")
    assert listed() == [
        (1, "A_B==2", "waiting"),
        (2, "c>=1,<3", "waiting"),
        (3, "@scope/d@^2", "waiting"),
    ]
    with pytest.raises(NotFound, match="e is not among"):
        world.call(operations.remove, manager="pip", packages="c e")
    assert len(listed()) == 3


@pytest.mark.parametrize(
    "requirement", ["--index-url=http://x", "./local", "git+https://x/y", "a;b", "$(x)"]
)
@pytest.mark.parametrize("manager", packages.MANAGERS)
def test_only_names_and_versions_are_requirements(manager, requirement):
    with pytest.raises(Invalid, match="write it like"):
        packages.name_of(manager, requirement)


@pytest.mark.parametrize(
    ("log", "requirement"),
    [
        ("ModuleNotFoundError: No module named 'Crypto'", "pycryptodome"),
        ("ModuleNotFoundError: No module named 'os.nothing'", None),
        ("Error: Cannot find module 'got'\nRequire stack:", "got@11"),
        ("Error: Cannot find module 'crypto-js/md5'", "crypto-js"),
        ("Cannot find package '@scope/name' imported from /a.mjs", "@scope/name"),
        ("Error: Cannot find module './helper'", None),
        ("Error: Cannot find module '/scripts/a.js'", None),
    ],
)
def test_a_log_names_the_package_that_was_missing(log, requirement):
    assert getattr(packages.missing(log), "requirement", None) == requirement
