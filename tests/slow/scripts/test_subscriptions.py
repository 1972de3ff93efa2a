"""Subscriptions through the installed command, with a real daemon, git and loopback servers."""

import json
import os
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support.qinglong import write
from support.repositories import Repository, hosting
from support.served import Served
from support.site import until

NEVER_SOON = "# cron: 0 0 29 2 *\n"
FORWARDERS = {"notify.py", "sendNotify.js"}
SECRET = os.urandom(8).hex()  # Tests in other processes put theirs on command lines.


@pytest.fixture
def served(site):
    tools = site.folder / "tools"
    tools.mkdir()
    site.environment["QL3_JOB_PATH"] = f"{tools}:{os.environ['PATH']}"
    with closing(Served(site)) as served:
        yield served


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "hosted/o/r")


@pytest.fixture
def host(tmp_path):
    with hosting(tmp_path / "hosted") as server:
        yield server


def files(site):
    """Return the content of each file in the subscription's folder, but for ql3's two."""
    root = site.root / "scripts/o_r"
    return {
        str(path.relative_to(root)): path.read_text()
        for path in root.rglob("*")
        if not path.is_dir() and path.name not in FORWARDERS and path.parent.name != "__pycache__"
    }


def task_ids(site):
    """Return the ids of all Tasks but the subscriptions' own."""
    ids = [task["taskId"] for task in site.json("task", "list")]
    return [task_id for task_id in ids if not task_id.startswith("subscription:")]


def origin(site, task_id):
    """Run a Task, and return where its Attempt says that the script came from."""
    run = site.finished(site.json("task", "run", task_id)["runId"])
    return run["attempts"][0]["origin"]


def subscribe(site, *arguments, **options):
    """Add a subscription, and return the log of its first pull."""
    return site.ql3("subscription", "add", *arguments, **options).stdout


def pull(site, folder="o_r", code=0):
    return site.ql3("subscription", "pull", folder, code=code).stdout


def command_lines():
    """Return the command lines of all processes, as one text."""
    found = b""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += path.read_bytes()
    return found.decode(errors="replace")


def kept_in_clear(site, secret):
    """Return the deployment's files that hold a secret, the database and the logs included."""
    found = []
    for path in site.root.rglob("*"):
        with suppress(OSError):
            if path.is_file() and secret.encode() in path.read_bytes():
                found.append(path)
    return found


def test_from_subscribing_to_a_notification_with_a_bots_fresh_cookie(
    site, served, repository, host
):
    script = """# cron: */2 * * * * *
# new Env('Sign in')
import os, notify
notify.send('signed', f"{os.environ['SIGN_COOKIE']}, bank {os.environ.get('BANK')}")
"""
    commit = repository.commit(
        {"sign_in.py": script, "sign_old.py": "", "other.py": "", "lib/data.json": "{}"}
    )
    write(host.folder, {"one/single.sh": NEVER_SOON + "echo single"})
    variables = {
        "WEBHOOK_URL": f"{host.url}/inbox",
        "WEBHOOK_METHOD": "POST",
        "WEBHOOK_CONTENT_TYPE": "application/json",
        "WEBHOOK_BODY": "head: $title\ntext: $content",
        "SIGN_COOKIE": "stale",
        "BANK": "private",
    }
    app = site.json("app", "add", "bot", "--scope", "envs")
    bot = served.client()
    login = {"client_id": app["clientId"], "client_secret": app["clientSecret"]}
    token = bot.get("/open/auth/token", params=login).json()["data"]["token"]
    bot.headers["Authorization"] = f"Bearer {token}"
    entries = [{"name": name, "value": value} for name, value in variables.items()]
    rows = bot.post("/open/envs", json=entries).json()["data"]
    write(host.folder, {"inbox": "ok"})

    line = f'ql repo {host.url}/o/r "sign_" "old" "lib/"'
    log = subscribe(site, line, "--var", "SIGN_*", "--var", "WEBHOOK_*")
    assert (
        "Added o_r/sign_in.py (Sign in) with the schedule */2 * * * * * (UTC), from line 1." in log
    )
    subscribe(site, f"{host.url}/one/single.sh")
    assert task_ids(site) == ["o_r/sign_in.py", "raw_one_single.sh"]
    assert files(site).keys() == {"sign_in.py", "lib/data.json"}

    def arrived(text):
        return any(
            json.loads(body)["text"] == text for path, body in host.requests if path == "/inbox"
        )

    until(lambda: arrived("stale, bank None"))
    cookie = next(row for row in rows if row["name"] == "SIGN_COOKIE")
    fresh_cookie = {"id": cookie["id"], "name": "SIGN_COOKIE", "value": "fresh"}
    assert bot.put("/open/envs", json=fresh_cookie).status_code == 200
    until(lambda: arrived("fresh, bank None"))
    first_run = site.json("run", "list", "--task", "o_r/sign_in.py")[-1]
    assert commit in site.ql3("run", "show", first_run["runId"]).stdout
    assert origin(site, "raw_one_single.sh").startswith("sha256:")


def test_edited_files_stay_and_each_run_names_its_commit(site, served, repository):
    first = repository.commit({f"{name}.sh": NEVER_SOON for name in ("changed", "edited", "gone")})
    write(site.root / "scripts", {"o_r/changed.sh": "# from 2.x", "o_r/mine.sh": ""})
    assert "replaced" in subscribe(site, repository.path, "--extensions", "sh", "--no-remove")
    write(site.root / "scripts", {"o_r/edited.sh": "# mine"})
    second = repository.commit({"changed.sh": "# new", "edited.sh": "# new", "gone.sh": None})
    assert "Kept o_r/edited.sh" in pull(site)
    site.ql3("task", "add", "o_r/mine.sh", "--", "task o_r/mine.sh")
    origins = [origin(site, f"o_r/{name}.sh") for name in ("changed", "edited", "gone", "mine")]
    assert origins == [second, f"{first}, edited here", first, None]

    site.ql3("subscription", "edit", "o_r", "--remove")
    repository.commit({"edited.sh": None})
    assert "Withdrew o_r/gone.sh" in pull(site)
    repository.commit({"edited.sh": "# back"})
    assert "Brought back o_r/edited.sh" in pull(site)
    assert files(site) == {"changed.sh": "# new", "edited.sh": "# mine", "mine.sh": ""}


def test_a_failed_or_empty_fetch_changes_nothing(site, served, repository, host):
    repository.commit({"a.py": NEVER_SOON})
    subscribe(site, f"{host.url}/o/r", "--after", "echo afterwards")
    subscribe(site, f"{host.url}/o/r/a.py")
    for content, message in (
        ("\n", "is empty"),
        ("<!DOCTYPE html>", "is a web page"),
        (None, "answered 404"),
    ):
        repository.commit({"a.py": content})
        assert message in pull(site, "raw_r_a.py", code=1)
    assert "no file ending in" in pull(site, code=1)
    host.login = "some:one"
    log = pull(site, code=1)
    assert "cannot be cloned" in log
    assert "afterwards" not in log
    assert (site.root / "scripts/raw_r_a.py").read_text() == files(site)["a.py"] == NEVER_SOON
    assert task_ids(site) == ["o_r/a.py", "raw_r_a.py"]


def test_links_lead_nowhere(site, served, repository, tmp_path):
    write(tmp_path, {"outside/private.py": "private"})
    (repository.path / "link.py").symlink_to(tmp_path / "outside/private.py")
    (repository.path / "lib").symlink_to(tmp_path / "outside")
    repository.commit({"a.py": NEVER_SOON})
    assert "Left out 'link.py'" in subscribe(site, repository.path, "--dependencies", "lib")
    assert set(os.listdir(site.root / "scripts/o_r")) == {"a.py", *FORWARDERS}
    (site.root / "scripts/o_r/local").symlink_to(tmp_path / "outside")
    repository.commit({"local/private.py": "theirs"})
    assert "o_r/local/private.py" in pull(site, code=1)
    assert (tmp_path / "outside/private.py").read_text() == "private"


def test_a_password_reaches_the_server_and_nothing_else(site, served, repository, host):
    repository.commit({"a.py": NEVER_SOON})
    host.login = f"读者:{SECRET}"
    seen = []
    host.meanwhile = lambda: seen.append(command_lines())
    hook = "set >>$HOME/hooks"
    options = "--username", "读者", "--before", hook, "--after", f"{hook}; echo afterwards"
    assert "afterwards" in subscribe(site, f"{host.url}/o/r", *options, stdin=f"{SECRET}\r\n")
    assert "git" in seen[0]
    assert SECRET not in "".join(seen)
    subscribe(site, host.url.replace("//", f"//{host.login}@") + f"/o/r/a.py?sig={SECRET}")
    assert host.requests[-1][0] == f"/o/r/a.py?sig={SECRET}"
    [hooks] = site.root.rglob("hooks")
    assert SECRET not in hooks.read_text() + site.ql3("export").stdout
    site.ql3("task", "add", "all", "--qinglong", "--var", "*", "--", "task env >environment")
    site.ql3("task", "run", "all", "--wait")
    [environment] = site.root.rglob("environment")
    assert SECRET not in environment.read_text()
    assert kept_in_clear(site, SECRET) == []
    site.ql3("subscription", "edit", "o_r", "--username", "")
    assert "git gives the reason above" in pull(site, code=1)


def test_an_ssh_key_reaches_ssh_and_no_disk(site, served):
    hosted = Repository(site.folder / "tools/o/r")  # The stand-in runs in the pull's sandbox.
    hosted.commit({"a.py": NEVER_SOON})
    ssh = f"""#!/bin/bash
while (($# > 1)); do [[ $1 == -i ]] && key=$2; shift; done
[[ $(<"$key") == *{SECRET}$'\\nEND' && $(stat -Lc %a "$key") == 600 ]] && exec sh -c "$1"
"""
    write(site.folder, {"tools/ssh": ssh, "key": f"BEGIN\r\n{SECRET}\r\nEND\r\n"})
    (site.folder / "tools/ssh").chmod(0o755)
    subscribe(site, f"git@host.test:{hosted.path}", "--ssh-key", "key")
    assert task_ids(site) == ["o_r/a.py"]
    assert kept_in_clear(site, SECRET) == []


def test_a_proxy_carries_the_fetch(site, served, repository, host):
    repository.commit({"a.py": NEVER_SOON})
    host.proxy_login = f"user:{SECRET}"
    for url in ("http://scripts.test/o/r", "http://scripts.test/o/r/a.py"):
        subscribe(site, url, "--proxy", host.url.replace("//", f"//{host.proxy_login}@"))
    assert all(path.startswith("http://scripts.test/") for path, _ in host.requests)
    assert task_ids(site) == ["o_r/a.py", "raw_r_a.py"]
    assert kept_in_clear(site, SECRET) == []


def test_a_certificate_is_refused_until_its_authority_is_named(site, served, repository, tmp_path):
    repository.commit({"a.py": NEVER_SOON})
    certificate = tmp_path / "certificate"
    with hosting(tmp_path / "hosted", certificate) as host:
        for path, folder, name in (
            ("o/r", "o_r", "GIT_SSL_CAINFO"),
            ("o/r/a.py", "raw_r_a.py", "REQUESTS_CA_BUNDLE"),
        ):
            host.requests.clear()
            assert "certificate" in subscribe(site, f"{host.url}/{path}", code=1)
            assert not host.requests
            task_id = f"subscription:{folder}"
            setting = f"{name}={certificate}"
            site.ql3("task", "edit", task_id, "--repin", "--env", setting, "--read", certificate)
            assert "Added" in pull(site, folder)


def test_a_line_is_also_an_ordinary_command_and_two_at_once_add_nothing_twice(
    site, served, repository, host
):
    repository.commit({"a.py": NEVER_SOON})
    repository.git("switch", "--quiet", "--create", "dev")
    repository.commit({"b.py": NEVER_SOON})
    repository.git("switch", "--quiet", "main")
    site.ql3("task", "add", "one", "--", f'ql repo {host.url}/o/r "" "" "" dev')
    site.ql3("task", "add", "two", "--", "ql", "repo", f"{host.url}/o/r", "", "", "", "dev")
    host.meanwhile = lambda: until((site.folder / "both-started").exists)
    started = [site.json("task", "run", name)["runId"] for name in ("one", "two")]
    until(lambda: all(site.json("run", "show", run_id)["state"] == "running" for run_id in started))
    (site.folder / "both-started").touch()
    assert [site.finished(run_id)["state"] for run_id in started] == ["succeeded"] * 2
    assert "".join(site.ql3("run", "logs", run_id).stdout for run_id in started).count("Added") == 2
    assert task_ids(site) == ["o_r_dev/a.py", "o_r_dev/b.py", "one", "two"]


def test_a_disabled_creators_pull_changes_no_file_until_someone_takes_it_over(
    site, served, repository, host
):
    repository.commit({"a.py": NEVER_SOON})
    site.ql3("user", "add", "ann", "--role", "admin")
    site.ql3("credential", "issue", "ann")
    as_ann = ["--credential-file", next(site.root.rglob("*ann*.json"))]
    site.ql3(*as_ann, "subscription", "add", f"{host.url}/o/r", "--every", "6h")
    site.ql3("user", "disable", "ann")
    repository.commit({"b.py": NEVER_SOON})
    assert "ql3 --project default subscription edit" in pull(site, code=1)
    assert files(site).keys() == {"a.py"}
    site.ql3("subscription", "edit", "o_r", "--name", "Mine")
    assert "Added o_r/b.py" in pull(site)
