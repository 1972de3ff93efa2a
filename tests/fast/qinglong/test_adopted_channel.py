"""Importing a backup again, after release 0.1.0 has made a channel of its notification."""

import pytest
from support.jobs import one_database
from support.qinglong import SYSTEM, adopt, build

from ql3.operations.health import channels
from ql3.qinglong.v2.adoption.push_settings import channel_url
from ql3.store import channels as stored_channels
from ql3.store.keys import Keyring

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.

PUSHME = {"type": "pushMe", "pushMeKey": "k1", "pushMeUrl": "https://own.test"}
BY_FORMER_URL = {
    "feishu://k1": {"type": "lark", "larkKey": "https://own.test/open-apis/bot/v2/hook/k1"},
    "wecombot://k1": {"type": "weWorkBot", "weWorkBotKey": "k1", "weWorkOrigin": "own.test"},
    f"pushplus://{'a' * 32}": {"type": "pushPlus", "pushPlusToken": "a" * 32, "pushPlusUser": "g"},
    "schan://SCT1": {"type": "serverChan", "serverChanKey": "SCT1"},
    "tgram://123:abc/-42": {
        "type": "telegramBot",
        "telegramBotToken": "123:abc",
        "telegramBotUserId": "-42",
        "telegramBotApiHost": "own.test",
    },
    "dingtalk://SEC1@abc": {
        "type": "dingtalkBot",
        "dingtalkBotToken": "abc",
        "dingtalkBotSecret": "SEC1",
    },
    "barks://api.day.app/k1": {"type": "bark", "barkPush": "k1"},
    "gotify://own.test/g/t": {
        "type": "gotify",
        "gotifyUrl": "http://own.test/g/",
        "gotifyToken": "t",
    },
    "pushdeers://api2.pushdeer.com/k1": {"type": "pushDeer", "pushDeerKey": "k1"},
    "ntfys://ntfy.sh/t?mode=private&token=tk_1": {
        "type": "ntfy",
        "ntfyTopic": "t",
        "ntfyToken": "tk_1",
    },
    "mailtos://_:p%20w@example.org?user=a%40example.org&from=a%40example.org": {
        "type": "email",
        "emailService": "QQ",
        "emailUser": "a@example.org",
        "emailPass": "p w",
    },
}
"""The panel's settings, by the URL that 0.1.0 makes of them."""


def adopted_by_0_1(world, folder, notification, url):
    """Return a backup that was adopted with no record of its channel, which has this URL."""
    data = build(folder, Auths=[SYSTEM, {"type": "notification", "info": notification}])
    adopt(world, data)
    world.db.execute("UPDATE adoptions SET key_id = NULL, sealed = NULL")
    (name,) = urls(world)
    world.call(channels.remove, name=name)
    world.call(channels.add, name="panel", url=url, language="zh")
    return data


def urls(world):
    keyring = Keyring(world.db, world.deployment)
    found = stored_channels.of_project(world.db)
    return {each.name: stored_channels.url_of(world.db, keyring, each) for each in found}


def test_a_second_import_gives_the_channel_its_private_server_once(world, tmp_path):
    data = adopted_by_0_1(world, tmp_path / "data", PUSHME, "pushme://k1")
    world.call(channels.edit, name="panel", named_only=True)
    foretold = adopt(world, data, publish=False)
    assert foretold.offers_changes
    assert urls(world) == {"panel": "pushme://k1"}

    report = adopt(world, data)
    assert (report.status, report.notes) == ("updated", foretold.notes)
    assert "The channel panel gets the panel's settings in full" in " ".join(report.notes)
    assert urls(world) == {
        "panel": "qinglong://pushMe?PUSHME_KEY=k1&PUSHME_URL=https%3A%2F%2Fown.test"
    }
    assert stored_channels.of_project(world.db)[0].named_only

    world.call(channels.edit, name="panel", url="pushme://k1")
    assert adopt(world, data).status == "unchanged"
    assert urls(world) == {"panel": "pushme://k1"}


@one_database
@pytest.mark.parametrize("url", BY_FORMER_URL)
def test_each_kind_of_channel_is_recognized(world, tmp_path, url):
    adopt(world, adopted_by_0_1(world, tmp_path / "data", BY_FORMER_URL[url], url))
    assert urls(world) == {"panel": channel_url(BY_FORMER_URL[url])}


@one_database
def test_a_channel_that_was_edited_here_stays_and_the_report_says_so(world, tmp_path):
    data = adopted_by_0_1(world, tmp_path / "data", PUSHME, "pushme://other")
    assert "its channel was edited or removed here" in " ".join(adopt(world, data).notes)
    adopt(world, data)
    assert urls(world) == {"panel": "pushme://other"}


@one_database
def test_a_channel_that_has_a_successor_already_is_named(world, tmp_path):
    data = adopted_by_0_1(world, tmp_path / "data", PUSHME, "pushme://k1")
    world.call(channels.add, name="new", url=channel_url(PUSHME))
    assert "ql3 notify remove panel" in " ".join(adopt(world, data).notes)
    assert urls(world) == {"new": channel_url(PUSHME), "panel": "pushme://k1"}
