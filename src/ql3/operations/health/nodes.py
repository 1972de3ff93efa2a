"""The nodes that serve a deployment."""

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.fields import Record
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.store import attempts, nodes
from ql3.store.nodes import Node


class NodeView(Record):
    name: str
    serving: bool
    draining: bool
    labels: list[str]
    running: int
    concurrency: int
    started_at_ms: int
    url: str | None


class NodeWrite(WriteRequest, kw_only=True):
    name: str


class Drain(NodeWrite, kw_only=True):
    draining: bool = True


@operation("node.list", "project.read")
def list_nodes(call: Call, request: Request) -> list[NodeView]:
    """Every node that has served within a week."""
    serving = {node.name for node in nodes.serving(call.db, call.deployment)}
    return [
        NodeView(
            *(node.name, node.name in serving, node.draining, node.answers_to[1:]),
            *(
                len(attempts.running(call.db, node.name)),
                node.concurrency,
                node.started_at_ms,
                node.url,
            ),
        )
        for node in nodes.every(call.db)
    ]


def _locked(call: Call, name: str) -> Node:
    if not call.deployment.clustered:
        raise Invalid("this deployment is no cluster")
    if node := nodes.find(call.db, name, lock=True):
        return node
    raise NotFound(f"there is no node {name}; see `ql3 cluster nodes`")


@operation("node.drain", "deployment.manage", Assurance.DELEGATED)
def drain(call: Call, request: Drain) -> WriteResult:
    """Have a node start no more jobs, or start them again. Its running jobs go on, and it still schedules."""
    if _locked(call, request.name).draining == request.draining:
        return WriteResult(status="unchanged")
    nodes.drain(call.db, request.name, request.draining)
    call.event.operation = "node.drain" if request.draining else "node.resume"
    return WriteResult()


@operation("node.forget", "deployment.manage", Assurance.DELEGATED)
def forget(call: Call, request: NodeWrite) -> WriteResult:
    """Take a node that is gone for good off the list."""
    if _locked(call, request.name).lease_until_ms > call.now_ms or attempts.running(
        call.db, request.name
    ):
        raise Conflict(
            f"{request.name} still holds its lease or Runs; stop it, and wait for its lease to run out"
        )
    nodes.forget(call.db, request.name)
    return WriteResult()
