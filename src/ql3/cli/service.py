"""`ql3 service`."""

import os
import pwd
import shlex
import shutil
import stat
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import click

from ql3.cli.session import Command, Session, note
from ql3.deployment import init_systems, settings, wake
from ql3.deployment.folder import RUNTIME, Deployment
from ql3.deployment.init_systems import Step, Unit
from ql3.model.errors import Conflict, Invalid, Ql3Error
from ql3.operations.tasks import catalog
from ql3.store import nodes
from ql3.store.connect import connect

_SCRIPTS = "/srv/ql3-scripts"
"""Not below /srv/ql3, a likely place for the deployment itself, which jobs cannot enter."""
_PATIENCE = 30.0


@click.command(cls=Command)
@click.argument("init_system", type=click.Choice(["systemd", "procd"]), required=False)
@click.option(
    "--system/--user",
    default=None,
    help="For systemd. By default, --system for root and --user for others.",
)
@click.option(
    "--install", is_flag=True, help="Write it, enable it and start it, rather than print it."
)
def service(session: Session, init_system: str | None, system: bool | None, install: bool) -> None:
    """Print or install the unit that keeps the daemon running.

    A system service runs as root, so that its jobs can run as an account that cannot read the keys.

    \b
    ql3 service --install
    ql3 service systemd --system
    ql3 service procd
    """
    procd = init_system == "procd" or (not init_system and os.path.exists("/sbin/procd"))
    if procd and system is False:
        raise click.UsageError("procd has no services of users.")
    system = procd or (os.geteuid() == 0 if system is None else system)
    if install and system and os.geteuid() != 0:
        raise Invalid("only root can install a system service; use sudo, or add --user")
    if install and not (os.path.exists("/etc/rc.common") if procd else shutil.which("systemctl")):
        raise Invalid(
            f"this machine has no {'procd' if procd else 'systemd'}; have its init system run `ql3 serve`"
        )
    missing = _separation(session, "nobody" if procd else "ql3") if system else {}
    command = [os.path.abspath(sys.argv[0]), "serve", "--root", session.deployment.root]
    # Installed, they go into the settings file, so that commands and the daemon agree on them.
    environment = (
        {} if install else {f"QL3_{name.upper()}": value for name, value in missing.items()}
    )
    unit = (
        init_systems.procd(command, environment)
        if procd
        else init_systems.systemd(command, environment, system=system)
    )
    if not install:
        session.show({"path": unit.path, "text": unit.text}, unit.text.rstrip("\n"))
        if missing:
            note(
                f"Commands need {' and '.join(environment)} too. --install sets both, and makes the account."
            )
        return
    _install(session, unit, missing)
    session.show(
        {"path": unit.path, "text": unit.text},
        f"Installed and started {unit.path}. `ql3 login` gives a link.",
    )
    _warn_of_leftovers(session)


def _separation(session: Session, account: str) -> dict[str, str]:
    """The settings that keep jobs from the keys, where the deployment has not chosen for itself."""
    deployment = session.deployment
    if session.settings.job_user:
        return {}
    private = f"{deployment.scripts}/".startswith(f"{deployment.root}/")
    has_scripts = (
        private
        and os.path.isdir(deployment.scripts)
        and set(os.listdir(deployment.scripts)) - {RUNTIME}
    )
    if has_scripts or (
        deployment.exists()
        and session.call(catalog.search_tasks, catalog.SearchTasks(limit=1)).items
    ):
        raise Conflict(
            f"this deployment's jobs run as the daemon's account, and might break under another. Decide in "
            f'{deployment.path(settings.FILE)}: job_user = "root" keeps that; for any other account, also move the '
            "scripts out of the deployment, and name their folder as scripts"
        )
    return {"job_user": account} | ({"scripts": _SCRIPTS} if private else {})


def _install(session: Session, unit: Unit, missing: dict[str, str]) -> None:
    if account := missing.get("job_user"):
        try:
            pwd.getpwnam(account)
        except KeyError:
            _run(
                Step(
                    [
                        "useradd",
                        "--system",
                        "--create-home",
                        "--home-dir",
                        f"/var/lib/{account}",
                        account,
                    ]
                )
            )
    os.makedirs(session.settings.root, 0o700, exist_ok=True)
    for name, value in missing.items():
        settings.add_to_file(session.settings.root, name, value)
        note(f"Set {name} to {value} in {settings.FILE}.")
    os.makedirs(os.path.dirname(unit.path), exist_ok=True)
    Path(unit.path).write_text(unit.text, encoding="utf-8")
    os.chmod(unit.path, unit.mode)
    deployment = _as_served(session)
    earlier = _serving_since(deployment)
    for step in unit.steps:
        _run(step)
    # An init system reports success as soon as it has a process, even one that fails again and again.
    give_up_at = time.monotonic() + _PATIENCE
    while _serving_since(deployment) in (None, earlier):
        if time.monotonic() > give_up_at:
            raise Ql3Error(
                f"{unit.path} is installed, but its daemon is not serving; `{unit.log}` says why"
            )
        time.sleep(0.1)


def _run(step: Step) -> None:
    if subprocess.run(step.command, stdout=sys.stderr, check=False).returncode:
        raise Ql3Error(f"`{shlex.join(step.command)}` failed; {step.remedy}, and install again")


def _as_served(session: Session) -> Deployment:
    """As the service sees it: without this shell's variables."""
    return Deployment(settings.Settings.load({"root": session.settings.root}, {}))


def _serving_since(deployment: Deployment) -> int | None:
    if deployment.clustered or wake.is_served(deployment.wake):
        with suppress(Ql3Error), closing(connect(deployment)) as db:
            return {node.name: node.started_at_ms for node in nodes.serving(db, deployment)}.get(
                deployment.node_name
            )
    return None


def _warn_of_leftovers(session: Session) -> None:
    if own := [
        name for name in settings.HELP if name != "root" and os.environ.get(f"QL3_{name.upper()}")
    ]:
        note(
            f"The service does not get this shell's variables. Put {', '.join(own)} into {settings.FILE}."
        )
    job_user = _as_served(session).settings.job_user
    folders = {
        folder for each in (sys.prefix, sys.base_prefix) for folder in Path(each, "bin").parents
    }
    if job_user not in ("", "root") and any(
        not folder.stat().st_mode & stat.S_IXOTH for folder in folders
    ):
        note(
            f"{job_user} cannot reach ql3's Python, which subscriptions and packages need. Install ql3 under /opt."
        )
