"""A row of 2.x's Subscriptions table, from its database or its API, in our terms."""

from collections.abc import Mapping
from typing import Any

from ql3.model.errors import Invalid
from ql3.model.schedules.cron_syntax import expand_macro
from ql3.model.schedules.timing import Timing
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand, Secrets

SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def read(columns: Mapping[str, Any]) -> tuple[Subscription, Secrets, Timing]:
    def text(name: str) -> str:
        return str(columns.get(name) or "").replace("\r\n", "\n").strip()

    single_file = text("type") == "file"
    line = PullCommand(
        url=text("url"),
        single_file=single_file,
        proxy=text("proxy"),
        add=columns.get("autoAddCron") != 0,
        remove=columns.get("autoDelCron") != 0,
    )
    if not single_file:
        line.whitelist, line.blacklist, line.dependencies = (
            text("whitelist"),
            text("blacklist"),
            text("dependences"),
        )
        line.branch, line.extensions = text("branch"), text("extensions")
    option = columns.get("pull_option") or {}
    given = {
        name: str(option[name])
        for name in ("username", "password", "private_key")
        if option.get(name)
    }
    secrets = Secrets(
        username=given.get("username"),
        password=given.get("password"),
        ssh_key=given.get("private_key"),
    )
    subscription = Subscription(
        line=line, name=text("name"), before=text("sub_before"), after=text("sub_after")
    )
    if text("schedule_type") != "interval":
        return (
            subscription,
            secrets,
            Timing(cron=[expand_macro(text("schedule"))] * (text("schedule") not in ("", "@once"))),
        )
    interval = columns.get("interval_schedule") or {}
    if str(interval.get("type")) not in SECONDS or not str(interval.get("value")).isdecimal():
        raise Invalid('interval_schedule must read like {"type": "hours", "value": 6}')
    return subscription, secrets, Timing(every=[f"{interval['value']}{interval['type'][0]}"])
