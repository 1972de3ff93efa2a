"""Lets a deployment move: it remembers its paths, and its old Tasks stop depending on them."""

from contextlib import closing

from ql3.deployment import locations
from ql3.deployment.folder import Deployment
from ql3.store import deployment_paths, schema
from ql3.store.connect import connect
from ql3.store.database import Database


def settle(deployment: Deployment) -> list[str]:
    """Record where an up-to-date deployment is, and finish an upgrade from release 0.1.0.

    It writes nothing unless the deployment is new, has moved or has just been upgraded. It returns
    what people should know of that upgrade.
    """
    with closing(connect(deployment)) as db:
        notes = []
        if deployment_paths.is_pending(db) or schema.fact(db, "sandbox_pending"):
            with db.migration_transaction():
                notes = _finish_upgrade(db, deployment)
        # A cluster's nodes have paths of their own, and it is never restored.
        if not deployment.clustered:
            _remember_paths(db, deployment)
        return notes


def _finish_upgrade(db: Database, deployment: Deployment) -> list[str]:
    """Take the steps that are still pending. Another node may have been quicker."""
    from ql3.operations.deployment import (  # A daemon needs neither.
        old_sandboxes,
        old_scripts_paths,
    )

    if deployment_paths.is_pending(db):
        old_scripts_paths.replace_with_names(db, deployment)
    if not schema.fact(db, "sandbox_pending"):
        return []
    schema.set_fact(db, "sandbox_pending", 0)
    return old_sandboxes.enter(db, deployment)


def _remember_paths(db: Database, deployment: Deployment) -> None:
    new_paths = locations.of_deployment(deployment) - set(deployment_paths.known(db))
    if new_paths:
        with db.transaction():
            deployment_paths.remember(db, new_paths)
