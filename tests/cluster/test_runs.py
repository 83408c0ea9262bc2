"""End-to-end runs on the real control plane."""

import json
import random
import time

import objects
import pytest
from control_plane import wait_until
from fake_gke import PATHS, Behaviour
from runs import assert_maintained, list_marks, serve, wait_for_pdb_status

ADMINS_CORDON = {("gpu-03", "unschedulable")}
FOUR_NODES = {"large": (4, 8, 2)}


@pytest.fixture
def twelve_nodes(api, gke, make_plan):
    """twelve_nodes(behaviour) gives full nodes, of which one is cordoned, and their plan."""

    def build(behaviour):
        gke.behaviour = behaviour
        nodes = serve(api, gke)
        api.patch(PATHS["nodes"] + "/gpu-03", {"spec": {"unschedulable": True}})
        return nodes, make_plan()

    return build


def test_every_host_is_maintained_within_budgets(api, gke, twelve_nodes, start):
    nodes, plan = twelve_nodes(Behaviour(label_removal="at_once"))
    report = start(plan).finish()
    assert_maintained(api, gke, nodes, expected_marks=ADMINS_CORDON)
    assert gke.max_concurrent_maintenance > 1
    assert report["ok"] and report["unitsDone"] == 12

    assert start(plan).finish()["run"] == report["run"]
    assert_maintained(api, gke, nodes, expected_marks=ADMINS_CORDON)


def test_the_shipped_rbac_is_enough_for_serving_and_training(
    api, gke, twelve_nodes, make_plan, start, service_account
):
    nodes, _ = twelve_nodes(Behaviour(label_removal="at_end", graceful=True))
    trainers = [f"train-{i}" for i in range(4)]
    gke.add_nodes(trainers, pool="train")
    api.create(objects.indexed_job("early", workers=2))
    wait_until(lambda: len(gke.list_running_pods("job-name", "early")) == 2, "the first job")
    plan = make_plan()
    api.create(objects.indexed_job("late", workers=2))
    wait_until(lambda: len(gke.list_running_pods("job-name", "late")) == 2, "the second job")

    run = start(plan, "--kubeconfig", service_account, "--allow-unlisted-jobs")
    run.finish()
    assert_maintained(api, gke, nodes + trainers, expected_marks=ADMINS_CORDON)
    assert "HTTP 403" not in run.log.read_text()
    for name in ("early", "late"):
        wait_until(
            lambda name=name: len(gke.list_running_pods("job-name", name)) == 2, "the job's return"
        )
        assert gke.suspensions[name] == [True, False]
        assert "failed" not in api.get(f"{PATHS['jobs']}/{name}")["status"]
    reasons = {event["reason"] for event in api.items("/api/v1/events")}
    assert {"HostwaveCordoned", "HostwaveTriggered", "HostwaveSuspended"} <= reasons


def test_the_same_command_resumes_after_each_kill(api, gke, twelve_nodes, start, cli, tmp_path):
    nodes, plan = twelve_nodes(Behaviour())
    run = start(plan)
    run.wait_until(lambda: gke.triggers, "a trigger")
    assert "in use" in cli("run", plan, "--yes", status=2).stderr
    run.kill()
    other = cli("run", plan, "--yes", "--journal", tmp_path / "other.db", status=2)
    assert "another run" in other.stderr

    rng = random.Random(1)
    for triggers in range(2, len(nodes), 2):
        run = start(plan)
        run.wait_until(lambda at_least=triggers: len(gke.triggers) >= at_least, "another trigger")
        time.sleep(rng.uniform(0, 0.3))
        run.kill()
    start(plan).finish()
    assert_maintained(api, gke, nodes, expected_marks=ADMINS_CORDON)


def test_a_run_survives_an_api_server_restart_and_token_expiry(
    api, gke, twelve_nodes, start, tmp_path
):
    def issue(token):
        (tmp_path / "credential").write_text(json.dumps({"status": {"token": token}}))

    nodes, plan = twelve_nodes(Behaviour())
    plug_in = {"command": "sh", "args": ["-c", f"cd {tmp_path}; cat credential | tee -a issued"]}
    config = api.write_kubeconfig(tmp_path / "config", {"exec": plug_in})
    issue(api.expiring_token)
    run = start(plan, "--kubeconfig", config)
    run.wait_until(lambda: len(gke.triggers) >= 4, "some triggers")

    api.restart_api_server()
    issue(api.expiring_token)
    run.finish()
    assert_maintained(api, gke, nodes, expected_marks=ADMINS_CORDON)
    assert api.expiring_token in (tmp_path / "issued").read_text()
    assert api.expiring_token not in run.log.read_text()


def test_a_replica_that_stays_pending_does_not_block_the_run(api, gke, make_plan, start):
    nodes = serve(api, gke, {"large": (6, 8, 3), "other": (5, 8, 3), "small": (2, 4, 2)})
    # The small pods share a node. Make sure that their successors split over two.
    apps = "/apis/apps/v1/namespaces/default"
    api.patch(f"{apps}/deployments/small", {"spec": {"paused": True}})
    (small,) = api.items(f"{apps}/replicasets?labelSelector=model=small")
    term = {"labelSelector": small["spec"]["selector"], "topologyKey": "kubernetes.io/hostname"}
    anti_affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    path = f"{apps}/replicasets/{small['metadata']['name']}"
    api.patch(path, {"spec": {"template": {"spec": {"affinity": anti_affinity}}}})

    start(make_plan()).finish()
    assert_maintained(api, gke, nodes)
    gke.wait_for_pods(len(nodes) + 12)
    assert len(api.items(PATHS["pods"] + "?fieldSelector=spec.nodeName=")) == 1


@pytest.mark.parametrize(
    "behaviour",
    [
        Behaviour(event_source="label", replaces_node=True),
        Behaviour(
            event_source="annotation", annotation_removal_delay=600, active_label_removal_delay=0.5
        ),
    ],
    ids=["replaced", "lingering"],
)
def test_a_run_succeeds_under_each_gke_behaviour(api, gke, make_plan, start, behaviour):
    gke.behaviour = behaviour
    nodes = serve(api, gke, FOUR_NODES)
    start(make_plan()).finish()
    assert_maintained(api, gke, nodes)


@pytest.mark.parametrize("keeps_label", [True, False])
def test_a_label_that_does_nothing_fails_its_unit_and_is_removed(
    api, gke, make_plan, start, cli, keeps_label
):
    gke.behaviour = Behaviour(trigger_scope="nothing", keeps_ignored_label=keeps_label)
    gke.add_nodes(["a"])
    report = start(make_plan(run={"return_timeout": "1s"})).finish(status=1)
    assert report["unitsFailed"] == 1 and report["held"]["cordonedNodes"] == ["a"]
    assert gke.triggers == {"a": 1}
    assert not any("perform-maintenance" in key for _, key in list_marks(api))


def test_a_slice_is_fully_drained_before_one_label_triggers_all_of_it(api, gke, make_plan, start):
    gke.behaviour = Behaviour(trigger_scope="pool")
    for pool in ("x", "y"):
        gke.add_nodes([pool + "0", pool + "1"], pool=pool, labels={"nvidia.com/gpu.clique": pool})
    api.create(objects.deployment("large", 4, gpus=8, pool=None), objects.pdb("large", 2))
    gke.wait_for_pods(4)
    gke.enforce_floors({"large": 2})
    start(make_plan()).finish()
    assert gke.faults == [] and list_marks(api) == set()
    assert sorted(gke.maintained.elements()) == ["x0", "x1", "y0", "y1"]


def test_colocated_pods_on_full_nodes_swap_nodes(api, gke, make_plan, start):
    def scale(model, replicas):
        api.kubectl("scale", "deployment", model, f"--replicas={replicas}")
        wait_until(
            lambda: len(gke.list_running_pods("model", model)) == replicas, f"{replicas} of {model}"
        )

    def cordon(node, closed):
        api.patch(f"{PATHS['nodes']}/{node}", {"spec": {"unschedulable": closed}})

    api.create(objects.daemon_set())
    api.create(objects.deployment("a", 0, 4), objects.pdb("a", 1))
    api.create(objects.deployment("b", 0, 4), objects.pdb("b", 1))
    for replicas, node in enumerate(["due", "other"], start=1):
        gke.add_nodes([node], pending=node == "due")
        scale("a", replicas)
        scale("b", replicas)
    gke.wait_for_pods(6)
    wait_for_pdb_status(api)
    plan = make_plan()

    scale("a", 0)
    scale("b", 0)
    cordon("other", True)
    scale("a", 2)
    cordon("other", False)
    scale("b", 2)
    gke.enforce_floors({"a": 1, "b": 1})
    start(plan).finish()
    assert_maintained(api, gke, ["due"])
