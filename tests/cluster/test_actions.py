"""Single actions of GkeExecutor against the real API server."""

import json

import objects
import pytest
from fake_gke import PATHS, TRIGGER

NODE = "/api/v1/nodes/a"
SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
A = {"name": "a"}


def state(api, path):
    found = api.get(path)
    return found["spec"], found["metadata"].get("labels"), found["metadata"].get("annotations")


def reference(made, *keys):
    return {key: (made | made["metadata"])[key] for key in ("namespace", "name", "uid", *keys)}


@pytest.mark.parametrize(
    "before",
    [
        {},
        {"spec": {"unschedulable": True}},
        {"metadata": {"annotations": {SCALE_DOWN: "true"}}},
        {"metadata": {"annotations": {SCALE_DOWN: "false"}}},
    ],
)
def test_a_release_restores_exactly_what_was_there(api, apply, before):
    api.create(objects.node("a"))
    api.patch(NODE, before)
    original = state(api, NODE)

    for _ in range(2):
        assert apply(mark_waiting=A) == apply(cordon=A) == "DONE"
    assert apply(start_maintenance={"nodes": ["a"]}) == "DONE"
    spec, _, annotations = state(api, NODE)
    assert spec["unschedulable"] and len(spec["taints"]) == 2
    assert (annotations[SCALE_DOWN], annotations["hostwave/held-by"]) == ("true", "ours")

    assert apply(release=A) == "DONE"
    assert state(api, NODE) == original


def test_another_run_can_neither_take_nor_trigger_nor_release_a_node(api, apply):
    api.create(objects.node("a"))
    assert apply(mark_waiting=A) == apply(cordon=A) == "DONE"
    held = state(api, NODE)
    assert apply("theirs", cordon=A) == "REFUSED"
    assert apply("theirs", start_maintenance={"nodes": ["a"]}) == "REFUSED"
    assert apply("theirs", release=A) == "DONE"
    assert state(api, NODE) == held


def test_a_trigger_is_not_repeated_though_its_label_has_gone(api, apply):
    api.create(objects.node("a"))
    apply(cordon=A)
    assert apply(start_maintenance={"nodes": ["a"]}) == "DONE"
    assert state(api, NODE)[1][TRIGGER] == "true"
    api.patch(NODE, {"metadata": {"labels": {TRIGGER: None}}})
    assert apply(start_maintenance={"nodes": ["a"]}) == "DONE"
    assert TRIGGER not in state(api, NODE)[1]


def test_a_node_is_not_triggered_with_a_pod_on_it_or_uncordoned(api, apply):
    api.create(objects.node("a"), objects.pod("late", on="a"))
    apply(cordon=A)
    assert apply(start_maintenance={"nodes": ["a"]}) == "RETRY"
    api.delete(PATHS["pods"] + "/late")
    api.patch(NODE, {"spec": {"unschedulable": None}})
    assert apply(start_maintenance={"nodes": ["a"]}) == "RETRY"
    assert TRIGGER not in state(api, NODE)[1]


def test_only_our_own_trigger_is_withdrawn(api, apply):
    api.create(objects.node("a", labels={TRIGGER: "true"}), objects.node("b"))
    for name in "ab":
        apply(cordon={"name": name})
        apply(start_maintenance={"nodes": [name]})
        assert apply(withdraw_maintenance={"name": name}) == "DONE"
    assert [TRIGGER in n["metadata"]["labels"] for n in api.items(PATHS["nodes"])] == [True, False]


@pytest.mark.parametrize("verb", ["evict", "delete_pod"])
def test_a_pods_successor_of_the_same_name_is_left_alone(api, apply, verb):
    path = PATHS["pods"] + "/db-0"
    (old,) = api.create(objects.pod("db-0", on="a"))
    api.delete(path)
    assert apply(**{verb: reference(old)}) == "DONE"
    (new,) = api.create(objects.pod("db-0", on="b"))
    assert apply(**{verb: reference(old)}) == "DONE"
    assert "deletionTimestamp" not in api.get(path)["metadata"]
    assert apply(**{verb: reference(new)}) == "DONE"
    assert "deletionTimestamp" in api.get(path)["metadata"]


def test_an_exhausted_pdb_is_retried_and_two_pdbs_are_refused(api, gke, apply):
    gke.add_nodes(["a"])
    api.create(objects.deployment("llama", 1, gpus=8), objects.pdb("llama", 0))
    gke.wait_for_pods(1)
    pod = reference(gke.list_running_pods()[0])
    assert apply(evict=pod) == "RETRY"
    api.create(objects.pdb("llama", 1, name="second"))
    assert apply(evict=pod) == "REFUSED"


def test_custom_jobs_are_suspended_by_their_own_flag_or_through_kueue(api, apply, install, cli):
    job_sets = install("jobset.x-k8s.io", "v1alpha2", "JobSet")
    torch_jobs = install("kubeflow.org", "v1", "PyTorchJob")
    workloads = install("kueue.x-k8s.io", "v1beta2", "Workload")
    jobs = api.create(
        objects.resource("jobset.x-k8s.io/v1alpha2", "JobSet", "plain", {"suspend": False}),
        objects.resource("jobset.x-k8s.io/v1alpha2", "JobSet", "theirs", {"suspend": True}),
        objects.resource("jobset.x-k8s.io/v1alpha2", "JobSet", "queued", {"suspend": False}),
        objects.resource("kubeflow.org/v1", "PyTorchJob", "t", {"runPolicy": {"suspend": False}}),
    )
    workload = objects.resource("kueue.x-k8s.io/v1beta2", "Workload", "w", {"active": True})
    workload["metadata"]["labels"] = {"kueue.x-k8s.io/job-uid": jobs[2]["metadata"]["uid"]}
    api.create(workload)
    paths = [f"{job_sets}/{name}" for name in ("plain", "theirs", "queued")]
    paths += [f"{torch_jobs}/t", f"{workloads}/w"]
    original = [state(api, path) for path in paths]

    def apply_to_all(verb, run="ours"):
        return {apply(run, **{verb: reference(job, "apiVersion", "kind")}) for job in jobs}

    assert apply_to_all("suspend") == apply_to_all("resume", "theirs") == {"DONE"}
    assert [state(api, path)[0] for path in paths] == [
        {"suspend": True},
        {"suspend": True},
        {"suspend": False},
        {"runPolicy": {"suspend": True}},
        {"active": False},
    ]
    seen = json.loads(cli("snapshot").stdout)["items"]
    assert {"JobSet", "PyTorchJob"} <= {item["kind"] for item in seen}
    assert apply_to_all("resume") == {"DONE"}
    assert [state(api, path) for path in paths] == original


def test_a_kind_that_is_not_installed_cannot_be_suspended(apply):
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "namespace": "x", "name": "j"}
    assert apply(suspend=job) == "UNSUPPORTED"
