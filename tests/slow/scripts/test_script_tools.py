"""The syntax check with real interpreters, and `ql3 script`."""

from codecs import BOM_UTF8

import pytest
from support.world import World

from ql3.scripts import files, syntax


@pytest.fixture
def check(tmp_path):
    world = World(tmp_path / "root")

    def check(path, content, **settings):
        for name, value in settings.items():
            setattr(world.deployment.settings, name, value)
        world.call(files.save, path=path, content=content)
        found = world.call(syntax.check, path=path)
        world.call(files.delete, path=path)
        return found.line if found.outcome == "failed" else found.outcome

    yield check
    world.close()


def test_a_check_finds_the_line_of_the_first_error(check):
    for path, content, expected in (
        ("a.py", b"x = 1\nif x\n", 2),
        ("a.py", BOM_UTF8 + "x = '签到'\r\n".encode(), "passed"),
        ("tool", b"#!/usr/bin/env python3\nreturn\n", 2),
        ("a.js", b"let a\nlet b = (;\n", 2),
        ("a.js", b"import a from 'a'\n\nlet b = (;\n", 3),
        ("a.js", BOM_UTF8 + b"import a from 'a'\r\nawait a()\r\n", "passed"),
        ("a.sh", b"echo\nfi\n", 2),
        ("a.sh", b"if true; then\n", 2),
        ("a.sh", b"shopt -s extglob\nwords=(a b); echo !(a)\n", "passed"),
        ("a.sh", b"echo\necho\r\n", 2),
        ("ql-config/config.sh", BOM_UTF8 + b"if true; then\r\n:\r\nfi\r\n", "passed"),
        ("a.sh", b"#!/bin/zsh\nfi\n", "unchecked"),
        ("a.json", b'{\n"a": }', 2),
        ("a.ts", b"let a: number = (", "unchecked"),
    ):
        assert check(path, content) == expected, content
    assert check("a.py", b"if", job_path="/nowhere") == "unchecked"


def test_a_check_runs_nothing(check, tmp_path):
    mark = tmp_path / "ran"
    for path, code in {
        "a.py": f"open('{mark}', 'w')",
        "a.js": f"require('fs').writeFileSync('{mark}', '')",
        "a.sh": f"set +n\necho $(touch {mark}) >{mark}",
    }.items():
        assert check(path, code.encode()) == "passed"
    assert not mark.exists()


def test_the_command_names_the_tasks_and_the_count_before_it_moves_or_deletes(site, tmp_path):
    scripts = site.root / "scripts"
    sources = [tmp_path / "a.py", tmp_path / "b.py"]
    for source in sources:
        source.write_text("pass")
    site.ql3("init")
    site.ql3("script", "upload", *map(str, sources), "--to", "jd/")
    site.ql3("task", "add", "sign", "--", "task jd/a.py")

    refused = site.ql3("script", "move", "jd/a.py", "old/", code=1)
    assert "will not find it: sign." in refused.stderr
    assert site.ql3("script", "move", "jd/b.py", "old/").stdout == "Moved jd/b.py to old/b.py.\n"
    assert "Delete jd with its 1 file?" in site.ql3("script", "delete", "jd", code=1).stderr
    assert (scripts / "jd/a.py").exists()
    site.ql3("script", "delete", "jd", "--yes")
    assert [item["name"] for item in site.json("script", "list")] == ["old"]
