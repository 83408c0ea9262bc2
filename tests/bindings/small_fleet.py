"""Kubernetes objects for a cluster that takes three waves."""

NOW = "2027-03-01T00:00:00Z"
DUE = 1805500000  # 19 days later.


def node(name, pool):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "uid": f"uid-{name}",
            "resourceVersion": "1",
            "labels": {
                "cloud.google.com/gke-nodepool": pool,
                "cloud.google.com/gke-accelerator": "nvidia-h100-80gb",
                "cloud.google.com/scheduled-maintenance-time": str(DUE),
                "topology.kubernetes.io/zone": "us-east4-a",
            },
        },
        "spec": {},
        "status": {
            "allocatable": {"cpu": "96", "memory": "800Gi", "nvidia.com/gpu": "8", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(name, on, app, owner):
    api_version = "batch/v1" if owner == "Job" else "apps/v1"
    reference = {"apiVersion": api_version, "kind": owner, "name": app, "uid": f"uid-{app}"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "ml",
            "uid": f"uid-{name}",
            "labels": {"app": app},
            "ownerReferences": [reference | {"controller": True}],
        },
        "spec": {
            "nodeName": on,
            "containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "8"}}}],
        },
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }


def small_fleet(serving=6, training=2):
    """Pool "serve" has a replica on each node and a PDB that allows two down; "train", a Job."""
    items = [
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": "llama", "namespace": "ml"},
            "spec": {"minAvailable": serving - 2, "selector": {"matchLabels": {"app": "llama"}}},
        }
    ]
    for i in range(serving):
        items += [
            node(f"serve-{i}", "serve"),
            pod(f"llama-{i}", f"serve-{i}", "llama", "ReplicaSet"),
        ]
    for i in range(training):
        items += [node(f"train-{i}", "train"), pod(f"tune-{i}", f"train-{i}", "tune", "Job")]
    return {"apiVersion": "v1", "kind": "List", "items": items}
