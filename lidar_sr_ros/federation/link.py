"""A vehicle's connection to Flower's Fleet API. It fetches messages, and never an app.

Flower's own SuperNode installs and runs whatever app the server names, so it is not used.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import (
    HEARTBEAT_DEFAULT_INTERVAL,
    SYSTEM_TIME_TOLERANCE,
    TIMESTAMP_TOLERANCE,
)
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
)
from flwr.supercore.inflatable.inflatable_utils import (
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from lidar_sr_ros.errors import FleetError

_MOST_OBJECTS, _MOST_BYTES = 5000, 2**28  # of one message; the largest network has 140 MB
_LONGEST_PULL = 600.0  # seconds
_BEAT = HEARTBEAT_DEFAULT_INTERVAL / 3  # seconds


def clock_problem(response: httpx.Response) -> str:
    """Explain a refusal if the response's `Date` shows that a clock is wrong, and otherwise return ''."""
    try:
        ahead = time.time() - parsedate_to_datetime(response.headers["date"]).timestamp()
    except (KeyError, ValueError):
        return ""
    if (
        response.status_code != httpx.codes.UNAUTHORIZED
        or -TIMESTAMP_TOLERANCE < ahead < SYSTEM_TIME_TOLERANCE
    ):
        return ""
    return (
        f"this vehicle's clock is {abs(ahead):.0f} s {'ahead of' if ahead > 0 else 'behind'} the server's, "
        "so its signatures are refused: set both clocks, with NTP for example"
    )


class Link:
    """An admitted vehicle. A lost or refusing server raises one of httpx's errors."""

    def __init__(self, client: FleetHttpClient, node: Node) -> None:
        self._client = client
        self._node = node

    def receive(self) -> Message | None:
        """Return the next message, if there is one."""
        answer = self._client.PullMessages(fleet.PullMessagesRequest(node=self._node))
        if not answer.messages_list:
            return None
        head = message_from_proto(answer.messages_list[0])
        tree = answer.message_object_trees[0]
        run = head.metadata.run_id
        sizes = list[int]()
        pull = calls.make_pull_object_fn_protobuf(self._client.PullObject, self._node, run)
        too_large = FleetError("the server sent a message that is larger than any network")
        if sum(1 for _ in iterate_object_tree(tree)) > _MOST_OBJECTS:
            raise too_large

        def bounded(name: str) -> bytes:
            sizes.append(len(content := pull(name)))
            if sum(sizes) > _MOST_BYTES:
                raise too_large
            return content

        confirm = calls.make_confirm_message_received_fn_protobuf(
            self._client.ConfirmMessageReceived, self._node, run
        )
        message = pull_and_inflate_object_from_tree(
            tree, bounded, confirm, return_type=Message, max_time=_LONGEST_PULL
        )
        message.metadata.__dict__["_message_id"] = tree.object_id  # as Flower's own node does
        TaskIdentity.task_id = 0
        TaskIdentity.run_id = run
        TaskIdentity.node_id = self._node.node_id
        return message

    def send(self, reply: Message, seconds: float) -> None:
        """Send an answer, with the seconds that it took."""
        reply.metadata.__dict__["_message_id"] = reply.object_id
        request = fleet.PushMessagesRequest(
            node=self._node,
            messages_list=[message_to_proto(remove_content_from_message(reply))],
            message_object_trees=[get_object_tree(reply)],
            clientapp_runtime_list=[seconds],
        )
        answer = self._client.PushMessages(request)
        push = calls.make_push_object_fn_protobuf(
            self._client.PushObject, self._node, reply.metadata.run_id, answer.session_id
        )
        push_objects(
            get_all_nested_objects(reply), push, object_ids_to_push=set(answer.objects_to_push)
        )


@contextmanager
def linked(server: str, authority: Path, key: ec.EllipticCurvePrivateKey) -> Iterator[Link]:
    """Join the fleet as a node for the length of the block."""
    signing = NodeAuthHttpInterceptor(key, key.public_key())
    ended = threading.Event()
    with FleetHttpClient.from_server_address(
        server, False, authority.read_bytes(), [signing]
    ) as client:
        request = fleet.ActivateNodeRequest(
            public_key=public_key_to_bytes(key.public_key()),
            heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL,
        )
        node = Node(node_id=client.ActivateNode(request).node_id)

        def beat() -> None:
            while not ended.wait(_BEAT):
                with suppress(httpx.HTTPError, RuntimeError):  # the next call meets the same
                    client.SendNodeHeartbeat(
                        SendNodeHeartbeatRequest(
                            node=node, heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL
                        )
                    )

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield Link(client, node)
        finally:
            ended.set()
            with suppress(httpx.HTTPError):
                client.DeactivateNode(fleet.DeactivateNodeRequest(node_id=node.node_id))
