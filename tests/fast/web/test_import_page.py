"""The Import page, on both databases: a step acts only on what was checked."""

import asyncio
import html
import random
import re
import time
import tracemalloc

import httpx
import pytest
from support.qinglong import build, export

from ql3.qinglong.v3.definition_reads import list_tasks
from ql3.web import app, uploads
from ql3.web.backend import Backend
from ql3.web.pages import adoption

CHECKED = "@yearly date +%F\n"
CRONTAB = {"kind": "pasted", "crontab": CHECKED, "name": "crontab", "timezone": "UTC"}


class OneThread(Backend):
    def __init__(self, world):
        super().__init__(world.deployment)
        self.world = world

    async def run(self, work):
        return work(self.world.service)


class ImportPage:
    """Sends the form as its script does, with the hidden fields of the last report."""

    def __init__(self, world, user="olga", role="owner", backend=None):
        self.backend = backend or OneThread(world)
        self.cookies = {"ql3_visitor": "one", "ql3_session": world.sign_in(user, role)}
        self.hidden = {}
        self._read(self._request("GET", "/account"))

    def _request(self, method, path, **options):
        async def request():
            transport = httpx.ASGITransport(app.create_app(self.backend))
            async with httpx.AsyncClient(transport=transport, cookies=self.cookies) as client:
                return await client.request(method, "http://panel.test" + path, **options)

        return asyncio.run(request())

    def _read(self, response):
        self.hidden |= re.findall(r'name="(csrf|checked|kept)" value="(\w+)"', response.text)
        self.ticked = re.findall(r'name="accept" value="(\w+)" checked', response.text)
        return " ".join(html.unescape(re.sub("<[^>]+>", " ", response.text)).split())

    def send(self, step, status=200, file=None, **fields):
        response = self._request(
            "POST",
            "/settings/import",
            data={**self.hidden, "step": step, **fields},
            files=file and {"file": file},
            headers={"X-Form": "1"},
        )
        text = self._read(response)
        assert response.status_code == status, text
        return text


@pytest.fixture
def page(world):
    return ImportPage(world)


def adopted(world):
    return [task.task_id for task in world.call(list_tasks).items]


def large_backup(folder, size=9 << 20):
    data = build(folder / "data", files={"scripts/a.sh": "echo a", "log/a/1.log": ""})
    (data / "log/a/1.log").write_bytes(random.Random(0).randbytes(size))
    return export(data, "scripts", "log")


def test_only_what_was_checked_is_adopted_or_switched(world, page):
    assert "not what was checked" in ImportPage(world, "ola").send("apply", 409, **CRONTAB)
    for other in (
        {"crontab": "@yearly rm +%F\n"},
        {"crontab": CHECKED + "@daily true\n"},
        {"timezone": "Asia/Tokyo"},
        {"dialect": "busybox"},
        {"system": "on"},
        {"name": "other"},
        {"kind": "crontab", "file": ("crontab", b"@yearly rm +%F\n")},
    ):
        for step in ("apply", "activate"):
            page.send("check", **CRONTAB)
            assert "not what was checked" in page.send(step, 409, accept="1", **CRONTAB | other)
    assert adopted(world) == []

    page.send("check", **CRONTAB)
    assert "Adopted, with" in page.send("apply", accept="1", **CRONTAB)
    assert len(adopted(world)) == 1


def test_ticks_do_not_pass_to_the_check_of_another_crontab(page):
    page.send("check", **CRONTAB)
    page.send("check", accept="1", **CRONTAB)
    assert page.ticked == ["1"]
    other = page.send("check", accept="1", **CRONTAB | {"crontab": "@yearly rm +%F"})
    assert "@yearly rm +%F" in other
    assert page.ticked == []


def test_rows_show_their_lines_and_commands_but_no_secret(page):
    lines = (
        b"\xef\xbb\xbfAPI_TOKEN=hunter2",
        b"@daily echo <b>$API_TOKEN</b> 100\\% # caf\xe9",
        b"@daily PGPASSWORD=hunter2 pg_dump shop",
        b"export OTHER=hunter2",
        b"QL3_THING=hunter2",
        b"61 * * * * curl -u me:hunter2 example.org",
    )
    file = ("my.cron", b"\r\n".join(lines))
    text = page.send("check", kind="crontab", timezone="UTC", file=file)
    assert "@daily echo <b>$API_TOKEN</b> 100\\% # caf\ufffd Its Task runs: echo <b>" in text
    assert re.search(r"Line 3 .* @daily PGPASSWORD=\S+ pg_dump shop", text)
    assert re.search(r"Line 4 export OTHER=\S+ ", text)
    assert re.search(r"Line 6 .* 61 \* \* \* \* curl -u me:", text)
    assert "hunter2" not in text


def test_a_large_backup_is_sent_once_and_kept_for_its_sender_only(world, page, tmp_path):
    backup = large_backup(tmp_path).read_bytes()
    refused = page.send("check", 400, ("data.tgz", backup), kind="qinglong", timezone="Mars")
    assert "nknown time zone" in refused
    assert "task a.sh" in page.send("check", kind="qinglong")

    other = ImportPage(world, "ola", backend=page.backend)
    borrowed = {name: page.hidden[name] for name in ("kept", "checked")}
    assert "no longer has" in other.send("apply", 409, kind="qinglong", **borrowed)
    assert "Adopted, with" in page.send("apply", kind="qinglong")
    assert adopted(world) == ["legacy-cron:1"]

    page.backend.uploads.drop_expired(time.monotonic() + uploads.KEPT_SECONDS)
    assert not page.backend.uploads
    assert "Upload it again" in page.send("activate", 409, kind="qinglong")
    switched = page.send("activate", file=("data.tgz", backup), kind="qinglong")
    assert "switched on" in switched


def test_a_backup_over_the_usual_limit_is_never_held_in_memory(page, tmp_path):
    data = build(tmp_path / "data")
    with open(data / "db/database.sqlite", "r+b") as database:
        database.truncate(48 << 20)
        page.send("check", file=("database.sqlite", database), kind="qinglong")
        tracemalloc.start()
        try:
            text = page.send("check", file=("database.sqlite", database), kind="qinglong")
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert "task a.sh" in text
    assert peak < 12 << 20


def test_too_large_a_file_and_a_viewers_are_refused_in_words(world, page, monkeypatch):
    monkeypatch.setattr(adoption, "MAX_UPLOAD", 1024)
    file = ("data.tgz", bytes(2048))
    assert "more than the 1.0 KiB" in page.send("check", 413, file, kind="qinglong")
    viewer = ImportPage(world, "vera", "viewer")
    assert "needs the role operator" in viewer.send("check", 403, file, kind="qinglong")
