"""The daemon's short-lived child."""

import signal
from contextlib import closing

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.notify.delivery import deliver
from ql3.store.connect import connect

signal.alarm(
    600
)  # A service that never answers must not keep this process, and so the outbox, for ever.
deployment = Deployment(Settings.inherited())
with closing(connect(deployment)) as db:
    deliver(db, deployment)
