"""The manual's examples run as printed, but for addresses and paths, with stand-ins for other people's programs."""

import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import click
import pytest
from support.qinglong import build, write
from support.repositories import Repository, hosting
from support.served import Served
from support.site import BIN

from ql3.cli.main import ql3
from ql3.cli.session import Session
from ql3.deployment.settings import HELP

TOP = Path(__file__).parents[3]
PAGES = {
    str(path.relative_to(TOP)): path.read_text()
    for path in sorted([*TOP.glob("*.md"), *TOP.glob("docs/*.md")])
}

# What a reader has before the first example. The pages that need a registry or other machines are only parsed.
BACKUP = "ql3 task add backup -- restic backup"
SCENES = {
    "README.md": "",
    "README.zh.md": "",
    "docs/api.md": "ql3 task add deploy -- true; TOKEN=$OWNER",
    "docs/cli.md": "",
    "docs/command-files.md": "",
    "docs/from-cron.md": "",
    "docs/from-qinglong.md": "",
    "docs/jobs.md": f"{BACKUP}; ql3 task run backup --wait; echo A=b > .env",
    "docs/open-api.md": "read -r ID SECRET < <(ql3 app add own --scope envs --json | field clientId clientSecret)\n"
    'TOKEN=$(curl "$URL/open/auth/token?client_id=$ID&client_secret=$SECRET" | cut -d\\" -f8)',
    "docs/operations.md": "",
    "docs/security.md": "OLD=$(ql3 pepper list | awk 'NR == 2 {print $1}')",
    "docs/subscriptions.md": "mkdir .ssh; echo key > .ssh/deploy_key",
}
AFTER = {
    "ql3 task add tick": "until ql3 run list | grep succeeded; do sleep 0.2; done",
    "ql3 token add deploy-hook": "TOKEN=$(ql3 token add again --role operator --task deploy)",
}
STAND_INS = {
    **dict.fromkeys(("docker", "make", "pip", "restic", "mail", "fish"), "true"),
    "crontab": 'echo "0 3 * * * /bin/true"',
    "curl": f'exec {subprocess.getoutput("command -v curl")} --silent --show-error --fail-with-body --noproxy "*" "$@"',
    "field": f"exec {sys.executable} -c 'import json, sys; rows = json.load(sys.stdin)\n"
    'for row in rows if isinstance(rows, list) else [rows]: print(*map(row.get, sys.argv[1:]))\' "$@"',
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", SCENES)
def test_a_page_s_commands_work_in_their_order(page, site):
    folder, hosted = site.folder, site.folder / "hosted"
    write(folder / "bin", {name: f"#!/bin/sh\n{line}\n" for name, line in STAND_INS.items()})
    subprocess.run(["chmod", "-R", "+x", folder / "bin"], check=True)
    write(folder, {"tasks.yaml": "tasks: {backup: {command: 'true'}}", ".venv/bin/activate": ""})
    build(folder / "srv/ql/data", files={"scripts/a.sh": "true"})
    write(hosted, {"owner/main/sign.py": "print()", "my-topic": ""})
    for name in ("owner/scripts.git", "me/private.git", "ssh/private.git"):
        (repository := Repository(hosted / name)).commit({"sign_a.py": "print()"})
        repository.git("branch", "dev")
    site.environment |= {
        "HOME": str(folder),
        "PATH": f"{folder}/bin:{BIN}:{site.environment['PATH']}",
    }
    site.environment["QL3_JOB_PATH"] = site.environment["PATH"]
    with closing(Served(site)) as served, hosting(hosted) as server:
        token = served.token(manage=True)
        ours = {
            "http://127.0.0.1:5700": served.url,
            "https://example.org/ql3": served.url,
            "https://example.org": server.url,
            "ntfys://ntfy.example.org": server.url.replace("http", "json"),
            "git@example.org:me": f"{hosted}/ssh",
            "/srv/ql3/": f"{site.root}/",
            '"/srv/ql3"': f'"{site.root}"',
            "/srv/": f"{folder}/srv/",
            "ql3c_…": token,
            "logs 42": "logs 1",
            "OLD_PEPPER": "$OLD --force",
            "ql3 completion fish | source": "ql3 completion fish",
        }

        def localized(text):
            return re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], text)

        for text in blocks(page, "json"):
            (site.root / "command.json").write_text(localized(text))
            (site.root / "command.json").chmod(0o600)
        script = [f"OWNER={token} URL={served.url}", SCENES[page]]
        for line in localized("".join(blocks(page, "sh"))).splitlines():
            script.append(
                line.replace("ql3 ", "echo a-typed-secret | ql3 ", 1)
                if line.startswith("ql3 ")
                else line
            )
            script += [step for start, step in AFTER.items() if line.startswith(start)]
        done = subprocess.run(
            ["bash", "-exc", "\n".join(script)],
            cwd=folder,
            env=site.environment,
            capture_output=True,
            timeout=120,
        )
    assert done.returncode == 0, done.stderr.decode()[-2000:]


def test_the_manifest_applies_and_then_matches(site):
    (manifest,) = blocks("docs/manifests.md", "yaml")
    site.ql3("init")
    assert site.json("apply", "-", stdin=manifest)["status"] == "created"
    site.ql3("apply", "-", "--check", stdin=manifest)


def test_a_shown_session_prints_what_is_shown(site):
    (shown,) = blocks("docs/schedules.md", "console")
    command, _, output = shown.partition("\n")
    assert site.ql3(*shlex.split(command)[2:]).stdout == output


@pytest.mark.parametrize("page", PAGES)
def test_every_ql3_command_of_a_page_exists_with_its_options(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for words in (
        shlex.split(line.removesuffix(" | source"), comments=True)
        for line in lines
        if line.startswith("ql3 ")
    ):
        command, words, context = ql3, words[1:], click.Context(ql3, obj=Session())
        while isinstance(command, click.Group):
            _, command, words = command.resolve_command(context, words)
        assert command.make_context(command.name, words, context).args == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (TOP / page).parent / target if target else TOP / page
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert path.exists(), target
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
        ], anchor


def test_the_manual_names_every_command_and_setting():
    assert [
        name for name in ql3.list_commands(click.Context(ql3)) if name not in PAGES["docs/cli.md"]
    ] == []
    assert [name for name in HELP if f"`{name}`" not in "".join(PAGES.values())] == []
