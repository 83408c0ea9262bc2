"""One control plane serves every test here, and is emptied after each."""

import json
import subprocess

import pytest
from control_plane import ControlPlane
from custom_resources import define_resource, delete_definitions
from fake_gke import FakeGke
from runs import Run

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/hostwave"


@pytest.fixture(scope="session")
def control_plane(conda_tool, tmp_path_factory):
    programs = conda_tool("kubernetes", "kube-apiserver").parent
    plane = ControlPlane(programs, tmp_path_factory.mktemp("control-plane"))
    try:
        plane.start()
        yield plane
    finally:
        plane.kill()


@pytest.fixture
def api(control_plane, monkeypatch):
    """The empty control plane, with an administrator's KUBECONFIG set."""
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    yield control_plane
    control_plane.clear()
    control_plane.delete(LEASE)


@pytest.fixture
def apply(api, binary):
    """apply(cordon={"name": "a"}) gives the outcome."""

    def run(run="ours", id="1", **action):
        command = [binary.parent / "apply_action", json.dumps({"run": run, "id": id, **action})]
        return json.loads(subprocess.check_output(command))["outcome"]

    return run


@pytest.fixture
def service_account(api, root, tmp_path):
    """Applies the shipped manifests, and gives the kubeconfig of their service account."""
    assert api.kubectl("apply", "-f", root / "deploy/rbac.yaml").stderr == ""
    # It warns of a pod that the namespace's security level would reject.
    assert api.kubectl("apply", "--dry-run=server", "-f", root / "deploy/job.yaml").stderr == ""
    path = "/api/v1/namespaces/hostwave/serviceaccounts/hostwave/token"
    token = api.request("POST", path, {"spec": {}})["status"]["token"]
    return api.write_kubeconfig(tmp_path / "service-account", {"token": token})


@pytest.fixture
def install(api):
    """install(group, version, kind) defines a custom resource, with no controller.

    It returns the path of its objects. Every definition is deleted after the test.
    """
    yield lambda group, version, kind: define_resource(api, group, version, kind)
    delete_definitions(api)


@pytest.fixture
def gke(api):
    """The kubelets and GKE. Set `gke.behaviour` before adding nodes."""
    fake_gke = FakeGke(api)
    yield fake_gke
    fake_gke.stop()


@pytest.fixture
def make_plan(cli, tmp_path):
    """make_plan(*flags, **policy) plans the live cluster, and gives the plan's path."""

    def make(*flags, **policy):
        (tmp_path / "policy.json").write_text(json.dumps(policy))
        cli("plan", *flags, "--policy", tmp_path / "policy.json", "--out", tmp_path / "plan.json")
        return tmp_path / "plan.json"

    return make


@pytest.fixture
def start(api, binary):
    """start(plan, *flags) gives a Run, which does not outlive the test."""
    runs = []

    def begin(plan, *flags):
        runs.append(Run(binary, plan, *flags))
        return runs[-1]

    yield begin
    for run in runs:
        run.kill()
