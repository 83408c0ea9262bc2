"""Wrapped jobs and DRA devices on the real control plane. The tests act as their controllers."""

import json
import os
import subprocess
from typing import Any

import objects
import pytest
from control_plane import ControlPlane, wait_until
from fake_gke import PATHS
from runs import assert_maintained

Object = dict[str, Any]

APP_WRAPPER = ("workload.codeflare.dev", "v1beta2", "AppWrapper")
UNKNOWN_WRAPPER = ("example.com", "v1", "Bundle")
WORKLOAD = ("kueue.x-k8s.io", "v1beta2", "Workload")
SLICES = "/apis/resource.k8s.io/v1/resourceslices"


def make_object(resource_type: tuple[str, str, str], name: str, spec: Object) -> Object:
    group, version, kind = resource_type
    return objects.resource(f"{group}/{version}", kind, name, spec)


def get_identity(created: Object) -> Object:
    fields = created | created["metadata"]
    return {key: fields[key] for key in ("apiVersion", "kind", "name", "uid")}


def get_reference(created: Object) -> Object:
    return get_identity(created) | {"namespace": "default"}


def create_owned(api: ControlPlane, owned: Object, owner: Object) -> Object:
    owned["metadata"]["ownerReferences"] = [get_identity(owner) | {"controller": True}]
    return api.create(owned)[0]


def create_workload(api: ControlPlane, owner: Object) -> None:
    workload = make_object(WORKLOAD, "admitted", {"active": True})
    workload["metadata"]["labels"] = {"kueue.x-k8s.io/job-uid": owner["metadata"]["uid"]}
    create_owned(api, workload, owner)


def list_marks(found: Object) -> list[str]:
    keys = [*found["metadata"].get("labels", {}), *found["metadata"].get("annotations", {})]
    return [key for key in keys if key.startswith("hostwave/")]


@pytest.mark.parametrize(
    ("wrapper_type", "has_kueue"),
    [(APP_WRAPPER, True), (APP_WRAPPER, False), (UNKNOWN_WRAPPER, True)],
    ids=["appwrapper-kueue", "appwrapper-alone", "unknown-kueue"],
)
def test_a_wrapped_job_is_stopped_through_its_top_owner(
    api, gke, install, make_plan, start, service_account, wrapper_type, has_kueue
):
    wrapper_path = install(*wrapper_type) + "/wrapper"
    (wrapper,) = api.create(make_object(wrapper_type, "wrapper", {"suspend": False}))
    path, stopped_spec = wrapper_path, {"suspend": True}
    if has_kueue:
        path, stopped_spec = install(*WORKLOAD) + "/admitted", {"active": False}
        create_workload(api, wrapper)
    running_spec = api.get(path)["spec"]
    gke.add_nodes(["a", "b"], pool="train")
    api.create(objects.daemon_set())
    create_owned(api, objects.indexed_job("train", 2), wrapper)
    gke.wait_for_pods(4)

    run = start(make_plan(), "--kubeconfig", service_account)
    run.wait_until(lambda: api.get(path)["spec"] == stopped_spec, "the suspension")
    assert api.get(wrapper_path)["spec"] == {"suspend": not has_kueue}
    # A suspended wrapper deletes its job, and creates it again when it is resumed.
    api.delete(PATHS["jobs"] + "/train")
    api.delete(PATHS["pods"] + "?labelSelector=job-name=train")
    wait_until(lambda: api.get(path)["spec"] == running_spec, "the resumption")
    assert gke.maintained == {"a": 1, "b": 1}
    create_owned(api, objects.indexed_job("train", 2), wrapper)

    assert run.finish()["ok"]
    assert_maintained(api, gke, ["a", "b"])
    assert gke.suspensions["train"] == []
    assert list_marks(api.get(path)) == list_marks(api.get(wrapper_path)) == []


def test_a_workload_is_found_above_several_unknown_owners(api, install, apply):
    install(*UNKNOWN_WRAPPER)
    path = install(*WORKLOAD) + "/admitted"
    (top,) = api.create(make_object(UNKNOWN_WRAPPER, "top", {}))
    create_workload(api, top)
    middle = create_owned(api, make_object(UNKNOWN_WRAPPER, "middle", {}), top)
    built_in = create_owned(api, objects.deployment("built-in", 0, gpus=0), middle)
    job = create_owned(api, objects.indexed_job("train", 1), built_in)
    assert apply(suspend=get_reference(job)) == "DONE"
    assert api.get(path)["spec"] == {"active": False}
    assert not api.get(PATHS["jobs"] + "/train")["spec"]["suspend"]


def test_a_job_whose_owner_cannot_be_read_is_suspended_by_its_flag(
    api, install, apply, service_account, monkeypatch
):
    install(*UNKNOWN_WRAPPER)
    install(*WORKLOAD)
    (owner,) = api.create(make_object(UNKNOWN_WRAPPER, "owner", {}))
    job = create_owned(api, objects.indexed_job("train", 1), owner)
    monkeypatch.setenv("KUBECONFIG", str(service_account))
    assert apply(suspend=get_reference(job)) == "DONE"
    assert api.get(PATHS["jobs"] + "/train")["spec"]["suspend"]


def test_a_shared_workload_is_activated_with_its_last_job(api, install, apply):
    install(*UNKNOWN_WRAPPER)
    path = install(*WORKLOAD) + "/admitted"
    (wrapper,) = api.create(make_object(UNKNOWN_WRAPPER, "wrapper", {}))
    create_workload(api, wrapper)
    first, second = (
        get_reference(create_owned(api, objects.indexed_job(name, 1), wrapper)) for name in "ab"
    )
    assert apply(suspend=first) == apply(suspend=second) == "DONE"
    assert apply(resume=first) == apply("theirs", resume=second) == "DONE"
    assert api.get(path)["spec"] == {"active": False}
    assert apply(resume=second) == "DONE"
    assert api.get(path)["spec"] == {"active": True}


def test_a_workload_that_an_earlier_release_deactivated_is_activated(api, install, apply):
    path = install(*WORKLOAD) + "/admitted"
    (job,) = api.create(objects.indexed_job("train", 1))
    create_workload(api, job)
    marks = {"annotations": {"hostwave/held-by": "ours"}}
    api.patch(path, {"metadata": marks, "spec": {"active": False}})
    assert apply(resume=get_reference(job)) == "DONE"
    assert api.get(path)["spec"] == {"active": True}


def test_the_printed_commands_patch_the_wrappers_workload(
    api, gke, install, make_plan, cli, tmp_path
):
    install(*APP_WRAPPER)
    path = install(*WORKLOAD) + "/admitted"
    wrapper = make_object(APP_WRAPPER, "wrapper", {"suspend": False})
    wrapper["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "research"}
    (wrapper,) = api.create(wrapper)
    create_workload(api, wrapper)
    gke.add_nodes(["a"], pool="train")
    create_owned(api, objects.indexed_job("train", 1), wrapper)
    gke.wait_for_pods(1)
    cli("snapshot", "--out", tmp_path / "fleet.json")
    script = cli("simulate", make_plan(), "-f", tmp_path / "fleet.json", "-o", "commands").stdout

    environment = os.environ | {"PATH": f"{api.programs}:{os.environ['PATH']}"}
    specs = []
    for line in script.splitlines():
        if "kubectl patch" in line:
            subprocess.run(["sh", "-ec", line], env=environment, check=True)
            specs.append(api.get(path)["spec"])
    assert specs == [{"active": False}, {"active": True}]


def test_the_printed_commands_name_a_wrapper_that_the_dump_omits(cli, root, tmp_path):
    dump = ("-f", root / "tests/data/regressions/appwrapper.json")
    cli("plan", *dump, "--now=2027-03-01T09:00Z", "--out", tmp_path / "plan.json")
    script = cli("simulate", tmp_path / "plan.json", *dump, "-o", "commands").stdout
    suspend, resume = (line for line in script.splitlines() if line.startswith("kubectl get"))
    assert "job-uid in (u-aw)" in suspend and '"active":false' in suspend
    assert "job-uid in (u-aw)" in resume and '"active":true' in resume
    assert "# Without Kueue, instead: kubectl patch appwrapper.workload.codeflare.dev/aw" in script
    assert "pytorchjob" not in script


def test_the_client_that_set_the_suspend_flag_is_read(api, apply, cli):
    def get_manager() -> str:
        items = json.loads(cli("snapshot").stdout)["items"]
        return next(item for item in items if item["kind"] == "Job")["hostwave"]["suspendManager"]

    (job,) = api.create(objects.indexed_job("train", 1))
    assert apply(suspend=get_reference(job)) == "DONE"
    assert get_manager() == "hostwave"
    api.patch(PATHS["jobs"] + "/train?fieldManager=argocd", {"spec": {"suspend": False}})
    assert get_manager() == "argocd"


def publish_devices(api: ControlPlane, node: str, device_count: int) -> None:
    """Replaces the node's ResourceSlice."""
    api.delete(f"{SLICES}/{node}")
    spec = {
        "driver": "gpu.nvidia.com",
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"gpu-{index}"} for index in range(device_count)],
    }
    api.request("POST", SLICES, {"metadata": {"name": node}, "spec": spec})


def test_a_dra_node_is_held_until_its_devices_are_back(
    api, gke, make_plan, start, service_account, request
):
    def is_cordoned(name: str) -> bool:
        return api.get(f"{PATHS['nodes']}/{name}")["spec"].get("unschedulable", False)

    request.addfinalizer(lambda: api.delete(SLICES))
    gke.behaviour.trigger_scope = "nothing"  # The test starts each maintenance.
    labels = {"node.kubernetes.io/instance-type": "a3-highgpu-8g"}
    nodes = ["dra", "first", "second"]
    gke.add_nodes(nodes, gpus=0, labels=labels)
    for name in nodes:
        publish_devices(api, name, 8)
    api.create(objects.daemon_set())
    gke.wait_for_pods(3)
    run = start(make_plan("--strategy=parallel"), "--kubeconfig", service_account)
    run.wait_until(lambda: len(gke.triggers) == 3, "the triggers")

    api.delete(f"{SLICES}/dra")
    gke.begin("dra")
    run.wait_until(lambda: gke.maintained["dra"], "the return of dra")
    # The release of a node that returns later shows that the run has seen this state.
    for later_node, next_device_count in (("first", 7), ("second", 8)):
        gke.begin(later_node)
        run.wait_until(
            lambda name=later_node: not is_cordoned(name), f"the release of {later_node}"
        )
        assert is_cordoned("dra")
        publish_devices(api, "dra", next_device_count)
    assert run.finish()["ok"]
    assert not is_cordoned("dra")
