"""Exits 0 if this container's daemon serves.

It asks the database, so it needs no token and does not wake the panel.
"""

import os
import sys

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Ql3Error
from ql3.store import nodes
from ql3.store.connect import connect

try:
    deployment = Deployment(Settings.load({}, os.environ))
    serving = [node.name for node in nodes.serving(connect(deployment), deployment)]
except Ql3Error as error:
    sys.exit(str(error))
if deployment.node_name not in serving:
    sys.exit("this daemon is not serving")
