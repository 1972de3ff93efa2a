"""The manual's examples run as printed.

Only addresses and paths are replaced, and other people's programs have stand-ins.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from time import monotonic

import click
import pytest
import reference
from support import qinglong
from support.repositories import Repository, hosting
from support.served import Served
from support.site import BIN, until
from support.world import at

from ql3.cli.program import ql3
from ql3.cli.session import Session
from ql3.deployment import wake
from ql3.operations.runs import run_lists

TOP = Path(__file__).parents[3]
PAGES = {
    str(path.relative_to(TOP)): path.read_text()
    for path in sorted([*TOP.glob("*.md"), *TOP.glob("docs/**/*.md")])
}

# The pages that are run, with the lines that give a reader what the first example needs.
# The tutorial and the story have tests of their own. The other pages need a registry, other
# machines or a long history, so they are only parsed.
SETUP_LINES = {
    "README.md": [],
    "README.zh.md": [],
    "docs/reference/api.md": ["ql3 task add deploy -- true", "TOKEN=$OWNER"],
    "docs/how-to/backups.md": [],
    "docs/reference/cli.md": [],
    "docs/reference/command-files.md": [],
    "docs/how-to/from-cron.md": [],
    "docs/how-to/from-qinglong.md": [],
    "docs/reference/jobs.md": [
        "ql3 task add backup -- restic backup",
        "ql3 task run backup --wait",
        "ql3 task add full -- 'echo No space left; false'",
        "ql3 task run full --wait || true",
        "echo A=b > .env",
    ],
    "docs/how-to/monitoring.md": ["ql3 task add backup --every 1h -- true"],
    "docs/how-to/notifications.md": ["ql3 task add report --every 1h -- true"],
    "docs/reference/open-api.md": [
        "APP=$(ql3 app add own --scope envs --json | field clientId clientSecret)",
        'read -r ID SECRET <<< "$APP"',
        'ANSWER=$(curl "$URL/open/auth/token?client_id=$ID&client_secret=$SECRET")',
        """TOKEN=$(cut -d '"' -f 8 <<< "$ANSWER")""",
    ],
    "docs/how-to/operations.md": [],
    "docs/reference/sandbox.md": [],
    "docs/security.md": ["OLD=$(ql3 pepper list | awk 'NR == 2 {print $1}')"],
    "docs/how-to/subscriptions.md": ["mkdir .ssh", "echo key > .ssh/deploy_key"],
}

# What a reader does between examples, by the start of the line that it follows.
FOLLOW_UPS = {
    "ql3 task add tick": "until ql3 run list | grep succeeded; do sleep 0.2; done",
    "ql3 token add deploy-hook": "TOKEN=$(ql3 token add again --role operator --task deploy)",
}

PRINT_FIELDS = """
import json, sys
document = json.load(sys.stdin)
rows = document if isinstance(document, list) else [document]
for row in rows:
    print(*[row.get(name) for name in sys.argv[1:]])
"""
CURL_OPTIONS = "--silent --show-error --fail-with-body --noproxy '*'"
STAND_INS = {
    "crontab": 'echo "0 3 * * * /bin/true"',
    "curl": f'exec {shutil.which("curl")} {CURL_OPTIONS} "$@"',
    "docker": "true",
    "field": f'exec {sys.executable} -c {shlex.quote(PRINT_FIELDS)} "$@"',
    "fish": "true",
    "mail": "true",
    "make": "true",
    "pip": "true",
    "restic": "true",
}

TUTORIAL = "docs/tutorial.md"
STORY = "docs/five-broken-days.md"

# Python loads this in each of a site's processes. It moves their clock by as much as the file's
# time of modification was moved.
SHIFTED_CLOCK = """
import os, time
real_time_ns = time.time_ns
def time_ns():
    status = os.stat({path!r})
    return real_time_ns() + status.st_mtime_ns - status.st_ctime_ns
time.time_ns = time_ns
time.time = lambda: time_ns() / 1e9
"""

# What differs from one telling to the next: durations, the minutes and seconds of the present
# time, and the numbers of the Backfill's Runs, which follow the seven scheduled ones.
INCIDENTAL = re.compile(r"(?<=after )\d[\w.]*s|(?<= 09:| 12:)\d\d:\d\d|(?<=Run )(?:[89]|1\d)\b")


def code_blocks(page, language):
    """Return the contents of a page's fenced blocks in one language."""
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def shell_blocks(page):
    """Return the language and the contents of each of a page's `sh` and `console` blocks."""
    return re.findall(r"^```(sh|console)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def exchanges(session):
    """Yield each command of a `console` block, with the output that is shown for it."""
    for exchange in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, shown = exchange.partition("\n")
        yield command, shown


def install_stand_ins(site):
    """Put the stand-ins first on the search path of the site's commands and jobs."""
    folder = site.folder / "bin"
    folder.mkdir(exist_ok=True)
    for name, line in STAND_INS.items():
        program = folder / name
        program.write_text(f"#!/bin/sh\n{line}\n")
        program.chmod(0o755)
    path = f"{folder}:{BIN}:{site.environment['PATH']}"
    site.environment["PATH"] = path
    site.environment["QL3_JOB_PATH"] = path


def furnish_home(site):
    """Make the site's folder a home, with the files that the examples mention."""
    site.environment["HOME"] = str(site.folder)
    files = {"tasks.yaml": "tasks: {backup: {command: 'true'}}", ".venv/bin/activate": ""}
    qinglong.write(site.folder, files)
    qinglong.build(site.folder / "srv/ql/data", files={"scripts/a.sh": "true"})


def write_hosted_files(folder):
    """Write the files and repositories that the examples fetch."""
    qinglong.write(folder, {"owner/main/sign.py": "print()", "my-topic": ""})
    for name in ("owner/scripts.git", "me/private.git", "ssh/private.git"):
        repository = Repository(folder / name)
        repository.commit({"sign_a.py": "print()"})
        repository.git("branch", "dev")


def local_replacements(site, *, ql3_url, host_url, hosted, token):
    """Return what stands in for each address, path and placeholder of the manual."""
    return {
        "http://127.0.0.1:5700": ql3_url,
        "https://example.org/ql3": ql3_url,
        "https://example.org": host_url,
        "ntfys://ntfy.example.org": host_url.replace("http", "json"),
        "git@example.org:me": f"{hosted}/ssh",
        "/srv/ql3/": f"{site.root}/",
        '"/srv/ql3"': f'"{site.root}"',
        "/srv/": f"{site.folder}/srv/",
        "ql3c_…": token,
        "logs 42": "logs 1",
        "OLD_PEPPER": "$OLD --force",
        "ql3 completion fish | source": "ql3 completion fish",
    }


def replace_all(text, replacements):
    """Make the replacements in one pass. Of two that match at one place, the earlier wins."""
    pattern = "|".join(map(re.escape, replacements))
    return re.sub(pattern, lambda match: replacements[match.group()], text)


def script_lines(examples):
    """Yield the lines of shell examples, with the input and the follow-ups that a reader adds."""
    for line in examples.splitlines():
        if line.startswith("ql3 "):
            yield f"echo a-typed-secret | {line}"
        else:
            yield line
        for start, follow_up in FOLLOW_UPS.items():
            if line.startswith(start):
                yield follow_up


def run_shell(site, lines):
    """Run shell lines in the site's folder, and return the finished process."""
    return subprocess.run(
        ["bash", "-exc", lines],
        cwd=site.folder,
        env=site.environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
    )


@pytest.mark.parametrize("page", SETUP_LINES)
def test_a_page_s_commands_work_in_their_order(page, site):
    install_stand_ins(site)
    furnish_home(site)
    hosted = site.folder / "hosted"
    write_hosted_files(hosted)
    with closing(Served(site)) as served, hosting(hosted) as host:
        token = served.token(manage=True)
        replacements = local_replacements(
            site, ql3_url=served.url, host_url=host.url, hosted=hosted, token=token
        )
        command_file = site.root / "command.json"
        for document in code_blocks(page, "json"):
            command_file.write_text(replace_all(document, replacements))
            command_file.chmod(0o600)
        examples = replace_all("".join(code_blocks(page, "sh")), replacements)
        lines = [f"OWNER={token} URL={served.url}", *SETUP_LINES[page], *script_lines(examples)]
        done = run_shell(site, "\n".join(lines))
    assert done.returncode == 0, done.stderr[-2000:]


def test_the_manifest_applies_and_then_matches(site):
    [manifest] = code_blocks("docs/reference/manifests.md", "yaml")
    site.ql3("init")
    assert site.json("apply", "-", stdin=manifest)["status"] == "created"
    site.ql3("apply", "-", "--check", stdin=manifest)


def test_a_shown_session_prints_what_is_shown(site):
    [session] = code_blocks("docs/reference/schedules.md", "console")
    command, _, output = session.partition("\n")
    arguments = shlex.split(command.removeprefix("$ ql3 "))
    assert site.ql3(*arguments).stdout == output


def without_numbers(output):
    """Return output without its times, durations and numbers of Runs, and their padding."""
    incidental = r"\d{4}-[\d-]+ [\d:]+|\b\d[\d.]*m?s\b|(?<=Run )\d+|(?<=logs )\d+|^\d+"
    return re.sub(" +", " ", re.sub(incidental, "…", output, flags=re.MULTILINE))


def await_output(site, command, shown):
    """Check a command's output. One that only looks is repeated until its Run has ended."""
    deadline = monotonic() + 30
    expected = without_numbers(shown)
    while (printed := without_numbers(run_shell(site, f"{command} 2>&1").stdout)) != expected:
        if "task run" in command or monotonic() > deadline:
            break
    assert printed == expected, command


def test_the_tutorial_goes_as_it_is_told(site):
    install_stand_ins(site)
    furnish_home(site)
    (_, start), (_, preparation), *steps = shell_blocks(TUTORIAL)
    assert start == "make run\n"
    with closing(Served(site)):
        follow_example(site, "sh", preparation)
        enter_folder = preparation.splitlines()[-1]
        for language, example in steps:
            if language == "sh":
                follow_example(site, "sh", "\n".join([enter_folder, *script_lines(example)]))
                continue
            for command, shown in exchanges(example):
                await_output(site, f"{enter_folder}; {command}", shown)
    assert "Tasks     0" in site.ql3("status").stdout


def set_clock(site, time):
    """Let the clock of the site's commands and its daemon go on from a time in UTC."""
    path = site.folder / "sitecustomize.py"
    if not path.exists():
        path.write_text(SHIFTED_CLOCK.format(path=str(path)))
        site.environment["PYTHONPATH"] = str(site.folder)
    seconds = at(f"{time}Z") / 1000
    os.utime(path, (seconds, seconds))
    wake.ring(str(site.root / "wake"))


def follow_example(site, language, example):
    """Run a block of the story. Commands must print what is shown, or else succeed."""
    if language == "sh":
        done = run_shell(site, example)
        assert done.returncode == 0, done.stderr
        return
    for command, shown in exchanges(example):
        done = run_shell(site, command)
        assert INCIDENTAL.sub("…", done.stdout) == INCIDENTAL.sub("…", shown), done.stderr


def pass_night(served, day, *, finished_runs):
    """Move the clock to a day's due time, and wait until so many Runs have ended in all."""

    def count_finished():
        listed = served.console(run_lists.list_runs).items
        return sum(run.finished_at_ms is not None for run in listed)

    set_clock(served.site, f"{day}T03:00")
    until(lambda: count_finished() == finished_runs)


def test_the_story_happens_as_it_is_told(site):
    setup, *repair = shell_blocks(STORY)
    good_day, *broken_days = days = [f"2026-03-0{day}" for day in range(2, 8)]
    qinglong.write(site.folder, {f"inbox/{day}.csv": "an order\n" for day in days})
    (site.folder / "orders").mkdir()
    install_stand_ins(site)
    set_clock(site, "2026-03-01T12:00")
    served = Served(site)
    follow_example(site, *setup)

    pass_night(served, good_day, finished_runs=2)
    (site.folder / "inbox").rename(site.folder / "incoming")
    for finished_runs, day in enumerate(broken_days, start=3):
        pass_night(served, day, finished_runs=finished_runs)

    set_clock(site, "2026-03-07T09:00")
    for language, example in repair:
        follow_example(site, language, example)
    assert sorted(path.stem for path in site.folder.glob("orders/*")) == days
    site.ql3("status")


def test_the_recipe_s_option_is_the_one_in_the_code():
    indented_block = re.compile(r"^   ```python\n(.*?)^   ```", re.MULTILINE | re.DOTALL)
    [example] = indented_block.findall(PAGES["docs/architecture.md"])
    source = (TOP / "src/ql3/model/tasks/options.py").read_text()
    assert " ".join(example.split()) in " ".join(source.split())


def ql3_argument_lists(page):
    """Yield the arguments of each `ql3` command in a page's shell examples."""
    examples = "".join(code_blocks(page, "sh"))
    for line in examples.replace("\\\n", "").splitlines():
        if line.startswith("ql3 "):
            _, *arguments = shlex.split(line.removesuffix(" | source"), comments=True)
            yield arguments


def unparsed_arguments(arguments):
    """Parse a command line without running it, and return what is left over."""
    context = click.Context(ql3, obj=Session())
    command = ql3
    while isinstance(command, click.Group):
        _, command, arguments = command.resolve_command(context, arguments)
    return command.make_context(command.name, arguments, context).args


@pytest.mark.parametrize("page", PAGES)
def test_every_ql3_command_of_a_page_exists_with_its_options(page):
    for arguments in ql3_argument_lists(page):
        assert unparsed_arguments(arguments) == []


def anchors(path):
    """Return the anchors of a page's headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_page_and_a_heading(page):
    source = TOP / page
    for link in re.findall(r"\]\((?!http)([^)]*)\)", PAGES[page]):
        target, _, anchor = link.partition("#")
        path = source.parent / target if target else source
        assert path.exists(), target
        if anchor:
            assert anchor in anchors(path), anchor


def test_the_manual_names_every_command():
    commands = ql3.list_commands(click.Context(ql3))
    assert [name for name in commands if name not in PAGES["docs/reference/cli.md"]] == []


def test_the_manual_names_every_key_of_the_daemon_s_log():
    source = "".join(path.read_text() for path in TOP.glob("src/ql3/daemon/**/*.py"))
    keys = re.findall(r'\bEvent\(\s*"([\w.]+)"', source)
    assert "daemon.ready" in keys
    assert [key for key in keys if f"`{key}`" not in PAGES["docs/how-to/monitoring.md"]] == []


def test_the_generated_pages_are_those_of_the_tables():
    for path, text in reference.pages().items():
        assert path.read_text() == text, f"{path.name} is out of date; run `make reference`"


def test_the_readme_lists_every_english_page():
    pages = [page for page in PAGES if page.startswith("docs/") and "/zh/" not in page]
    assert [page for page in pages if f"]({page})" not in PAGES["README.md"]] == []
