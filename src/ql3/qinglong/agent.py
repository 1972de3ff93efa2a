"""The process that answers one job's QLAPI calls, under that job's credential.

The supervisor starts it as `python -m ql3.qinglong.agent PROJECT ATTEMPT`, with the job's listening
socket as standard input, the job's key in QL3_KEY and the daemon's settings in the environment.
QL3_SECRETS_FD names the file through which it tells the supervisor what else to mask.

A job that is running during an upgrade starts the new release's agent. So this module's name, its
arguments and its environment must stay as they are.
"""

import sys

from ql3 import lean_start

if __name__ == "__main__":
    with lean_start.importing():
        from ql3.qinglong import agent_service

    agent_service.main(project_id=sys.argv[1], attempt=sys.argv[2])
