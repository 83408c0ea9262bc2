"""Stepped surges and per-node upgrades from the command line, on the control plane and the fake."""

import contextlib
import json
import shutil
import signal
import sqlite3

import objects
import pytest
from control_plane import wait_until
from fake_google import NEW, OLD, WRITES, get_settings
from google_driver import Driver
from runs import list_marks, wait_for_pdb_status
from upgrade_scenario import Scenario

NODE_COUNT = 4
FLOOR = {"labels": ["model"], "selector": "model=code", "keep": 1}


class ServingPool(Scenario):
    """A replica on each node. `chat` has a PDB, and `code` a floor, which GKE does not know."""

    def add_replicas(self, pending=False):
        nodes = self.add_pool("serve", NODE_COUNT, pending=pending)
        # The cordon makes the placement deterministic: chat, chat, code, code.
        self.api.kubectl("cordon", *nodes[2:])
        self.add_workload(2, objects.deployment("chat", 2, 8), objects.pdb("chat", 1))
        self.gke.wait_for_pods(self.pods)
        self.api.kubectl("uncordon", *nodes[2:])
        self.add_workload(2, objects.deployment("code", 2, 8))
        self.gke.wait_for_pods(self.pods)
        wait_for_pdb_status(self.api)
        self.gke.enforce_floors({"chat": 1, "code": 1})
        self.original_settings = get_settings(self.google.pools["serve"])
        return nodes

    def plan_upgrade(self, *flags, **policy):
        """Returns the method."""
        plan = self.plan("--upgrade-to", NEW, *flags, floors=[FLOOR], **policy)
        return plan["upgrades"][0]["method"]

    def list_upgrade_requests(self):
        return [r.body for r in self.google.list_served_requests("^PUT") if "nodeVersion" in r.body]

    def assert_restored(self):
        assert get_settings(self.google.pools["serve"]) == self.original_settings
        assert list_marks(self.api) == set()

    def assert_upgraded(self):
        self.assert_upgraded_and_released(NODE_COUNT)
        self.assert_restored()
        assert self.gke.min_available == {"chat": 1, "code": 1}


@pytest.fixture
def scenario(gke, binary, tmp_path):
    scenario = ServingPool(gke, binary, tmp_path)
    scenario.google.upgrades.round_timeout = 60
    yield scenario
    scenario.close()


with_and_without_kills = pytest.mark.parametrize(
    "run", [Scenario.run, Scenario.run_with_kills], ids=["uninterrupted", "killed"]
)


@with_and_without_kills
def test_a_stepped_surge_has_one_round_in_each_operation(scenario, run):
    scenario.add_replicas()
    assert scenario.plan_upgrade() == "SURGE"
    run(scenario)
    scenario.assert_upgraded()
    assert scenario.list_upgrade_requests() == [{"nodeVersion": NEW}] * NODE_COUNT
    if run is Scenario.run:
        assert len(scenario.google.list_served_requests(":cancel$")) == NODE_COUNT - 1


@with_and_without_kills
def test_a_per_node_upgrade_shares_each_nodes_outage_with_its_maintenance(scenario, run):
    nodes = scenario.add_replicas(pending=True)
    original_pods = {pod["metadata"]["uid"] for pod in scenario.gke.list_running_pods()}
    assert scenario.plan_upgrade(per_node_upgrade=True) == "PER_NODE"
    run(scenario)
    scenario.assert_upgraded()
    assert scenario.gke.maintained == dict.fromkeys(nodes, 1)
    assert sorted(n for body in scenario.list_upgrade_requests() for n in body["nodes"]) == nodes
    assert scenario.gke.stopped_pods == original_pods


@with_and_without_kills
@pytest.mark.parametrize("node_list", ["refused", "ignored"])
def test_a_stepped_surge_follows_a_node_list_that_is_not_honored(scenario, node_list, run):
    scenario.add_replicas()
    scenario.google.upgrades.node_list = node_list
    scenario.plan_upgrade("--batch-size", "1", per_node_upgrade=True)
    run(scenario)
    scenario.assert_upgraded()
    assert sum("nodes" in body for body in scenario.list_upgrade_requests()) == (
        node_list == "ignored"
    )


def test_an_abort_cancels_the_operation(scenario):
    scenario.add_replicas()
    scenario.plan_upgrade()
    scenario.google.inject(":cancel$", scenario.kill)
    scenario.run(status=-signal.SIGKILL)
    scenario.cli("abort", "--journal", scenario.directory / "journal.db")
    assert len(scenario.google.list_served_requests(":cancel$")) == 1
    assert sorted(vm.version for vm in scenario.google.list_vms("serve")) == [OLD, OLD, OLD, NEW]
    scenario.assert_restored()


def test_a_version_1_journal_resumes_in_the_middle_of_a_surge(scenario, root):
    """The journal is of this scenario, and was written by commit 9f03df3 in the first round."""
    nodes = scenario.add_replicas()
    plan = (root / "tests/data/format-v1/surge.plan.json").read_text()
    stored_uid = json.loads(plan)["cluster"]["uid"]
    uid = scenario.api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
    scenario.plan_file.write_text(plan.replace(stored_uid, uid))
    journal = scenario.directory / "journal.db"
    shutil.copy(root / "tests/data/format-v1/surge.journal", journal)
    with contextlib.closing(sqlite3.connect(journal)) as database, database:
        (stored,) = database.execute("SELECT value FROM entries WHERE CAST(kind AS TEXT) = 'plan'")
        value = stored[0].replace(stored_uid.encode(), uid.encode())
        database.execute("UPDATE entries SET value = ? WHERE CAST(kind AS TEXT) = 'plan'", [value])

    # What that run had done.
    taint = "hostwave/waiting=run-19350b1de136c3cf:PreferNoSchedule"
    scenario.api.kubectl("taint", "nodes", *nodes, taint)
    driver = Driver(scenario.binary.with_name("google_driver"), scenario.directory, scenario.google)
    with contextlib.closing(driver):
        driver.resync()
        driver.complete(set_surge={"pool": "serve", "settings": {"max_unavailable": 1}})
        driver.apply(upgrade_pool={"pool": "serve", "version": NEW})
    wait_until(lambda: scenario.gke.stopped_pods, "the first eviction")

    scenario.run()
    assert scenario.google.list_served_requests(WRITES)[2].path.endswith("/operation-2:cancel")
    scenario.assert_upgraded()
