"""hostwave's reads and patches under the CRDs that JobSet, Kueue and LeaderWorkerSet publish."""

import json
import os
import subprocess
from typing import Any

import objects
import pytest
from control_plane import ControlPlane
from custom_resources import delete_definitions, wait_until_served

Object = dict[str, Any]


@pytest.fixture
def install_real(api, root):
    """install_real(group, version, plural) applies a published CRD, and gives its objects' path."""
    directory = root.parent / "shared/crds"
    if not directory.is_dir():
        pytest.skip(f"no published CRDs in {directory}")

    def install(group: str, version: str, plural: str) -> str:
        api.kubectl("apply", "--server-side", "-f", directory / f"{group}_{plural}.yaml")
        return wait_until_served(api, group, version, plural)

    yield install
    delete_definitions(api)


def create_strictly(api: ControlPlane, path: str, resource: Object) -> Object:
    """Fails on a field that the schema does not have."""
    return api.request("POST", path + "?fieldValidation=Strict", resource)


def create_job_set(api: ControlPlane, path: str) -> Object:
    """Returns a reference to a JobSet with one restart that disruptions do not spend."""
    workers = {"name": "workers", "template": {"spec": objects.indexed_job("", 2)["spec"]}}
    rule = {"name": "free", "action": "RestartJobAndIgnoreMaxRestarts"}
    spec = {
        "suspend": False,
        "replicatedJobs": [workers],
        "failurePolicy": {"maxRestarts": 1, "rules": [rule]},
    }
    job_set = objects.resource("jobset.x-k8s.io/v1alpha2", "JobSet", "train", spec)
    created = create_strictly(api, path, job_set)
    fields = created | created["metadata"]
    return {key: fields[key] for key in ("apiVersion", "kind", "namespace", "name", "uid")}


def get_state(api: ControlPlane, path: str) -> Object:
    found = api.get(path)
    return {key: (found | found["metadata"]).get(key) for key in ("spec", "labels", "annotations")}


def read_decoded_fields(cli: Any, kind: str) -> Object:
    items = json.loads(cli("snapshot").stdout)["items"]
    return next(item["hostwave"] for item in items if item["kind"] == kind)


def test_a_job_set_is_suspended_and_resumed(api, install_real, apply, cli):
    job_sets = install_real("jobset.x-k8s.io", "v1alpha2", "jobsets")
    job_set = create_job_set(api, job_sets)
    original = get_state(api, job_sets + "/train")

    assert apply(suspend=job_set) == "DONE"
    assert get_state(api, job_sets + "/train")["spec"] == original["spec"] | {"suspend": True}
    assert read_decoded_fields(cli, "JobSet") == {
        "suspended": True,
        "heldBy": "ours",
        "suspendManager": "hostwave",
        "retriesLeft": 1,
        "ignoresDisruption": True,
    }
    assert apply(resume=job_set) == "DONE"
    assert get_state(api, job_sets + "/train") == original


def test_an_admitted_workload_is_deactivated_and_activated(api, install_real, apply):
    job_sets = install_real("jobset.x-k8s.io", "v1alpha2", "jobsets")
    workloads = install_real("kueue.x-k8s.io", "v1beta2", "workloads")
    job_set = create_job_set(api, job_sets)
    pod_set = {"name": "workers", "count": 2, "template": {"spec": objects.pod_spec(8)}}
    spec = {"queueName": "research", "podSets": [pod_set]}
    workload = objects.resource("kueue.x-k8s.io/v1beta2", "Workload", "train", spec)
    workload["metadata"]["labels"] = {"kueue.x-k8s.io/job-uid": job_set["uid"]}
    create_strictly(api, workloads, workload)
    # Some of the schema's rules apply only once quota is reserved.
    condition = {"status": "True", "reason": "Test", "message": ""}
    condition["lastTransitionTime"] = objects.timestamp()
    status = {
        "admission": {"clusterQueue": "gpus", "podSetAssignments": [{"name": "workers"}]},
        "conditions": [condition | {"type": name} for name in ("QuotaReserved", "Admitted")],
    }
    api.patch(workloads + "/train/status", {"status": status})
    paths = [workloads + "/train", job_sets + "/train"]
    original = [get_state(api, path) for path in paths]

    assert apply(suspend=job_set) == "DONE"
    assert [get_state(api, path)["spec"] for path in paths] == [
        original[0]["spec"] | {"active": False},
        original[1]["spec"],
    ]
    assert apply(resume=job_set) == "DONE"
    assert [get_state(api, path) for path in paths] == original


def test_a_group_restart_limit_is_read_and_its_fix_is_accepted(api, install_real, cli):
    def list_fixes() -> list[str]:
        findings = json.loads(cli("check", "-ojson").stdout)["findings"]
        return [finding["fix"] for finding in findings if finding["rule"] == "group-restart-limit"]

    path = install_real("leaderworkerset.x-k8s.io", "v1", "leaderworkersets")
    template = {"size": 2, "maxGroupRestarts": 2, "workerTemplate": {"spec": objects.pod_spec(8)}}
    spec = {"replicas": 1, "leaderWorkerTemplate": template}
    create_strictly(
        api, path, objects.resource("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", spec)
    )
    prefix = "leaderworkerset.sigs.k8s.io/"
    for name, node in (("llm-0", "a"), ("llm-0-1", "b")):
        pod = objects.pod(name, node, {prefix + "name": "llm", prefix + "group-index": "0"})
        api.create(objects.node(node), pod)
    assert read_decoded_fields(cli, "LeaderWorkerSet")["retriesLeft"] == 2

    [fix] = list_fixes()
    environment = os.environ | {"PATH": f"{api.programs}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", fix], env=environment, check=True)
    assert list_fixes() == []
