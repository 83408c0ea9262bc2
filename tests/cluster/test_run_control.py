"""The checks before a run, and the commands that control one."""

import json
import os
import signal
import socket
import subprocess
import urllib.request

import objects
import pytest
from control_plane import wait_until
from runs import assert_maintained, list_marks, serve

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/hostwave"
ONE_AT_A_TIME = {"large": (2, 8, 1)}


@pytest.fixture
def held_run(api, gke, make_plan, start, tmp_path):
    """A run of two nodes, whose first is cordoned and waits in a hook for the file `go`."""
    serve(api, gke, ONE_AT_A_TIME)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hook = f'cd {tmp_path}; echo "$@" >> called; while test ! -e go; do sleep 0.02; done'
    run = start(make_plan(), "--before-drain", hook, "--metrics", address)
    run.wait_until((tmp_path / "called").exists, "the hook")
    run.metrics = f"http://{address}/metrics"
    yield run
    (tmp_path / "go").touch()


def status(cli):
    return json.loads(cli("status", "-o", "json", status=None).stdout)


def test_only_a_yes_starts_a_run(api, gke, make_plan, cli):
    gke.add_nodes(["a"])
    plan = make_plan()
    assert "--yes" in cli("run", plan, status=2).stderr
    assert "nothing was changed" in cli("run", plan, input="no\n", status=2).stderr
    assert list_marks(api) == set() and not gke.triggers
    cli("run", plan, input="yes\n")
    assert_maintained(api, gke, ["a"])


def test_a_plan_for_another_cluster_is_refused(api, gke, make_plan, cli, tmp_path):
    gke.add_nodes(["a"])
    plan = make_plan()
    plan.write_text(plan.read_text().replace(json.loads(plan.read_text())["cluster"]["uid"], "x"))
    assert "another cluster" in cli("run", plan, "--yes", status=2).stderr

    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps(objects.node("elsewhere")))
    plan = make_plan("-f", dump, "--assume-pending")
    assert "not in this cluster (elsewhere)" in cli("run", plan, "--yes", status=2).stderr
    assert list_marks(api) == set()

    dump.write_text(api.kubectl("get", "nodes,pods,pdb", "-A", "-o", "json").stdout)
    cli("run", make_plan("-f", dump), "--yes")
    assert_maintained(api, gke, ["a"])


def test_autopilot_is_refused(gke, make_plan, cli):
    gke.add_nodes(["gk3-prod-pool-1-abcd"])
    assert "Autopilot" in cli("run", make_plan(), "--yes", status=2).stderr


def test_missing_permissions_are_named_before_anything_changes(
    api, gke, make_plan, cli, root, tmp_path
):
    api.kubectl("apply", "-f", root / "deploy/rbac.yaml")
    api.kubectl("create", "clusterrolebinding", "ann", "--clusterrole=hostwave-read", "--user=ann")
    config = api.write_kubeconfig(tmp_path / "config", {"token": api.token, "as": "ann"})
    gke.add_nodes(["a"])
    plan = make_plan("--kubeconfig", config)
    refusal = cli("run", plan, "--yes", "--kubeconfig", config, status=2).stderr
    assert "patch nodes" in refusal and "create pods/eviction" in refusal


def test_the_node_that_it_runs_on_is_never_drained(api, gke, make_plan, cli):
    gke.add_nodes(["a", "b"])
    cli("run", make_plan("--batch-size", "1"), "--yes", env={"HOSTWAVE_NODE": "a"}, status=1)
    assert_maintained(api, gke, ["b"])


def test_status_metrics_and_pause_work_while_it_runs(api, gke, held_run, cli, tmp_path):
    assert status(cli)["unitsInFlight"] == 1
    in_flight = b'hostwave_units{state="in_flight"} 1'
    held_run.wait_until(
        lambda: in_flight in urllib.request.urlopen(held_run.metrics).read(), "metrics"
    )
    assert "in use" in cli("abort", status=2).stderr

    cli("pause")
    held_run.wait_until(lambda: "paused until" in held_run.log.read_text(), "the pause")
    (tmp_path / "go").touch()
    held_run.wait_until(lambda: status(cli)["unitsDone"] == 1, "the first unit")
    gke.wait_for_pods(4)
    assert status(cli)["unitsWaiting"] == 1
    cli("pause", "--off")
    held_run.finish()
    assert_maintained(api, gke, (tmp_path / "called").read_text().split())


def test_ctrl_c_says_what_is_held_and_abort_releases_it(api, gke, held_run, cli, tmp_path):
    held_run.process.send_signal(signal.SIGINT)
    (node,) = held_run.finish(status=1)["held"]["cordonedNodes"]
    assert (node, "unschedulable") in list_marks(api)
    assert "holderIdentity" not in api.get(LEASE)["spec"]
    other = cli("run", tmp_path / "plan.json", "--yes", "--journal", tmp_path / "b.db", status=2)
    assert "still held" in other.stderr
    cli("abort")
    assert list_marks(api) == set() and not gke.triggers


def test_a_run_whose_journal_is_lost_is_released_once_its_lease_lapses(api, held_run, cli):
    name = status(cli)["run"]
    held_run.kill()
    assert "is active" in cli("abort", "--run", name, status=2).stderr
    api.patch(LEASE, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    cli("abort", "--run", name)
    assert list_marks(api) == set()


def test_a_run_that_has_lost_its_lease_evicts_nothing(api, gke, held_run, tmp_path):
    api.patch(LEASE, {"spec": {"holderIdentity": "another"}})
    pods = {pod["metadata"]["uid"] for pod in gke.list_running_pods()}
    (tmp_path / "go").touch()
    assert wait_until(held_run.process.poll, "its end") == 2
    assert "is no longer held" in held_run.log.read_text()
    assert {pod["metadata"]["uid"] for pod in gke.list_running_pods()} == pods
    assert api.get(LEASE)["spec"]["holderIdentity"] == "another"


def test_a_failed_hook_holds_its_unit_until_the_next_try(api, gke, make_plan, start):
    gke.add_nodes(["a"])
    plan = make_plan()
    report = start(plan, "--after-return", "echo XID 79 >&2; false").finish(status=1)
    assert "XID 79" in report["units"][0]["message"] and ("a", "unschedulable") in list_marks(api)
    start(plan, "--after-return", "true").finish()
    assert_maintained(api, gke, ["a"])


def test_a_revised_plan_continues_with_the_held_unit(api, gke, held_run, make_plan, start):
    held_run.process.send_signal(signal.SIGTERM)
    name = held_run.finish(status=1)["run"]
    assert start(make_plan("--deadline", "10d"), "--before-drain", "true").finish()["run"] == name
    assert_maintained(api, gke, ["gpu-00", "gpu-01"])


def test_a_terminal_gets_a_line_of_progress(gke, make_plan, binary):
    gke.add_nodes(["a"])
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        subprocess.run([binary, "run", make_plan(), "--yes"], stderr=stderr, check=True)
        assert b" in flight, 0 waiting, 0 failed; about " in shown.read(1 << 16)
