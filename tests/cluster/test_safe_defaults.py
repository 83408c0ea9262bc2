"""Default settings on the real control plane: what a run protects, shows and refuses."""

import json
import signal
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import objects
from control_plane import ControlPlane, wait_until
from fake_gke import PATHS, Behaviour, FakeGke
from runs import Run, assert_maintained, list_marks

Cli = Callable[..., CompletedProcess[str]]
MakePlan = Callable[..., Path]
Start = Callable[..., Run]

MIG = "nvidia.com/mig-1g.10gb"
POD_PROTECT = "nodeset.slinky.slurm.net/pod-protect"


def start_job(api: ControlPlane, gke: FakeGke, name: str, worker_count: int = 1) -> None:
    api.create(objects.indexed_job(name, worker_count))
    wait_until(
        lambda: len(gke.list_running_pods("job-name", name)) == worker_count, f"the pods of {name}"
    )


def get_unit(cli: Cli) -> dict[str, Any]:
    """The only unit of the cluster's last run."""
    (unit,) = json.loads(cli("status", "-o", "json", status=None).stdout)["units"]
    return unit


def test_two_replicas_without_a_pdb_keep_one_available(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start
) -> None:
    gke.add_nodes(["a", "b"])
    api.create(objects.deployment("chat", 2, gpus=8))
    gke.wait_for_pods(2)
    gke.enforce_floors({"chat": 1})
    assert start(make_plan()).finish()["ok"]
    assert_maintained(api, gke, ["a", "b"])
    assert gke.min_available == {"chat": 1}


def test_a_stale_plan_shows_its_difference_before_the_prompt(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, cli: Cli
) -> None:
    gke.add_nodes(["planned"], pool="train")
    plan = make_plan()
    fresh_prompt = cli("run", plan, input="no\n", status=2).stderr
    assert fresh_prompt.startswith("YES") and "differs" not in fresh_prompt
    start_job(api, gke, "demo")
    gke.add_nodes(["newcomer"])

    prompt, _ = cli("run", plan, input="no\n", status=2).stderr.split("[y/N]")
    assert prompt.startswith("NO") and "YES" not in prompt
    _, difference = prompt.split("The cluster differs from the plan")
    assert "Job default/demo" in difference and "newcomer" in difference

    refusal = cli("run", plan, "--yes", status=2).stderr
    assert "newcomer" in refusal and "allow_unlisted_jobs" in refusal
    assert "within every budget" not in refusal
    assert list_marks(api) == set() and not gke.suspensions

    cli("run", plan, input="yes\n")
    assert_maintained(api, gke, ["planned"])
    assert gke.suspensions["demo"] == [True, False]


def test_an_unattended_resume_reports_an_unlisted_job_and_continues(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start, tmp_path: Path
) -> None:
    gke.add_nodes(["a", "b"], pool="train")
    plan = make_plan("--batch-size", "1")
    run = start(plan, "--before-drain", f"touch {tmp_path}/called; sleep 600")
    run.wait_until((tmp_path / "called").exists, "the hook")
    run.process.send_signal(signal.SIGTERM)
    run.finish(status=1)
    start_job(api, gke, "late")

    run = start(plan, "--before-drain", f'printf %s "$HOSTWAVE_JOBS" > {tmp_path}/jobs-$1')
    run.finish()
    assert_maintained(api, gke, ["a", "b"])
    assert "1 job that the plan does not list" in run.log.read_text()
    assert "Violation" not in run.log.read_text()
    assert (tmp_path / "jobs-a").read_text() == ""
    assert (tmp_path / "jobs-b").read_text() == "Job default/late"


def test_a_resume_without_its_hook_is_refused(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start, cli: Cli, tmp_path: Path
) -> None:
    gke.add_nodes(["a"])
    plan, journal = make_plan(), tmp_path / "run.db"
    start(plan, "--journal", journal, "--after-return", "false").finish(status=1)
    journal_bytes = journal.read_bytes()

    refusal = cli("run", plan, "--journal", journal, input="yes\n", status=2).stderr
    assert "after-return" in refusal and "allow_missing_hooks" in refusal
    assert "[y/N]" not in refusal
    revised_plan = make_plan("--deadline", "10d")
    cli("run", revised_plan, "--journal", journal, "--yes", status=2)
    assert journal.read_bytes() == journal_bytes
    assert ("a", "unschedulable") in list_marks(api)

    start(revised_plan, "--journal", journal, "--allow-missing-hooks").finish()
    assert_maintained(api, gke, ["a"])


def test_a_reverted_suspension_is_reported_with_its_manager(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start
) -> None:
    gke.behaviour = Behaviour(pod_stop=600)  # The drain is still in progress at the revert.
    gke.add_nodes(["a"], pool="train")
    start_job(api, gke, "synced")
    run = start(make_plan())
    run.wait_until(
        lambda: gke.suspensions["synced"] and not gke.list_running_pods(), "the suspension"
    )
    path = f"{PATHS['jobs']}/synced?fieldManager=argocd-controller"
    api.patch(path, {"spec": {"suspend": False}})
    message = "argocd-controller reverted the suspension of Job default/synced"
    run.wait_until(lambda: message in run.log.read_text(), "the report of the revert")

    gke.behaviour = Behaviour()
    for pod in api.items(PATHS["pods"]):
        api.delete(f"{PATHS['pods']}/{pod['metadata']['name']}")
    gke.add_nodes(["spare"], pending=False, pool="train")
    (unit,) = run.finish()["units"]
    assert unit["revertedSuspensions"] == [message]
    assert gke.faults == [] and gke.suspensions["synced"] == [True, False]


def test_a_job_that_returns_after_a_reverted_suspension_fails_its_unit(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start
) -> None:
    gke.behaviour = Behaviour(pod_stop=600)
    gke.add_nodes(["a"], pool="train")
    job = objects.indexed_job("pinned", 1)
    job["spec"]["template"]["spec"]["nodeName"] = "a"
    api.create(job)
    gke.wait_for_pods(1)
    run = start(make_plan())
    run.wait_until(
        lambda: gke.suspensions["pinned"] and not gke.list_running_pods(), "the suspension"
    )
    path = f"{PATHS['jobs']}/pinned?fieldManager=argocd-controller"
    api.patch(path, {"spec": {"suspend": False}})

    (unit,) = run.finish(status=1)["units"]
    assert "argocd-controller reverted the suspension of Job default/pinned" in unit["message"]
    assert gke.suspensions["pinned"] == [True, False] and not gke.triggers


def test_a_pod_that_tolerates_the_cordon_is_evicted_a_bounded_number_of_times(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start
) -> None:
    gke.add_nodes(["a"])
    plan = make_plan()  # With the pod present, the plan would leave the node blocked.
    operator = objects.deployment("operator", 1, gpus=0)
    operator["spec"]["template"]["spec"]["tolerations"] = [{"operator": "Exists"}]
    api.create(operator)
    gke.wait_for_pods(1)

    (unit,) = start(plan).finish(status=1)["units"]
    assert unit["outcome"] == "FAILED"
    assert "Deployment default/operator" in unit["message"]
    assert "{operator: Exists}" in unit["message"]
    assert 1 <= len(gke.stopped_pods) <= 3
    assert gke.faults == [] and not gke.triggers


def test_a_node_is_held_until_its_mig_devices_are_back(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start, cli: Cli
) -> None:
    def report_devices(count: int) -> None:
        api.patch(PATHS["nodes"] + "/a/status", {"status": {"allocatable": {MIG: str(count)}}})

    gke.add_nodes(["a"])
    report_devices(56)
    plan = make_plan(run={"return_timeout": "5s"})
    run = start(plan)
    run.wait_until(lambda: gke.triggers, "the trigger")
    report_devices(7)
    (unit,) = run.finish(status=1)["units"]
    assert f"7 of its 56 devices of {MIG}" in unit["message"]
    assert gke.maintained == {"a": 1} and ("a", "unschedulable") in list_marks(api)

    report_devices(56)
    start(plan).finish()
    assert_maintained(api, gke, ["a"])


def test_a_slurm_worker_is_evicted_only_after_its_pdb_releases_it(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start, cli: Cli
) -> None:
    gke.add_nodes(["a"])
    pdb = objects.pdb("slurmd", 0)
    pdb["spec"]["selector"] = {"matchLabels": {POD_PROTECT: "true"}}
    api.create(objects.deployment("slurmd", 1, gpus=8), pdb)
    gke.wait_for_pods(1)
    pod_path = f"{PATHS['pods']}/{gke.list_running_pods()[0]['metadata']['name']}"
    api.patch(pod_path, {"metadata": {"labels": {POD_PROTECT: "true"}}})
    pdb_path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/slurmd"
    wait_until(lambda: api.get(pdb_path)["status"]["currentHealthy"] == 1, "the PDB's status")

    run = start(make_plan())
    run.wait_until(lambda: ("a", "unschedulable") in list_marks(api), "the cordon")
    run.wait_until(lambda: get_unit(cli)["phase"] == "DRAINING", "the drain")
    assert not gke.stopped_pods and not gke.triggers

    api.patch(pod_path, {"metadata": {"labels": {POD_PROTECT: None}}})
    run.finish()
    assert_maintained(api, gke, ["a"])
    assert len(gke.stopped_pods) == 1


def test_the_shipped_job_replaces_a_pod_that_is_deleted(
    api: ControlPlane, gke: FakeGke, make_plan: MakePlan, start: Start, root: Path, tmp_path: Path
) -> None:
    manifest = api.kubectl(
        "create",
        "--dry-run=client",
        "-f",
        root / "deploy/job.yaml",
        "-o",
        "jsonpath={.spec}{'\\n'}",
    )
    spec = json.loads(manifest.stdout.splitlines()[-1])
    (container,) = spec["template"]["spec"]["containers"]
    (flag,) = [arg for arg in container["args"] if arg.startswith("--stop-exit-code=")]
    exit_code = int(flag.split("=")[1])
    gke.add_nodes(["a"])
    run = start(make_plan(), flag, "--before-drain", f"touch {tmp_path}/called; sleep 600")
    run.wait_until((tmp_path / "called").exists, "the hook")
    run.process.send_signal(signal.SIGTERM)
    run.finish(status=exit_code)

    # No node matches the pod, so this test reports its status in place of a kubelet.
    api.create(objects.resource("batch/v1", "Job", "hostwave", spec | {"backoffLimit": 0}))
    (pod,) = wait_until(lambda: api.items(PATHS["pods"]), "the Job's pod")
    state = {"terminated": {"exitCode": exit_code}}
    status = {"phase": "Failed", "containerStatuses": [{"name": "hostwave", "state": state}]}
    api.patch(f"{PATHS['pods']}/{pod['metadata']['name']}/status", {"status": status})
    wait_until(lambda: len(api.items(PATHS["pods"])) == 2, "the replacement pod")
    assert "failed" not in api.get(PATHS["jobs"] + "/hostwave")["status"]
