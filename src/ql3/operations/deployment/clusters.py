"""Creating a cluster, joining it, and moving into it. The database's URL and the key are the credential for these."""

import os
import stat
from contextlib import closing

from ql3.deployment import cluster_key, private
from ql3.deployment.folder import MOVED, Deployment
from ql3.deployment.settings import FILE
from ql3.model.access.credentials import Assurance
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.errors import Conflict, Damaged, NotFound, Unsafe
from ql3.model.fields import Record
from ql3.model.units import YEAR
from ql3.operations.deployment import bootstrap
from ql3.operations.variables import variables
from ql3.store import access, audit, integrity, nodes, schema, transfer
from ql3.store.connect import connect, connect_cluster
from ql3.store.database import Database
from ql3.store.dialects.sqlite import Sqlite
from ql3.store.keys import Keyring


class OwnerAccess(Record):
    """The oldest owner's ways in. Each is shown once."""

    user_id: str
    token: str
    link: str


class MovedDeployment(Record):
    revisions: int
    runs: int
    entry: OwnerAccess | None
    """Only if the cluster was created for this."""


def create(deployment: Deployment) -> OwnerAccess:
    with closing(connect_cluster(deployment)) as db, db.transaction():
        if not _found(db, deployment):
            raise Conflict(
                "this database holds a cluster already; `ql3 cluster recover` prints a new token and link"
            )
        return _entry(db, deployment)


def recover(deployment: Deployment) -> OwnerAccess:
    with closing(connect_cluster(deployment)) as db, db.migration_transaction():
        _open(db, deployment)
        return _entry(db, deployment)


def prepare_node(deployment: Deployment) -> None:
    _check_url_private(deployment)
    with closing(connect_cluster(deployment)) as db, db.migration_transaction():
        _open(db, deployment)
    deployment.make_folders()
    private.check_folder(deployment.spool, deployment.spool)


def _check_url_private(deployment: Deployment) -> None:
    """A node's root need not be private, as a lone deployment's must."""
    path, url = deployment.path(FILE), deployment.settings.database_url
    if (
        os.path.exists(path)
        and os.stat(path).st_mode & stat.S_IROTH
        and os.stat(deployment.root).st_mode & stat.S_IXOTH
    ):
        with open(path, "rb") as file:
            if url and url.encode() in file.read():
                raise Unsafe(
                    f"{path} shows database_url to every account, and so to every job; mend it with chmod 600"
                )


def _found(db: Database, deployment: Deployment) -> bool:
    """False if the cluster exists."""
    db.lock("schema")
    if schema.version(db):
        return False
    if not os.path.lexists(key_file := os.path.abspath(deployment.settings.cluster_key_file)):
        os.makedirs(os.path.dirname(key_file), 0o755, exist_ok=True)
        cluster_key.create(key_file)
    bootstrap.initialize(db, deployment)
    return True


def _open(db: Database, deployment: Deployment) -> None:
    """Refuse a wrong key or a newer schema, and migrate an older one."""
    db.lock("schema")
    if not schema.version(db):
        raise NotFound("this database holds no cluster; run `ql3 cluster init`")
    keyring = Keyring(db, deployment)
    keyring.material(keyring.active("pepper"))
    schema.migrate(db)


def _entry(db: Database, deployment: Deployment) -> OwnerAccess:
    from ql3.deployment import listening

    owner, now_ms, settings = (
        access.owners(db, DEFAULT_PROJECT)[0],
        db.now_ms(),
        deployment.settings,
    )
    _, token = access.issue(
        db,
        Keyring(db, deployment),
        kind="token",
        name="cluster",
        user_id=owner,
        assurance=int(Assurance.DELEGATED),
        role="owner",
        created_at_ms=now_ms,
        expires_at_ms=now_ms + YEAR,
    )
    audit.record(db, "token.add", owner)
    own = f"{'https' if settings.tls_cert else 'http'}://{settings.listen}"
    url = settings.public_url or next(
        (node.url for node in nodes.serving(db, deployment) if node.url), own
    )
    return OwnerAccess(
        owner,
        token.text(),
        listening.link(url.rstrip("/"), bootstrap.owner_link(db, deployment).text()),
    )


def adopt(source: Deployment, cluster: Deployment) -> MovedDeployment:
    """Copy a stopped deployment into an empty cluster, in one transaction. The caller holds its daemon lock."""
    source.check_private()
    with (
        closing(connect(source)) as old,
        closing(connect_cluster(cluster, lock_timeout_ms=600_000)) as db,
    ):
        assert isinstance(old, Sqlite)
        old_keys, keyring = Keyring(old, source), Keyring(db, cluster)
        # The write lock keeps commands from changing the source under the copy.
        with old.transaction(), db.migration_transaction():
            if not (new := _found(db, cluster)):
                _open(db, cluster)
            _verified(old, old_keys, "the deployment")
            for key in old_keys.usable("data"):
                key.state = "retired"
                keyring.add(key, old_keys.material(key.key_id))
            runs = transfer.copy(old, db, source)
            variables.leave_retired_keys(db, keyring)
            revisions = _verified(db, keyring, "the copy")
            audit.record(db, "deployment.adopt", access.owners(db, DEFAULT_PROJECT)[0])
            # Before the commit: a source that wrongly refuses to serve is safer than two that both fire.
            private.write(source.path(MOVED), b"")
            db.wake_daemons()
            return MovedDeployment(revisions, runs, _entry(db, cluster) if new else None)


def _verified(db: Database, keyring: Keyring, what: str) -> int:
    count, problems = integrity.check(db, keyring)
    if problems:
        raise Damaged(f"nothing was moved, since {what} has a problem: {problems[0]}")
    return count
