"""Each fix that is a kubectl command clears its finding on a real control plane."""

import json
import os
import subprocess
import time

import objects
import pytest
from control_plane import wait_until
from objects import GKE, GPU

KINDS = "nodes,pods,pdb,deployments,replicasets,jobs"
POOLS = [{"name": "train", "config": {}, "autoscaling": {"enabled": True}}]
DESCRIPTION = {"name": "prod", "currentMasterVersion": "1.34.1-gke.2037001", "nodePools": POOLS}


def run_fix(api, finding):
    env = os.environ | {"PATH": f"{api.programs}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", finding["fix"]], env=env, check=True)


@pytest.fixture
def apply_fixes(api, gke, cli, tmp_path):
    """apply_fixes(RULE, ...) runs each rule's one fix, and waits for its finding to clear."""
    description = tmp_path / "cluster.json"
    description.write_text(json.dumps(DESCRIPTION))

    def findings():
        # Two hours later, so that jobs count as long-running.
        now = objects.timestamp(time.time() + 7200)
        flags = ("-f-", f"-f{description}", f"--now={now}", "-ojson")
        done = cli(
            "check", *flags, input=api.kubectl("get", KINDS, "-A", "-ojson").stdout, status=None
        )
        result = json.loads(done.stdout)
        assert done.returncode == (not result["ok"])
        return result["findings"]

    def run(*rules):
        def found():
            return [finding for finding in findings() if finding["rule"] in rules]

        wait_until(lambda: sorted(it["rule"] for it in found()) == sorted(rules), rules, 20)
        for finding in found():
            run_fix(api, finding)
        wait_until(lambda: not found(), f"{rules} to clear", 20)
        return [finding["rule"] for finding in findings() if finding["severity"] == "ERROR"]

    return run


def serving(model, replicas=2, gpus=1, pool="serve", **spec):
    deployment = objects.deployment(model, replicas, gpus, pool)
    deployment["spec"]["template"]["spec"].update(spec)
    return deployment


def test_protections(api, gke, apply_fixes):
    gke.add_nodes(["a", "b"], pending=False)
    api.create(
        serving("slow", terminationGracePeriodSeconds=7200),
        serving("lone", replicas=1),
        objects.pdb("slow", 0),
        objects.pdb("gone", 1),
    )
    gke.wait_for_pods(3)
    errors = apply_fixes(
        "grace-period-long",
        "single-replica",
        "pdb-never-allows",
        "pdb-selects-nothing",
    )
    assert errors == []
    assert apply_fixes("serving-without-pdb") == []


@pytest.mark.parametrize("toleration", [{}, {"key": GKE + "impending-node-termination"}])
def test_tolerations(api, gke, apply_fixes, toleration):
    gke.add_nodes(["a"], pending=False)
    needed = [{"key": GPU, "operator": "Exists"}] if toleration else []
    api.create(serving("bold", 1, tolerations=[*needed, toleration | {"operator": "Exists"}]))
    gke.wait_for_pods(1)
    apply_fixes("tolerates-termination")
    gke.wait_for_pods(1)


def test_overlaps(api, gke, apply_fixes):
    gke.add_nodes(["a"], pending=False)
    api.create(serving("x"), serving("y"), objects.pdb("x", 1), objects.pdb("x", 1, "twin"))
    gke.wait_for_pods(4)
    assert apply_fixes("pdb-overlap") == []
    everything = objects.pdb("all", 1)
    everything["spec"]["selector"] = {}
    api.create(everything)
    assert apply_fixes("pdb-overlap") == []
    assert len(api.items("/apis/policy/v1/poddisruptionbudgets")) == 2


def test_a_pdb_counts_its_pods_again_after_its_duplicate_is_deleted(api, gke, apply_fixes):
    """Kubernetes notifies only one of a pod's PDBs that the pod has changed."""

    def statuses(field):
        budgets = api.items("/apis/policy/v1/poddisruptionbudgets")
        return [budget["status"].get(field) for budget in budgets]

    models = "wxyz"
    for model in models:
        # It usually notifies the older one, and the fix keeps the first by name.
        api.create(objects.pdb(model, 1, model + "-twin"), objects.pdb(model, 1))
    wait_until(lambda: all(statuses("observedGeneration")), "each budget's first status")
    gke.add_nodes(["a"], pending=False)
    api.create(*map(serving, models))
    gke.wait_for_pods(8)
    assert apply_fixes(*["pdb-overlap"] * len(models)) == []
    wait_until(lambda: statuses("disruptionsAllowed") == [1] * len(models), "evictions to pass", 20)


def test_placement(api, gke, apply_fixes):
    open_node = objects.node("a") | {"spec": {}}
    plain = objects.node("b", pool="cpu", gpus=0) | {"spec": {}}
    plain["metadata"]["labels"] = {GKE + "gke-nodepool": "cpu"}
    api.create(open_node, serving("web", 1, gpus=0, pool=None))
    gke.wait_for_pods(1)
    api.create(plain, serving("next", 1, gpus=0, pool=None, nodeName="b"))
    apply_fixes("untainted-accelerators", "cpu-pods-on-accelerators", "cpu-pods-may-land")
    wait_until(
        lambda: [pod["spec"]["nodeName"] for pod in gke.list_running_pods()] == ["b", "b"],
        "the move",
    )


@pytest.mark.parametrize("rule", ["replicas-in-one-unit", "serving-in-one-domain"])
def test_spreading(api, gke, apply_fixes, rule):
    def add(name):
        rack = {GKE + f"gce-topology-{level}": name for level in ("block", "subblock")}
        rack[GKE + "gke-accelerator"] = "nvidia-gb200"
        gke.add_nodes([name], pending=False, labels=rack if "domain" in rule else {})

    add("a")
    api.create(serving("llama"))
    gke.wait_for_pods(2)
    add("b")
    apply_fixes(rule)
    wait_until(
        lambda: sorted(pod["spec"]["nodeName"] for pod in gke.list_running_pods()) == ["a", "b"],
        "a spread",
    )


def test_jobs(api, gke, apply_fixes):
    gke.add_nodes(["a", "b"], pending=False, pool="train")
    job = objects.indexed_job("train", 2)
    job["spec"]["template"]["metadata"] = {"labels": {"model": "train"}}
    api.create(job, objects.pdb("train", 1))
    gke.wait_for_pods(2)
    assert apply_fixes("retries-too-few", "autoscaler-may-evict", "pdb-never-allows") == []


def test_graceful_termination_on_the_live_cluster(api, gke, cli):
    def findings():
        return json.loads(cli("check", "-ojson").stdout)["findings"]

    gke.add_nodes(["a"], pending=False)
    [finding] = findings()
    assert finding["rule"] == "graceful-termination-off"
    try:
        run_fix(api, finding)
        assert findings() == []
    finally:
        api.delete("/api/v1/namespaces/kube-system/configmaps/gke-disruption-handling")


def test_a_live_diagnosis_sees_a_maintenance_under_way(api, gke, cli):
    api.create(objects.node("a", labels={GKE + "active-node-maintenance": "ONGOING"}))
    api.create(objects.node("b"))
    arguments = ("diagnose", "--project=p", "--location=l", "--cluster=c", "--time=5m", "-ojson")
    for node, verdict in (("a", "CAUSED_BY_MAINTENANCE"), ("b", "CANNOT_TELL")):
        done = cli(*arguments, f"--node={node}", status=verdict == "CANNOT_TELL")
        assert json.loads(done.stdout)["verdict"] == verdict
