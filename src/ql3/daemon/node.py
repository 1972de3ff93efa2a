"""This machine, as the database knows it."""

from ql3.deployment.folder import Deployment
from ql3.runner import processes, receipts
from ql3.store.nodes import Node


def this_node(deployment: Deployment, now_ms: int, url: str | None = None) -> Node:
    """Return the node that this process works as. `url` is where its panel is."""
    # A container shares the kernel's boot, but has its own PID 1.
    boot = f"{receipts.kernel_boot()} {processes.start_ticks(1)}"
    return Node(
        name=deployment.node_name,
        boot=boot,
        labels=deployment.settings.node_labels,
        concurrency=deployment.settings.concurrency,
        started_at_ms=now_ms,
        url=url,
    )
