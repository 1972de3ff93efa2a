"""Turns a claimed Run into all that the supervisor needs to start it. Manual and scheduled Runs both come through here."""

import os
import pwd
import sys
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import msgspec

from ql3.deployment import script_files
from ql3.deployment.folder import CONFIG, PACKAGES, Deployment
from ql3.model.errors import Conflict, Invalid
from ql3.model.runs.run import Run
from ql3.model.tasks.commands import Command, Public
from ql3.model.variables import ENV_NAME, SecretRef, joined, masks
from ql3.runner import children, logs, receipts
from ql3.store import variables
from ql3.store.database import Database
from ql3.store.keys import Keyring

Order = dict[str, Any]


class Jobs:
    def __init__(self, db: Database, deployment: Deployment) -> None:
        self._db, self._deployment = db, deployment
        self._keyring = Keyring(db, deployment)

    def order(self, run: Run, command: Command) -> tuple[Order, dict[str, int]]:
        """The order for a Run's next Attempt, and the versions of the Variables in it."""
        settings, attempt = self._deployment.settings, (run.run_id, run.attempt + 1)
        account, home, identity = _login(command.user or settings.job_user, int(time.monotonic()))
        due = time.gmtime((run.scheduled_for_ms or run.created_at_ms) // 1000)
        environment = {
            "PATH": settings.job_path,
            "HOME": account.pw_dir,
            "USER": account.pw_name,
            "LOGNAME": account.pw_name,
            "LANG": os.environ.get("LANG") or "C.UTF-8",
            "TZ": settings.timezone or "UTC",
            "QL3_RUN_ID": str(run.run_id),
            "QL3_SCHEDULED_FOR": time.strftime("%Y-%m-%dT%H:%M:%SZ", due),
        }
        hidden: set[str] = set()
        versions = {}
        for name, ref in (wanted := self._wanted(run.project_id, command)).items():
            variable = variables.get(
                self._db, self._keyring, run.project_id, ref.name, ref.version or None
            )
            if (value := joined(variable.entries)) is not None:
                environment[name] = value
            hidden |= masks(variable.entries)
            versions[variable.name] = variable.version
        environment |= {
            each.name: each.value for each in command.environment or () if isinstance(each, Public)
        }
        agent = None
        if command.qinglong:
            home = self._deployment.scripts_of(run.project_id)
            environment["QL3_VARIABLES"] = " ".join(wanted)
            agent = self._equip(run, environment, home)
            hidden.add(environment["QL3_KEY"])
        order = {
            "attempt": attempt,
            "receipt": receipts.path_of(self._deployment.receipts, *attempt),
            "log": logs.path_of(self._deployment.logs, *attempt),
            "log_limit": settings.log_limit,
            "argv": command.command.argv,
            "environment": environment,
            "masks": list(hidden),
            "folder": command.working_directory or home,
            "account": identity,
            "timeout_ms": command.timeout_ms or None,
            "agent": agent,
            "kill_grace_ms": settings.kill_grace,
        }
        return order, versions

    def _equip(self, run: Run, environment: dict[str, str], home: str) -> Order:
        """Add what a QingLong script expects. Returns how to start the agent that answers its calls."""
        deployment, packages = self._deployment, f"{home}/{PACKAGES}"
        with suppress(Conflict):  # A read-only folder fails only the jobs that write to it.
            script_files.share(
                deployment.scripts,
                home.removeprefix(deployment.scripts),
                script_files.owner_for(deployment.settings.job_user),
            )
        # Older Nodes pad an abstract address to its full length, so only one that has that length suits them all.
        address, key = f"ql3-{os.urandom(52).hex()}"[:107], os.urandom(24).hex()
        programs = (
            f"{deployment.runtime}/bin",
            f"{packages}/pip/bin",
            f"{packages}/npm/node_modules/.bin",
        )
        environment |= {
            "PATH": ":".join([*programs, environment["PATH"]]),
            "NODE_PATH": ":".join(
                filter(None, [environment.get("NODE_PATH"), f"{packages}/npm/node_modules"])
            ),
            "QL3_PYTHON": sys.executable,
            "QL3_LIBRARIES": os.path.dirname(msgspec.__path__[0]),
            "QL3_SOCKET": address,
            "QL3_KEY": key,
            "dir_scripts": home,
            "dir_config": f"{home}/{CONFIG}",
            **({"no_delay": "true"} if run.started_by else {}),
        }
        return {
            "address": address,
            "argv": [
                *children.arguments("ql3.qinglong.agent"),
                run.project_id,
                f"{run.run_id}.{run.attempt + 1}",
            ],
            "environment": deployment.settings.for_child() | {"QL3_KEY": key},
        }

    def _wanted(self, project_id: str, command: Command) -> dict[str, SecretRef]:
        """A name must exist. A pattern may match nothing."""
        names = [each for each in command.variables if ENV_NAME.fullmatch(each)]
        if patterns := [each for each in command.variables if each not in names]:
            stored = filter(ENV_NAME.fullmatch, variables.names(self._db, project_id))
            names += [
                name for name in stored if any(fnmatchcase(name, pattern) for pattern in patterns)
            ]
        secrets = (each for each in command.environment or () if not isinstance(each, Public))
        return {name: SecretRef(project_id, name) for name in names} | {
            each.name: SecretRef.parse(each.secret_ref) for each in secrets
        }


@lru_cache(maxsize=16)
def _login(
    name: str, second: int
) -> tuple[pwd.struct_passwd, str, tuple[int, int, list[int]] | None]:
    """An account, its home, and its ids if they are not ours. A burst of jobs looks them up once a second."""
    account = _account(name)
    home, uid, gid = (
        account.pw_dir if os.path.isdir(account.pw_dir) else "/",
        account.pw_uid,
        account.pw_gid,
    )
    return (
        account,
        home,
        None if uid == os.geteuid() else (uid, gid, os.getgrouplist(account.pw_name, gid)),
    )


def _account(name: str) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(name) if name else pwd.getpwuid(os.geteuid())
    except KeyError:
        if name:
            raise Invalid(f"this machine has no account {name}") from None
        # A container may run under a uid that has no entry.
        return pwd.struct_passwd((str(os.geteuid()), "", os.geteuid(), os.getegid(), "", "/", ""))
    if os.geteuid() not in (0, account.pw_uid):
        raise Invalid(f"only a daemon that runs as root can run a job as {name}")
    return account
