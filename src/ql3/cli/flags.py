"""The flags that describe a Task or a Trigger, and the options that they state."""

import os
import shlex
import shutil
from typing import Any, get_args

import click

from ql3.cli.session import Session, note, options
from ql3.model.errors import Invalid
from ql3.model.schedules.cron_syntax import expand_macro
from ql3.model.schedules.schedule import Misfire
from ql3.model.tasks.commands import Notify, Overlap, ShellPath
from ql3.model.tasks.options import calls_pull, calls_task

timing = options(
    click.option(
        "--cron",
        multiple=True,
        metavar="EXPR",
        help="Five fields, six with seconds first, or @daily.",
    ),
    click.option(
        "--every", multiple=True, metavar="90m", help="At each multiple of this since 1970, UTC."
    ),
    click.option(
        "--boot/--no-boot", default=None, help="Once each boot of the machine or container."
    ),
    click.option("--after", multiple=True, metavar="TASK", help="When that Task succeeds."),
    click.option("--after-failure", multiple=True, metavar="TASK", help="When that Task fails."),
    click.option(
        "--tz", "timezone", metavar="ZONE", help="The zone of --cron. By default, the host's."
    ),
    click.option(
        "--misfire", type=click.Choice(get_args(Misfire)), help="After downtime. By default, skip."
    ),
)

task = options(
    timing,
    click.option("--timeout", metavar="10m", help="Stop the job after this long."),
    click.option(
        "--overlap",
        type=click.Choice(get_args(Overlap)),
        help="If it still runs when due. By default, skip.",
    ),
    click.option(
        "--retries", type=click.IntRange(0, 100), metavar="N", help="Further tries after a failure."
    ),
    click.option(
        "--retry-delay", metavar="10s", help="The first pause between tries. It doubles each time."
    ),
    click.option("--delay", metavar="5m", help="Start at a random moment up to this much later."),
    click.option(
        "--var",
        "variables",
        multiple=True,
        metavar="NAME",
        help="Pass a Variable, or all that match X_*.",
    ),
    click.option(
        "--secret",
        "secrets",
        multiple=True,
        metavar="K=NAME",
        help="Pass a Variable under another name.",
    ),
    click.option(
        "--env", multiple=True, metavar="K=V", help="Set an environment variable that is no secret."
    ),
    click.option("--cwd", metavar="DIR", help="The working directory."),
    click.option(
        "--shell",
        type=click.Choice(get_args(ShellPath)),
        help="For a shell line. By default, /bin/sh.",
    ),
    click.option("--user", metavar="NAME", help="The account to run as, under a root daemon."),
    click.option("--node", metavar="LABEL", help="Run only on nodes with this label."),
    click.option(
        "--notify",
        type=click.Choice(get_args(Notify)),
        help="When to notify. By default, problems.",
    ),
    click.option(
        "--qinglong/--no-qinglong",
        default=None,
        help="Provide QingLong's `task`. Implied by `task x.py`.",
    ),
    click.option(
        "--manage/--no-manage", default=None, help="Let the job change Tasks through QLAPI."
    ),
    click.option("--name", help="A name for people. By default, the id."),
    click.option("--description"),
    click.option("--label", "labels", multiple=True, metavar="K=V"),
    click.argument("command", nargs=-1, metavar="[-- COMMAND...]"),
)

repin = click.option(
    "--repin/--no-repin", default=None, help="Keep the Task's Triggers firing, or leave them stale."
)


def stated(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as options. An empty value clears one."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    for name, value in given.items():
        if name in ("env", "secrets", "labels"):
            given[name] = dict(_pair(name, each) for each in value)
        elif name == "command":
            given[name] = value[0] if len(value) == 1 else list(value)
        elif isinstance(value, tuple):
            given[name] = [expand_macro(each) if name == "cron" else each for each in value if each]
    if any(each[0] != "@" and len(each.split()) == 1 for each in given.get("cron", ())):
        raise click.BadParameter(
            "give all five fields in quotes, as in '0 3 * * *'", param_hint="--cron"
        )
    if "@reboot" in given.get("cron", ()):
        given |= {"boot": True, "cron": [each for each in given["cron"] if each != "@reboot"]}
    if given.get("timezone") == "":
        raise Invalid("--tz is empty; name a zone such as Europe/Berlin")
    if given.get("cwd"):
        given["cwd"] = os.path.abspath(os.path.expanduser(given["cwd"]))
    return given


def settle_zone(session: Session, given: dict[str, Any]) -> None:
    """For a new schedule: offer the host's zone, and say when a stated one has nothing to act on."""
    if given.get("cron"):
        given["timezone"] = given.get("timezone") or session.zone_name
    elif "timezone" in given:
        note("--tz applies only to --cron. An interval counts from 1970-01-01 00:00 UTC.")


def _pair(name: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"write {key}=VALUE", param_hint=f"--{name.removesuffix('s')}")
    return key, value


def for_qinglong(given: dict[str, Any]) -> bool:
    return bool(given.get("qinglong", calls_task(given["command"]) or calls_pull(given["command"])))


def resolve_program(session: Session, given: dict[str, Any]) -> None:
    """Make the job run the program that the same words would run in the caller's shell."""
    command = given["command"]
    if session.settings.server or for_qinglong(given):  # This PATH says nothing of that job's.
        return
    if isinstance(command, list):
        program = (
            os.path.join(given.get("cwd") or "", command[0]) if "/" in command[0] else command[0]
        )
        found = shutil.which(program) or (program if "/" in program else None)
        if not found:
            raise Invalid(
                f"{program} is not on your PATH; give its full path, or quote the line as one word"
            )
        command[0] = os.path.abspath(found)
        if not shutil.which(command[0]):
            note(f"{command[0]} is not an executable file yet.")
    elif "PATH" not in given.get("env", ()) and any(
        _found_elsewhere(session, word) for word in _programs(command)
    ):
        given.setdefault("env", {})["PATH"] = os.environ["PATH"]


def _found_elsewhere(session: Session, program: str) -> bool:
    ours, jobs = shutil.which(program), shutil.which(program, path=session.settings.job_path)
    # Folders are compared, not files: a virtual environment's python is a link to another, and acts differently.
    return ours is not None and not (
        jobs and os.path.samefile(os.path.dirname(ours), os.path.dirname(jobs))
    )


def _programs(line: str) -> list[str]:
    """The words of a shell line that stand where a command does."""
    lexer = shlex.shlex(line.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = [
            word for word in lexer if "=" not in word and word not in ("exec", "then", "do", "else")
        ]
    except ValueError:
        return []
    return [
        word
        for before, word in zip([";", *words], words, strict=False)
        if before in (";", "&&", "||", "|", "&", "(")
    ]
