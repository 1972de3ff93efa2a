"""Durations and cron expressions in Chinese. cronsim describes expressions only in English."""

import re
from collections.abc import Callable

from ql3.model.schedules.cron_syntax import FIELDS, Field

_UNITS = {"d": "天", "h": "小时", "m": "分钟", "s": "秒", "ms": "毫秒"}
_WEEKDAYS = "日一二三四五六日"
_STEPS = {
    "second": "秒",
    "minute": "分钟",
    "hour": "小时",
    "day": "天",
    "month": "个月",
    "weekday": "天",
}
_NAMES: dict[str, Callable[[int], str]] = {
    "second": "第 {} 秒".format,
    "minute": "第 {} 分".format,
    "hour": "{} 点".format,
    "day": "{} 日".format,
    "month": "{} 月".format,
    "weekday": lambda number: f"周{_WEEKDAYS[number]}",
}


def duration(text: str) -> str:
    return " ".join(
        f"{count} {_UNITS[unit]}" for count, unit in re.findall(r"([\d.]+)([a-z]+)", text)
    )


def cron(fields: tuple[str, ...]) -> str:
    second, minute, hour, day, month, weekday = fields
    words = [_field(field, text) for field, text in zip(FIELDS, fields, strict=True)]
    dates = [words[4]] * (month != "*")
    days = [f"{'每月' * (month == '*')} {words[3]}".strip()] * (day != "*") + [words[5]] * (
        weekday != "*"
    )
    if days:
        dates.append(
            ("且为" if day.startswith("*") or weekday.startswith("*") else "或").join(days)
        )
    if second.isdigit() and minute.isdigit() and re.fullmatch("[0-9,]+", hour):
        seconds = f":{int(second):02}" * bool(int(second))
        times = "、".join(
            f"{each:02}:{int(minute):02}{seconds}"
            for each in sorted(set(map(int, hour.split(","))))
        )
        return f"{' '.join(dates) or '每天'} {times}"
    # From the hour down. "Every hour" goes without saying before "every 5 minutes", and so does second 0.
    units = [(hour, words[2]), (minute, words[1]), *([] if second == "0" else [(second, words[0])])]
    while len(units) > 1 and units[0][0] == "*" and units[1][0].startswith("*"):
        del units[0]
    return " ".join([*dates, "的".join(word for _, word in units)])


def _field(field: Field, text: str) -> str:
    return "、".join(_item(field, item) for item in text.split(","))


def _item(field: Field, item: str) -> str:
    def name(text: str) -> str:
        return _NAMES[field.name](field.number(text))

    if item in ("L", "LW"):
        return "最后一天" if item == "L" else "最后一个工作日"
    if special := re.fullmatch(r"([0-9]+)L|(\w+)#([0-9]+)", item):
        return (
            f"当月最后一个{name(special[1])}"
            if special[1]
            else f"当月第 {special[3]} 个{name(special[2])}"
        )
    span, _, step = item.partition("/")
    every = f"每 {int(step)} {_STEPS[field.name]}" if step else ""
    if span == "*":
        return every or f"每{_STEPS[field.name]}"
    first, _, last = span.partition("-")
    return (
        re.sub(r"至(?=[0-9])", "至 ", f"{name(first)}至{name(last)}")
        if last
        else name(first) + "起" * bool(step)
    ) + every
