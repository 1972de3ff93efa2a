"""The daemon's short-lived child, which delivers the outbox."""

import signal
from contextlib import closing

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.notify.delivery import deliver
from ql3.store.connect import connect

_TIME_LIMIT_SECONDS = 600


def main() -> None:
    """Deliver what is due, and leave."""
    # A service that never answers must not keep this process, and so the outbox, for ever.
    signal.alarm(_TIME_LIMIT_SECONDS)
    deployment = Deployment(Settings.inherited())
    with closing(connect(deployment)) as db:
        deliver(db, deployment)


if __name__ == "__main__":
    main()
