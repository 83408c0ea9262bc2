"""Helpers for end-to-end runs: a fleet, a process, and the final assertions."""

import json
import subprocess

import objects
from control_plane import wait_until
from fake_gke import PATHS, TRIGGER

# Model: replicas, GPUs of each, and how many its PDB lets be down. They fill 12 nodes of 8 GPUs.
# The budgets allow for a node that stays cordoned, and so for 8 GPUs of pods that stay Pending.
MODELS = {"large": (5, 8, 3), "medium": (10, 4, 5), "small": (8, 2, 6)}


def wait_for_pdb_status(api):
    wait_until(
        lambda: all(
            pdb["status"]["disruptionsAllowed"] == pdb["spec"]["maxUnavailable"]
            for pdb in api.items("/apis/policy/v1/poddisruptionbudgets")
        ),
        "the PDBs' status",
    )


def serve(api, gke, models=MODELS):
    """Fills nodes with the models, and has FakeGke audit each against its budget."""
    nodes = [f"gpu-{i:02}" for i in range(sum(n * gpus for n, gpus, _ in models.values()) // 8)]
    gke.add_nodes(nodes)
    api.create(objects.daemon_set())
    pods = len(nodes)
    for model, (
        replicas,
        gpus,
        max_unavailable,
    ) in models.items():  # The largest first, or it won't fit.
        api.create(objects.deployment(model, replicas, gpus), objects.pdb(model, max_unavailable))
        pods += replicas
        gke.wait_for_pods(pods)
    wait_for_pdb_status(api)
    gke.enforce_floors(
        {
            model: replicas - max_unavailable
            for model, (replicas, _, max_unavailable) in models.items()
        }
    )
    return nodes


def list_marks(api):
    """Every cordon and trigger, and all else that a run may leave on nodes and jobs."""
    found = set()
    for item in api.items(PATHS["nodes"]) + api.items(PATHS["jobs"]):
        metadata, spec = item["metadata"], item["spec"]
        keys = [*metadata.get("labels", {}), *metadata.get("annotations", {})]
        keys += [taint["key"] for taint in spec.get("taints", [])]
        keys = [k for k in keys if k.startswith(("hostwave", "cluster-autoscaler", TRIGGER))]
        keys += [flag for flag in ("unschedulable", "suspend") if spec.get(flag)]
        found |= {(metadata["name"], key) for key in keys}
    return found


def assert_maintained(api, gke, nodes, expected_marks=frozenset()):
    assert gke.faults == []
    assert gke.maintained == gke.triggers == dict.fromkeys(nodes, 1)
    assert list_marks(api) == expected_marks


class Run:
    """`hostwave run` in the background."""

    def __init__(self, binary, plan, *flags):
        self.log = plan.with_suffix(".log")
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(
                [binary, "run", plan, "--yes", "-o", "json", *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def wait_until(self, condition, description):
        def check_condition():
            assert self.process.poll() is None, self.log.read_text()
            return condition()

        wait_until(check_condition, description)

    def finish(self, status=0):
        """Waits for its report."""
        try:
            output, _ = self.process.communicate(timeout=180)
        finally:
            print(self.log.read_text())
        assert self.process.returncode == status, output
        return json.loads(output)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
