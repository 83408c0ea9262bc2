"""Upgrades and grouped maintenance from the command line, on the control plane and the fake."""

import json
import signal

import pytest
from fake_google import BUSY, NEW, TOO_MANY, WRITES, get_settings
from fake_http import ApiError, DropConnection, fail
from upgrade_scenario import Scenario

# The operations on the trial pool, and then those on the pool.
RECREATION = ["CREATE_NODE_POOL", "DELETE_NODE_POOL", "DELETE_NODE_POOL", "CREATE_NODE_POOL"]


@pytest.fixture
def scenario(gke, binary, tmp_path):
    scenario = Scenario(gke, binary, tmp_path)
    yield scenario
    scenario.close()


def methods(plan):
    return {upgrade["pool"]: upgrade["method"] for upgrade in plan["upgrades"]}


def operations(scenario):
    return [operation["operationType"] for operation in scenario.google.operations.values()]


def test_a_training_pool_is_stopped_once_for_maintenance_and_upgrade(scenario):
    nodes = scenario.add_training(4)
    before = get_settings(scenario.google.pools["train"])
    assert methods(scenario.plan("--upgrade-to", "auto")) == {"train": "SURGE"}
    scenario.run()
    scenario.assert_stopped_once()
    assert scenario.gke.maintained == dict.fromkeys(nodes, 1)
    scenario.assert_upgraded_and_released(4)
    assert get_settings(scenario.google.pools["train"]) == before


def test_a_serving_pool_rolls_and_then_surges_within_its_budget(scenario):
    nodes = scenario.add_serving(6, max_unavailable=2)
    scenario.google.upgrades.round_timeout = 60
    before = get_settings(scenario.google.pools["serve"])
    assert methods(scenario.plan("--upgrade-to", NEW)) == {"serve": "SURGE"}
    scenario.run()
    assert scenario.gke.maintained == dict.fromkeys(nodes, 1)
    scenario.assert_upgraded_and_released(6)
    surge = scenario.google.list_served_requests("^PUT")[0].body["upgradeSettings"]
    assert (surge["maxSurge"], surge["maxUnavailable"]) == (0, 2)
    assert 4 <= scenario.gke.min_available["chat"] < 6
    assert get_settings(scenario.google.pools["serve"]) == before


def test_a_pool_of_21_nodes_is_recreated_only_when_that_is_allowed(scenario):
    scenario.add_training(21)
    before = get_settings(scenario.google.pools["train"])
    assert methods(scenario.plan("--upgrade-to", NEW)) == {"train": "RECREATE"}
    refusal = scenario.run(status=None)
    assert refusal.returncode != 0 and "allow_recreate" in refusal.stderr
    assert not scenario.google.list_served_requests(WRITES) and not scenario.gke.suspensions

    scenario.run("--allow-recreate")
    assert operations(scenario) == RECREATION
    scenario.assert_stopped_once()
    scenario.assert_upgraded_and_released(21)
    assert get_settings(scenario.google.pools["train"]) == before


def test_an_nvlink_domain_is_triggered_by_one_call_even_if_its_reply_is_lost(scenario):
    nodes = scenario.add_pool("rack", 18, "a4x-highgpu-4g", sub_block="rack-0")
    assert [len(wave["nodes"]) for wave in scenario.plan()["waves"]] == [18]
    scenario.google.inject(WRITES, fail(DropConnection()), after=True)
    scenario.run()
    assert scenario.google.compute.triggered == ["rack-0"]
    assert scenario.gke.maintained == dict.fromkeys(nodes, 1) and not scenario.gke.triggers


def test_a_sub_block_that_holds_other_vms_is_blocked(scenario):
    scenario.add_pool("rack", 3, "a4x-highgpu-4g", sub_block="rack-0")
    scenario.google.compute.reservations["rack"].foreign_vms = 15
    assert "rack-0" in scenario.cli("plan", status=1).stdout


def test_unused_hosts_are_maintained_before_an_upgrade_on_request(scenario):
    scenario.add_training(2, pending=False)
    reservation = scenario.google.compute.reservations["train"]
    reservation.hosts, reservation.unused_pending = 4, 2
    assert "unused" in str(scenario.plan("--upgrade-to", NEW))
    scenario.plan("--upgrade-to", NEW, maintain_unused_hosts=True)
    scenario.run()
    assert scenario.google.list_served_requests(WRITES)[0].path.endswith(
        "/reservations/train/performMaintenance"
    )
    scenario.assert_upgraded_and_released(2)


def test_without_credentials_maintenance_goes_on_and_an_upgrade_does_not_begin(scenario):
    nodes = scenario.add_training(2)
    scenario.plan("--upgrade-to", NEW)
    scenario.environment["GCE_METADATA_HOST"] = ""
    scenario.google.requests.clear()
    refusal = scenario.run(status=None)
    assert refusal.returncode != 0 and "no Google credentials" in refusal.stderr
    assert not scenario.gke.suspensions

    for journal in scenario.directory.glob("journal.db*"):
        journal.unlink()
    scenario.plan()
    scenario.run()
    assert scenario.gke.maintained == dict.fromkeys(nodes, 1) and not scenario.google.requests


# A small pool for each method, and the operations that one clean run makes.
METHODS = {
    "SURGE": ({}, ["UPGRADE_NODES"] * 3),
    "RECREATE": ({"surge_limit": 2}, RECREATION),
}


class Upgrade:
    def __init__(self, scenario, method):
        self.scenario = scenario
        policy, self.operations = METHODS[method]
        scenario.add_training(3, pending=False)
        self.before = get_settings(scenario.google.pools["train"])
        assert methods(scenario.plan("--upgrade-to", NEW, **policy)) == {"train": method}

    def run(self, status=0):
        return self.scenario.run("--allow-recreate", status=status)

    def assert_done(self, more_operations=()):
        assert operations(self.scenario) == [*self.operations, *more_operations]
        assert list(self.scenario.google.pools) == ["train"]
        assert get_settings(self.scenario.google.pools["train"]) == self.before
        self.scenario.assert_stopped_once()
        self.scenario.assert_upgraded_and_released(3)


@pytest.mark.parametrize("method", METHODS)
def test_a_run_that_is_killed_at_every_step_resumes(scenario, method):
    upgrade = Upgrade(scenario, method)
    # Each write: before it arrives, before its reply does, and as the next run looks for it.
    for step in range(1, len(upgrade.operations) + 1):
        for pattern, after in ((WRITES, False), (WRITES, True)):
            scenario.google.operations_enabled.clear()
            scenario.google.inject(pattern, scenario.kill, after=after)
            upgrade.run(status=-signal.SIGKILL)
        scenario.google.inject(f"/operations(/operation-{step})?$", scenario.kill)
        upgrade.run(status=-signal.SIGKILL)
        scenario.google.operations_enabled.set()
        scenario.google.wait_for_operations()
    upgrade.run()
    upgrade.assert_done()


@pytest.mark.parametrize("method", METHODS)
def test_a_run_that_is_killed_while_it_follows_each_operation_resumes(scenario, method):
    upgrade = Upgrade(scenario, method)
    for step in range(1, len(upgrade.operations) + 1):
        scenario.google.inject(f"/operations/operation-{step}$", lambda: scenario.process.kill())
        upgrade.run(status=-signal.SIGKILL)
    upgrade.run()
    upgrade.assert_done()


@pytest.mark.parametrize("method", METHODS)
def test_a_run_survives_lost_replies_a_busy_cluster_and_expired_tokens(scenario, method):
    upgrade = Upgrade(scenario, method)
    faults = [
        scenario.google.inject(WRITES, fail(BUSY)),
        scenario.google.inject(WRITES, fail(TOO_MANY)),
        scenario.google.inject("/operations", fail(TOO_MANY), times=2),
        scenario.google.inject(WRITES, scenario.google.tokens.clear, times=3),
        scenario.google.inject(WRITES, fail(DropConnection()), after=True, times=9),
    ]
    upgrade.run()
    assert all(fault.injected.is_set() for fault in faults)
    upgrade.assert_done()


@pytest.mark.parametrize("failure", ["request", "operation"])
def test_a_pool_whose_trial_fails_gets_a_surge_and_is_not_deleted(scenario, failure):
    upgrade = Upgrade(scenario, "RECREATE")
    if failure == "request":
        refusal = ApiError(400, "INVALID_ARGUMENT", "The image type is not supported.")
        scenario.google.inject("^POST.*/nodePools$", fail(refusal), times=9)
        upgrade.operations = []
    else:
        scenario.google.creation_failure = "The subnetwork is exhausted."
        upgrade.operations = RECREATION[:2]
    scenario.run_with_kills("--allow-recreate")
    upgrade.assert_done(["UPGRADE_NODES"] * 3)


def test_an_abort_deletes_the_trial_pool_of_a_killed_run(scenario):
    upgrade = Upgrade(scenario, "RECREATE")
    scenario.google.inject("^POST.*/nodePools$", scenario.kill, after=True)
    upgrade.run(status=-signal.SIGKILL)
    assert len(scenario.google.pools) == 2
    scenario.cli("abort", "--journal", scenario.directory / "journal.db")
    assert list(scenario.google.pools) == ["train"] and operations(scenario) == RECREATION[:2]
    scenario.assert_stopped_once()


def test_a_stock_out_keeps_the_definition_and_the_same_command_resumes(scenario):
    upgrade = Upgrade(scenario, "RECREATE")
    scenario.google.available_vm_count, scenario.google.keeps_partial_pools = 0, False
    failure = upgrade.run(status=1)
    assert "GCE_STOCKOUT" in failure.stdout + failure.stderr and not scenario.google.pools
    status = scenario.cli(
        "status", "--journal", scenario.directory / "journal.db", "-o", "json", status=None
    )
    saved = json.loads(status.stdout)["units"][0]["upgrades"][0]["definition"]
    assert get_settings(json.loads(saved)) == upgrade.before

    scenario.google.available_vm_count, scenario.google.keeps_partial_pools = 1, True
    upgrade.run(status=1)
    scenario.google.available_vm_count = 2
    upgrade.run()
    upgrade.assert_done(["CREATE_NODE_POOL", "SET_NODE_POOL_SIZE"])


def test_a_failed_upgrade_restores_the_settings_and_the_same_command_resumes(scenario):
    upgrade = Upgrade(scenario, "SURGE")
    scenario.google.upgrades.nodes_before_failure = 0
    upgrade.run(status=1)
    assert get_settings(scenario.google.pools["train"]) == upgrade.before
    upgrade.run()
    upgrade.assert_done(upgrade.operations)


def test_an_abort_while_a_lost_delete_is_under_way_still_creates_the_pool(scenario):
    upgrade = Upgrade(scenario, "RECREATE")
    scenario.google.inject("^DELETE.*/train$", scenario.google.operations_enabled.clear)
    scenario.google.inject("^DELETE.*/train$", lambda: scenario.process.kill(), after=True)
    upgrade.run(status=-signal.SIGKILL)
    # No node is deleted until the abort has observed them all, and polled twice.
    scenario.google.inject("/operations$", scenario.google.operations_enabled.set, skip=1)
    scenario.cli("abort", "--journal", scenario.directory / "journal.db")
    upgrade.assert_done()


def test_a_refusal_that_follows_a_lost_delete_does_not_lose_the_pool(scenario):
    upgrade = Upgrade(scenario, "RECREATE")

    def lose_reply_and_access():
        scenario.google.inject("/operations$", fail(ApiError(403, "PERMISSION_DENIED", "Denied.")))
        raise DropConnection

    scenario.google.inject("^DELETE.*/train$", scenario.google.operations_enabled.clear)
    scenario.google.inject("^DELETE.*/train$", lose_reply_and_access, after=True)
    upgrade.run(status=1)
    scenario.google.operations_enabled.set()
    scenario.google.wait_for_operations()
    upgrade.run()
    upgrade.assert_done()


def test_a_token_that_google_quotes_in_its_refusal_is_not_shown(scenario):
    scenario.add_pool("idle", 1)
    assert "NodePool" in scenario.cli("snapshot").stdout
    scenario.google.token_seconds = -1
    snapshot = scenario.cli("snapshot")
    assert "Invalid credentials: [token]" in snapshot.stderr and "NodePool" not in snapshot.stdout
