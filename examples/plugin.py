"""An Executor as a gRPC plug-in, for `hostwave run --executor ADDRESS`.

    plugin.py INVENTORY [ADDRESS]

It needs grpcio and protobuf. Its "cluster" is a file of Kubernetes objects, on a clock that skips
ahead: put your own system's calls in its place. It writes the file before each reply, so it can be
killed at any time.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from hostwave.v1 import action_pb2, service_pb2, service_pb2_grpc

Object = dict[str, Any]

HELD_BY = "hostwave/held-by"
DUE = "cloud.google.com/scheduled-maintenance-time"
REPAIR_SECONDS = 120  # A real host takes hours.


def annotations(item: Object) -> dict[str, str]:
    found: dict[str, str] = item["metadata"].setdefault("annotations", {})
    return found


def set_ready(item: Object, ready: bool) -> None:
    item["status"]["conditions"] = [{"type": "Ready", "status": str(ready)}]


class Cluster:
    """Nodes whose pods wait, once evicted, until the node is released."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state: Object = {"now": int(time.time()), "repairs": {}} | json.loads(path.read_text())
        for node in self.all("Node").values():  # A host's return is known by a change of this.
            node["status"].setdefault("nodeInfo", {}).setdefault("bootID", "first")

    def save(self) -> None:
        temporary_path = self.path.with_suffix(".draft")
        temporary_path.write_text(json.dumps(self.state))
        os.replace(temporary_path, self.path)

    def all(self, kind: str) -> dict[str, Object]:
        return {it["metadata"]["name"]: it for it in self.state["items"] if it["kind"] == kind}

    def cordon(self, node: Object, run: str) -> bool:
        if HELD_BY not in annotations(node):
            before = json.dumps(node["spec"].get("unschedulable", False))
            annotations(node).update({HELD_BY: run, "was-cordoned": before})
            node["spec"]["unschedulable"] = True
        return annotations(node)[HELD_BY] == run

    def release(self, node: Object, run: str) -> None:
        if annotations(node).get(HELD_BY) != run:
            return
        del annotations(node)[HELD_BY]
        node["spec"]["unschedulable"] = json.loads(annotations(node).pop("was-cordoned"))
        for pod in self.all("Pod").values():
            if annotations(pod).get("waits-for") == node["metadata"]["name"]:
                pod["spec"]["nodeName"] = annotations(pod).pop("waits-for")
                pod["status"]["phase"] = "Running"
                set_ready(pod, True)

    def evict(self, name: str, uid: str) -> None:
        pod = self.all("Pod").get(name)
        if pod and pod["metadata"]["uid"] == uid:
            pod["metadata"]["uid"] += "+"
            annotations(pod)["waits-for"] = pod["spec"].pop("nodeName")
            pod["status"]["phase"] = "Pending"
            set_ready(pod, False)

    def start_repair(self, node: Object) -> None:
        if node["metadata"]["labels"].pop(DUE, None):
            set_ready(node, False)
            self.state["repairs"][node["metadata"]["name"]] = self.state["now"] + REPAIR_SECONDS

    def wait(self, until: float) -> bool:
        """Advances the clock, and returns whether a repair ended."""
        repairs = self.state["repairs"]
        self.state["now"] = max(self.state["now"], min([until, *repairs.values()]))
        ended = [name for name, end in repairs.items() if end <= self.state["now"]]
        for name in ended:
            node = self.all("Node")[name]
            node["status"]["nodeInfo"]["bootID"] = str(repairs.pop(name))
            set_ready(node, True)
        return bool(ended)


class Executor:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.has_changes = True

    def Observe(self, call: Any, context: Any) -> Any:
        has_changes = self.has_changes or call.resync
        if not has_changes:
            hour = self.cluster.state["now"] + 3600
            has_changes = self.cluster.wait(call.until.seconds if call.HasField("until") else hour)
        self.has_changes = False
        reply = service_pb2.ObserveReply(
            now={"seconds": self.cluster.state["now"]}, resync=has_changes
        )
        if has_changes:  # A large cluster would send only what changed.
            self.cluster.save()
            reply.changes = json.dumps(self.cluster.state["items"]).encode()
        return reply

    def Apply(self, action: Any, context: Any) -> Any:
        nodes, outcome = self.cluster.all("Node"), "DONE"
        match action.WhichOneof("kind"):
            case "cordon":
                node = nodes.get(action.cordon.name)
                outcome = "DONE" if node and self.cluster.cordon(node, action.run) else "REFUSED"
            case "release":
                if action.release.name in nodes:
                    self.cluster.release(nodes[action.release.name], action.run)
            case "evict":
                self.cluster.evict(action.evict.name, action.evict.uid)
            case "start_maintenance":
                for name in action.start_maintenance.nodes:
                    self.cluster.start_repair(nodes[name])
            case _:
                outcome = "UNSUPPORTED"
        self.cluster.save()
        self.has_changes = True
        return action_pb2.ActionResult(outcome=outcome)


def main(inventory: str, address: str = "127.0.0.1:50052") -> None:
    server = grpc.server(ThreadPoolExecutor(max_workers=1))
    service_pb2_grpc.add_ExecutorServicer_to_server(Executor(Cluster(Path(inventory))), server)
    port = server.add_insecure_port(address)
    server.start()
    print(f"{address.rpartition(':')[0]}:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
