"""Small kubectl dumps, for tests of the command line."""

import json

NOW = "2027-03-01T09:00:00Z"
DUE = "1805000000"  # 13 days later.
GKE = "cloud.google.com/"
RESERVED = {GKE + "reservation-name": "block", GKE + "reservation-affinity": "specific"}


def node(name, pool="gpu", zone="us-central1-a", labels=None):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                GKE + "gke-nodepool": pool,
                GKE + "gke-accelerator": "nvidia-h100-80gb",
                GKE + "scheduled-maintenance-time": DUE,
                "topology.kubernetes.io/zone": zone,
                **(labels or {}),
            },
        },
        "status": {
            "allocatable": {"cpu": "200", "memory": "1800Gi", "pods": "110", "nvidia.com/gpu": "8"},
            "nodeInfo": {"kubeletVersion": "v1.33.5-gke.1080000"},
        },
    }


def pod(name, node_name, app):
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": app, "controller": True}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": "serving",
            "name": name,
            "labels": {"app": app},
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": node_name,
            "containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "8"}}}],
        },
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }


def pdb(app, **limits):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": "serving", "name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **limits},
    }


def service(app, replicas, pool="gpu", **limits):
    """A workload with a node for each replica, and its PDB."""
    names = [f"{app}-{i}" for i in range(replicas)]
    return [
        *(node(name, pool) for name in names),
        *(pod(name, name, app) for name in names),
        pdb(app, **limits),
    ]


def write(path, items):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return path
