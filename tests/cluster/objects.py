"""Kubernetes objects as GKE and its users make them, in the namespace `default`."""

import json
import time

GKE = "cloud.google.com/"
GPU = "nvidia.com/gpu"
SCHEDULED = GKE + "scheduled-maintenance-time"
UPCOMING = "node.gke.io/upcoming-maintenance"


def timestamp(seconds=None):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def upcoming(start, status="PENDING", can_reschedule=True):
    return json.dumps(
        {
            "can_reschedule": str(can_reschedule).lower(),
            "maintenance_status": status,
            "type": "SCHEDULED",
            "window_start_time": timestamp(start),
            "window_end_time": timestamp(start + 4 * 3600),
        }
    )


def node(name, pool="serve", gpus=8, labels=None):
    capacity = {"cpu": "200", "memory": "1800Gi", "pods": "110", GPU: str(gpus)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name,
                "topology.kubernetes.io/zone": "us-central1-a",
                "node.kubernetes.io/instance-type": f"a3-highgpu-{gpus}g",
                GKE + "gke-nodepool": pool,
                GKE + "gke-accelerator": "nvidia-h100-80gb",
                **(labels or {}),
            },
            "annotations": {},
        },
        "spec": {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": timestamp(0)}],
            "nodeInfo": {"bootID": "first", "kubeletVersion": "v1.34.1-gke.2037001"},
        },
    }


def pod_spec(gpus=0, pool=None):
    container = {"name": "main", "image": "none", "resources": {"limits": {GPU: str(gpus)}}}
    return {
        "containers": [container],
        "tolerations": [{"key": GPU, "operator": "Exists"}],
        "nodeSelector": {GKE + "gke-nodepool": pool} if pool else {},
    }


def resource(api_version, kind, name, spec):
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def pod(name, on, labels=None):
    made = resource("v1", "Pod", name, pod_spec() | {"nodeName": on})
    made["metadata"]["labels"] = labels or {}
    return made


def daemon_set(name="device-plugin"):
    template = {"metadata": {"labels": {"daemon": name}}, "spec": pod_spec()}
    spec = {"selector": {"matchLabels": {"daemon": name}}, "template": template}
    return resource("apps/v1", "DaemonSet", name, spec)


def deployment(model, replicas, gpus, pool="serve"):
    template = {"metadata": {"labels": {"model": model}}, "spec": pod_spec(gpus, pool)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"model": model}}}
    return resource("apps/v1", "Deployment", model, spec | {"template": template})


def pdb(model, max_unavailable, name=None):
    spec = {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"model": model}}}
    return resource("policy/v1", "PodDisruptionBudget", name or model, spec)


def indexed_job(name, workers, pool="train"):
    spec = {
        "completionMode": "Indexed",
        "completions": workers,
        "parallelism": workers,
        "backoffLimit": 0,
        "template": {"spec": pod_spec(8, pool) | {"restartPolicy": "Never"}},
    }
    return resource("batch/v1", "Job", name, spec)
