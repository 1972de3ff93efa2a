"""Lets a deployment move: it remembers its paths, and its old Tasks stop depending on them."""

from contextlib import closing

from ql3.deployment import locations
from ql3.deployment.folder import Deployment
from ql3.store import deployment_paths
from ql3.store.connect import connect


def settle(deployment: Deployment) -> None:
    """Record where an up-to-date deployment is, and finish an upgrade from release 0.1.0.

    It writes nothing unless the deployment is new, has moved or has just been upgraded.
    """
    with closing(connect(deployment)) as db:
        if deployment_paths.is_pending(db):
            from ql3.operations.deployment import old_scripts_paths  # A daemon saves the memory.

            with db.migration_transaction():
                if deployment_paths.is_pending(db):  # Another node may have been quicker.
                    old_scripts_paths.replace_with_names(db, deployment)
        if deployment.clustered:  # Its nodes have paths of their own, and it is never restored.
            return
        new_paths = locations.of_deployment(deployment) - set(deployment_paths.known(db))
        if new_paths:
            with db.transaction():
                deployment_paths.remember(db, new_paths)
