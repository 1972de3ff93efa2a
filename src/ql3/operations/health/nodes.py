"""The nodes that serve a deployment."""

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.store import attempts, lost_attempts, nodes, silent_nodes
from ql3.store.nodes import Node


class NodeView(Record):
    """A node, and how busy it is."""

    name: str
    serving: bool
    draining: bool
    labels: list[str]
    running: int
    concurrency: int
    started_at_ms: int
    url: str | None


class NodeWrite(WriteRequest, kw_only=True):
    """Names the node to act on."""

    name: str


class Drain(NodeWrite, kw_only=True):
    """Says whether a node is to drain."""

    draining: bool = True


@operation("node.list", "project.read")
def list_nodes(call: Call, request: Request) -> list[NodeView]:
    """Every node that has served within a week."""
    serving = {node.name for node in nodes.serving(call.db, call.deployment)}
    return [
        NodeView(
            name=node.name,
            serving=node.name in serving,
            draining=node.draining,
            labels=node.label_list,
            running=_slots_in_use(call, node),
            concurrency=node.concurrency,
            started_at_ms=node.started_at_ms,
            url=node.url,
        )
        for node in nodes.every(call.db)
    ]


@operation("node.drain", "deployment.manage", Assurance.DELEGATED)
def drain(call: Call, request: Drain) -> WriteResult:
    """Have a node start no more jobs, or start them again.

    Its running jobs go on, and it still schedules.
    """
    if _lock_node(call, request.name).draining == request.draining:
        return WriteResult(status="unchanged")
    nodes.drain(call.db, request.name, draining=request.draining)
    call.event.operation = "node.drain" if request.draining else "node.resume"
    return WriteResult()


@operation("node.forget", "deployment.manage", Assurance.DELEGATED)
def forget(call: Call, request: NodeWrite) -> WriteResult:
    """Take a node that is gone for good off the list, and give up its Runs as lost.

    Their Tasks may start again at once, so make sure that its jobs are gone.
    """
    node = _lock_node(call, request.name)
    if node.lease_until_ms > call.now_ms:
        raise Conflict(
            "{node} still holds its lease; stop it, and wait for its lease to run out",
            node=node.name,
        )
    awaited = silent_nodes.awaited_runs(call.db, call.schemas, node)
    if awaited:
        lost_attempts.give_up(
            call.db,
            call.schemas,
            [waited.run for waited in awaited],
            recorder=node.name,
            error=Message("its node {node} stopped answering, and was forgotten", node=node.name),
            now_ms=call.now_ms,
        )
    nodes.forget(call.db, node.name)
    return WriteResult()


def _lock_node(call: Call, name: str) -> Node:
    if not call.deployment.clustered:
        raise Invalid("this deployment is no cluster")
    node = nodes.find(call.db, name, lock=True)
    if node is None:
        raise NotFound("there is no node {node}; see `ql3 cluster nodes`", node=name)
    return node


def _slots_in_use(call: Call, node: nodes.Node) -> int:
    """Count a node's jobs, without the Runs that it has claimed beyond its slots."""
    run_ids = {attempt.run_id for attempt in attempts.running(call.db, node.name)}
    return node.concurrency if run_ids & attempts.maybe_standing_by(call.db) else len(run_ids)
