"""The commands of `simulate -o commands`, given to the real programs."""

import os
import re
import subprocess

import objects
import pytest
from control_plane import wait_until
from fake_google import NEW
from upgrade_scenario import Scenario


@pytest.fixture
def scenario(gke, binary, tmp_path):
    scenario = Scenario(gke, binary, tmp_path)
    gke.behaviour.trigger_scope = "nothing"  # These commands wait for no drain.
    yield scenario
    gke.faults.clear()
    scenario.close()


def get_first_of_each_kind(scenario, program):
    """The first command of each kind, from a simulation that needs every kind of action."""
    scenario.add_training(3)
    scenario.add_pool("rack", 2, "a4x-highgpu-4g", sub_block="rack-0")
    scenario.add_pool("fixed", 1)
    scenario.add_workload(1, objects.deployment("lone", 1, 8, "fixed"), objects.pdb("lone", 0))
    scenario.add_serving(2, max_unavailable=1)
    reservation = scenario.google.compute.reservations["serve"]
    reservation.hosts, reservation.unused_pending = 3, 1
    policy = {"surge_limit": 2, "maintain_unused_hosts": True, "override_budgets": "default/lone"}
    scenario.plan("--upgrade-to", NEW, **policy)
    kinds = {}
    for line in scenario.cli("simulate", scenario.plan_file, "-o", "commands").stdout.splitlines():
        if not line.startswith("#") and f"{program} " in line:
            names = r"(node|pod|pods)[/ ][\w-]+|\"name\":\"[\w-]+|\b(train|rack|fixed|serve)\b|\d+"
            kinds.setdefault(re.sub(names, "", line), line)
    return list(kinds.values())


def run_line(line, programs, directory, environment):
    path = {"PATH": f"{programs}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-c", line],
        cwd=directory,
        env=os.environ | environment | path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{line}\n{done.stderr}"
    return done.stdout


def test_kubectl_accepts_each_kind_of_command(scenario, tmp_path):
    lines = get_first_of_each_kind(scenario, "kubectl")
    # The first removal of the taint may be from another node than its first addition.
    scenario.api.kubectl("taint", "nodes", "--all", "hostwave/waiting=earlier:PreferNoSchedule")
    for line in lines:
        run_line(line, scenario.api.programs, tmp_path, {})
    verbs = {re.search(r"kubectl (\w+)", line)[1] for line in lines}
    assert verbs == {
        "annotate",
        "cordon",
        "create",
        "delete",
        "label",
        "patch",
        "taint",
        "uncordon",
    }
    scenario.assert_stopped_once()
    wait_until(scenario.gke.triggers.total, "the trigger")
    assert scenario.gke.triggers.total() == 1
