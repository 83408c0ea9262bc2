"""A snapshot of a real control plane, compared with kubectl's dump of it."""

import base64
import contextlib
import http.client
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from run import BIN, ROOT, Row, generated_dump, measure, megabytes, seconds, times

NODES = 5000
# Few, so that kubectl ends soon and fits in memory.
PODS_PER_NODE = 2
PUTS_PER_TRANSACTION = 50


def put(item: dict[str, Any]) -> dict[str, Any]:
    """An object as the API server would store it."""
    metadata = item["metadata"]
    metadata.pop("resourceVersion", None)
    plural = "minions" if item["kind"] == "Node" else item["kind"].lower() + "s"
    key = "/".join(filter(None, ["/registry", plural, metadata.get("namespace"), metadata["name"]]))
    fields = {"key": key, "value": json.dumps(item)}
    return {"requestPut": {k: base64.b64encode(v.encode()).decode() for k, v in fields.items()}}


def store(port: int, items: list[dict[str, Any]]) -> None:
    """Straight into etcd, which is many times faster than through the API."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as etcd:
        for at in range(0, len(items), PUTS_PER_TRANSACTION):
            puts = [put(item) for item in items[at : at + PUTS_PER_TRANSACTION]]
            etcd.request("POST", "/v3/kv/txn", json.dumps({"success": puts}))
            if not json.load(etcd.getresponse()).get("succeeded"):
                raise RuntimeError("etcd refused the objects")


def run() -> list[Row]:
    sys.path.append(str(ROOT / "tests/cluster"))
    control_plane = importlib.import_module("control_plane")
    programs = Path(os.environ["HOSTWAVE_TOOLS"]) / "kubernetes/bin"
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        plane = control_plane.ControlPlane(programs, Path(directory))
        stack.callback(plane.kill)
        plane.start_etcd()
        with generated_dump(NODES, f"--pods={PODS_PER_NODE}", "--compact") as dump:
            store(plane.etcd_port, json.loads(dump.read_bytes())["items"])
        plane.start_api_server()
        # The nodes look like GKE's, so keep any real credential out of reach.
        env = {"KUBECONFIG": str(plane.kubeconfig), "HOME": directory, "PATH": directory}
        ours = measure([BIN / "hostwave", "snapshot"], repeats=2, env=env)

        peer = measure([programs / "kubectl", "get", "nodes,pods,pdb", "-A", "-o", "json"], 1, env)

    for result in (ours, peer):
        kinds = [item["kind"] for item in json.loads(result.stdout)["items"]]
        if (kinds.count("Node"), kinds.count("Pod")) != (NODES, NODES * PODS_PER_NODE):
            raise RuntimeError("some objects were not read")
    title = f"snapshot of a live control plane, {NODES:,} nodes and {NODES * PODS_PER_NODE:,} pods"
    return [
        Row(
            title,
            seconds(ours.seconds),
            f"kubectl get: {seconds(peer.seconds)}",
            times(peer.seconds / ours.seconds),
            "2×",
        ),
        Row(
            "its peak memory",
            megabytes(ours.peak_bytes),
            f"kubectl get: {megabytes(peer.peak_bytes)}",
            times(peer.peak_bytes / ours.peak_bytes),
            "4×",
        ),
    ]
