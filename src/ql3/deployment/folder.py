"""Where things lie in a deployment's private folder."""

import os
from typing import Literal

import msgspec

from ql3.deployment import private
from ql3.deployment.settings import Settings
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.access.tokens import Token
from ql3.model.errors import NotFound, Unauthenticated
from ql3.model.fields import Record, check_slug

DATABASE = "ql3.sqlite"
RUNTIME = ".ql3"
"""Among the scripts, where every job can read it: what QingLong 2.x scripts need."""
PACKAGES = ".ql3-packages"
"""Among a Project's scripts: what pip and npm installed."""
PULLS = ".ql3-pulls"
"""Among a Project's scripts: what each subscription last wrote."""
CONFIG = "ql-config"
"""Among the scripts: `config.sh` and the hooks of QingLong 2.x."""
MOVED = "moved-to-cluster"
LOCAL_NODE = "local"
"""The one node of a SQLite deployment. Its name outlasts a change of host name."""


class _CredentialFile(Record):
    schema_version: Literal[1]
    kind: Literal["qinglong3-local-identity-credential-presentation"]
    token: str


class Deployment:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.root = settings.root
        self.database = self.path(DATABASE)
        self.credential_file = self.path(settings.credential_file)
        self.keyrings = {"pepper": self.path("peppers"), "data": self.path("keys")}
        self.scripts = self.path(settings.scripts)
        self.runtime = f"{self.scripts}/{RUNTIME}"
        self.clustered = settings.profile == "cluster"
        self.node_name = (
            (settings.node_name or os.uname().nodename) if self.clustered else LOCAL_NODE
        )
        # A cluster's node keeps only what its running jobs need, apart from other nodes on this machine.
        self.spool = self.path(f"nodes/{self.node_name}") if self.clustered else self.root
        self.logs, self.receipts = f"{self.spool}/logs", f"{self.spool}/receipts"
        self.wake, self.daemon_lock = f"{self.spool}/wake", f"{self.spool}/daemon.lock"

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def scripts_of(self, project_id: str) -> str:
        """A role in another Project must not reach the default Project's scripts."""
        return (
            self.scripts
            if project_id == DEFAULT_PROJECT
            else f"{self.scripts}/projects/{project_id}"
        )

    def exists(self) -> bool:
        try:
            os.lstat(self.database)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def require(self) -> None:
        if not self.exists():
            raise NotFound(
                f"there is no deployment in {self.root}; run `ql3 init`, or name one with --root"
            )

    def make_folders(self) -> None:
        check_slug("node_name", self.node_name)
        for folder in (
            self.root,
            self.spool,
            self.logs,
            self.receipts,
            *([] if self.clustered else self.keyrings.values()),
        ):
            os.makedirs(folder, 0o700, exist_ok=True)
        os.makedirs(self.scripts, 0o755, exist_ok=True)

    def check_private(self) -> None:
        private.check_folder(self.root, "the deployment's folder")
        for path, what, check in (
            (self.database, "the database", private.check_file),
            (self.keyrings["pepper"], "the pepper folder", private.check_folder),
            (self.credential_file, "the credential file", private.check_file),
        ):
            private.check_way(self.root, path, what)
            check(path, what)

    def console_token(self) -> str:
        """The console's credential, after the ownership checks that make it a strong one."""
        if self.clustered:
            raise Unauthenticated(
                "a cluster takes no local credential; manage it with --server and a token"
            )
        self.check_private()
        content = private.read(self.credential_file, "the credential file", 1024)
        try:
            return msgspec.json.decode(content.decode("utf-8-sig"), type=_CredentialFile).token
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Unauthenticated(
                "the credential file is malformed; `ql3 init --recover` replaces it"
            ) from None


def credential_document(token: Token) -> bytes:
    return msgspec.json.encode(
        _CredentialFile(1, "qinglong3-local-identity-credential-presentation", token.text())
    )
