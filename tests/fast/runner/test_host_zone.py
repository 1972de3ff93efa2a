"""The machine's zone is found wherever its system keeps it, and is never taken for UTC."""

import shutil

import pytest
from support.qinglong import write

from ql3.deployment import host_zone
from ql3.model import zones
from ql3.model.errors import Invalid

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


def openwrt(name):
    return f"config system\n\toption hostname 'OpenWrt'\n\toption zonename '{name}'\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "UTC"),
        ({"TZ": "UTC0\n"}, "UTC"),
        ({"TZ": "CST-8\n"}, "+08:00"),
        ({"TZ": "<-0330>3:30\n"}, "-03:30"),
        ({"TZ": "CST-8\n", "config/system": openwrt("UTC")}, "+08:00"),
        ({"TZ": "CST-8\n", "config/system": openwrt("Asia/Shanghai")}, "Asia/Shanghai"),
        ({"config/system": openwrt("America/New York")}, "America/New_York"),
        ({"timezone": "Asia/Kolkata\n"}, "Asia/Calcutta"),
    ],
)
def test_the_zone_comes_from_the_systems_files(tmp_path, files, expected):
    write(tmp_path, files)
    assert host_zone.find({}, str(tmp_path)) == expected


def test_a_link_names_the_zone_unless_another_is_mounted_over_utc(tmp_path):
    (tmp_path / "zoneinfo/Asia").mkdir(parents=True)
    for name, expected in [("Asia/Shanghai", "Asia/Shanghai"), ("UTC", "+08:00")]:
        shutil.copy(f"{zones.PACKAGED_FOLDER}/Asia/Shanghai", tmp_path / "zoneinfo" / name)
        (tmp_path / "localtime").unlink(missing_ok=True)
        (tmp_path / "localtime").symlink_to(f"zoneinfo/{name}")
        assert host_zone.find({}, str(tmp_path)) == expected


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        (":Asia/Tokyo", "Asia/Tokyo"),
        ("JST-9", "+09:00"),
        (f":{zones.PACKAGED_FOLDER}/Asia/Tokyo", "Asia/Tokyo"),
    ],
)
def test_the_variable_wins_over_the_files(tmp_path, variable, expected):
    write(tmp_path, {"TZ": "CST-8\n"})
    assert host_zone.find({"TZ": variable}, str(tmp_path)) == expected


def test_a_rule_with_summer_time_gives_a_zone_that_follows_it(tmp_path):
    write(tmp_path, {"TZ": BERLIN})
    assert zones.posix_rule(host_zone.find({}, str(tmp_path))) == BERLIN


@pytest.mark.parametrize("variable", ["Europe/Nowhere", "AAA-1BBB,J1,J2", "/no/such/file"])
def test_a_zone_that_cannot_be_named_is_an_error(tmp_path, variable):
    with pytest.raises(Invalid, match="QL3_TIMEZONE"):
        host_zone.find({"TZ": variable}, str(tmp_path))
