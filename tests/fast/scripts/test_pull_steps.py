"""A pull's steps, without a daemon: the checkout, taking back, waiting, and what ql3 lacks."""

import fcntl
import os
import subprocess

import pytest
from support.qinglong import write
from support.repositories import Repository

from ql3.model.errors import Ql3Error
from ql3.scripts.subscriptions import blobs, lacking, pull, turns

CHECKOUT = ".ql3-pulls/o_r/ql/data/repo/o_r"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "o/r")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "scripts"


def pull_into(root, repository, *, refuses_tasks=False):
    def call(_method, argument):
        if refuses_tasks and argument["scripts"]:
            return {"code": 409, "message": "refused"}
        return {"code": 200, "data": []}

    pull.run(["repo", str(repository.path), "", "", "package"], str(root), {}, call)


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_a_pull_that_fails_late_takes_every_change_back(root, repository):
    repository.commit({"a.py": "1", "gone.py": "1", "x.py": "1", "doc/one": "1", "data": "1"})
    pull_into(root, repository)
    before = contents(root)

    repository.commit({"a.py": "2", "gone.py": None, "x.py": None, "doc/one": None, "data": None})
    (repository.path / "doc").rmdir()
    repository.commit({"new.py": "2", "x.py/b.py": "2", "doc": "2", "data/two": "2"})
    with pytest.raises(Ql3Error, match="refused"):
        pull_into(root, repository, refuses_tasks=True)
    assert contents(root) == before

    pull_into(root, repository)
    assert contents(root / CHECKOUT).keys() == {"a.py", "new.py", "x.py/b.py", "doc", "data/two"}


def test_a_checkout_is_repaired_and_only_where_it_differs(root, repository, tmp_path):
    repository.commit({"a.py": "a", "edited": "theirs", "lib/b": "b"})
    pull_into(root, repository)
    checkout = root / CHECKOUT
    untouched = (checkout / "a.py").stat().st_ino
    write(checkout, {"edited": "mine", "built": "mine"})
    (checkout / "lib").rename(tmp_path / "outside")
    (tmp_path / "outside/b").write_text("outside")
    (checkout / "lib").symlink_to(tmp_path / "outside")

    pull_into(root, repository)
    assert contents(checkout) == {
        "a.py": b"a",
        "edited": b"theirs",
        "lib/b": b"b",
        "built": b"mine",
    }
    assert (checkout / "a.py").stat().st_ino == untouched
    assert (tmp_path / "outside/b").read_text() == "outside"


@pytest.mark.parametrize("content", ["same", "changed"])
def test_a_file_that_becomes_executable_does_so_in_the_checkout(root, repository, content):
    repository.commit({"a.py": "a", "tool": "same"})
    pull_into(root, repository)
    assert not os.access(root / CHECKOUT / "tool", os.X_OK)

    (repository.path / "tool").chmod(0o755)
    repository.commit({"tool": content})
    pull_into(root, repository)
    assert os.access(root / CHECKOUT / "tool", os.X_OK)
    assert (root / CHECKOUT / "tool").read_text() == content


def test_the_pull_after_a_killed_one_clears_what_that_left(root, repository):
    repository.commit({"lib/a.py": "a"})
    pull_into(root, repository)
    before = contents(root)
    drafts = [f"{place}/lib/.ql3-0123456789ab" for place in ("o_r", CHECKOUT)]
    write(root, dict.fromkeys([*drafts, ".ql3-pulls/o_r/unfinished"], ""))
    pull_into(root, repository)
    assert contents(root) == before


def test_the_checkouts_programs_are_named_once_a_script_looks_for_it(root, repository, capsys):
    program = 'var host = "http://localhost:5600";'
    repository.commit({"a.py": "", "src/Host.cs": program, "README.md": program})
    pull_into(root, repository)
    assert "5600" not in capsys.readouterr().out

    repository.commit({"a.py": "build(os.environ['dir_repo'])"})
    pull_into(root, repository)
    assert "port 5600: $dir_repo/o_r/src/Host.cs:1. Use" in capsys.readouterr().out


def test_a_huge_repository_still_gives_its_scripts(root, repository, monkeypatch, capsys):
    monkeypatch.setattr(blobs, "MAX_FILES", 1)
    repository.commit({"a.py": "", "other": ""})
    pull_into(root, repository)
    assert "$dir_repo gets no checkout" in capsys.readouterr().out
    assert (root / "o_r/a.py").exists()


def test_the_repositorys_and_the_users_notify_win(root, repository):
    write(root, {"o_r/sendNotify.js": "mine"})
    repository.commit({"a.py": "", "notify.py": "theirs"})
    pull_into(root, repository)
    assert contents(root / "o_r") == {"a.py": b"", "notify.py": b"theirs", "sendNotify.js": b"mine"}

    repository.commit({"notify.py": None})
    pull_into(root, repository)
    assert b"Written by ql3" in (root / "o_r/notify.py").read_bytes()


@pytest.mark.parametrize("package", ["{}", '\ufeff{"type": "module"}'])
def test_an_es_module_imports_the_send_notify_beside_it(root, repository, tmp_path, package):
    script = "import { sendNotify } from './sendNotify.js'; sendNotify();"
    repository.commit({"a.mjs": script, "package.json": package})
    pull_into(root, repository)
    write(tmp_path, {"real.js": "module.exports = { sendNotify: () => console.log('sent') };"})
    environment = os.environ | {"file_notify_js": str(tmp_path / "real.js")}
    assert subprocess.check_output(["node", root / "o_r/a.mjs"], env=environment) == b"sent\n"


def test_a_pull_gives_up_on_a_script_that_does_not_end_but_not_on_its_caller(root):
    running = root / ".ql3-pulls/o_r/running"
    write(running, {"%o_r%bot.py": "", "%o_r%ended.py": ""})
    no_patience = turns.Patience(limit=0)
    with open(running / "%o_r%bot.py") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with (
            pytest.raises(Ql3Error, match=r"still run: o_r/bot\.py\. Stop"),
            turns.alone(str(root), "o_r", no_patience, caller=None),
        ):
            pass
        with (
            turns.alone(str(root), "o_r", no_patience, caller="%o_r%bot.py"),
            open(running / "gate") as gate,
            pytest.raises(BlockingIOError),
        ):
            fcntl.flock(gate, fcntl.LOCK_SH | fcntl.LOCK_NB)
    assert sorted(os.listdir(running)) == ["%o_r%bot.py", "gate"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("open(f'{root}/config/auth.json')", "login files"),
        ('cat "${dir_config}/token.json"', "login files"),
        ("get('http://127.0.0.1:5700/api/envs')", "private API"),
        ("[ -f $dir_config/env.sh ]", "2.x generates"),
        (". $dir_shell/share.sh", "own programs"),
        ("apk --no-cache add jq", "system packages"),
        ("touch /root/.bashrc", "in /root"),
        ("cp hook.sh $dir_config/ >/dev/null 2>&1", "configuration's folder"),
        ('echo a=1 >>"${dir_config}/config.sh"', "configuration's folder"),
        ("sed -i 's/a/b/' $dir_config/config.sh\r\n", "configuration's folder"),
        ("cp $dir_config/check.toml .", None),
        ("cd /ql/repo", "under /ql"),
        ("# cat /ql/data/config/auth.json", None),
        ("get('https://example.org/ql/data/root/auth.json')", None),
        ("get('http://127.0.0.1:5700/open/envs'); open('token.json')", None),
    ],
)
def test_a_pull_names_the_line_that_uses_what_ql3_lacks(tmp_path, line, named):
    write(tmp_path, {"file": f"first\r\n{line}"})
    found = list(lacking.sentences(str(tmp_path), {"o_r/a.sh": str(tmp_path / "file")}, None))
    if named:
        _, sentence = found
        assert named in sentence
        assert "o_r/a.sh:2." in sentence
    else:
        assert found == []
