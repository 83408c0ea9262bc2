"""GoogleCloud against the fake of Google's APIs, with no Kubernetes."""

import base64
import json
import subprocess
from datetime import datetime

import pytest
import yaml
from control_plane import wait_until
from fake_compute import BLOCK, DEFAULT_ACCOUNT, Reservation
from fake_google import (
    BUSY,
    CLUSTER,
    NEW,
    OLD,
    PROJECT,
    STOCK_OUT,
    TOKEN,
    TOO_MANY,
    WRITES,
    ZONE,
    FakeGoogle,
    get_settings,
    make_reservation_affinity,
)
from fake_http import ApiError, DropConnection, fail
from google_driver import Driver

CONFIG = {
    "machineType": "a4x-highgpu-4g",
    "effectiveCgroupMode": "EFFECTIVE_CGROUP_MODE_V2",
    **make_reservation_affinity("racks"),
    "resourceLabels": {"goog-gke-accelerator-type": "nvidia-gb200", "team": "research"},
    "taints": [
        {"key": "nvidia.com/gpu", "value": "present", "effect": "NO_SCHEDULE"},
        {"key": "team", "value": "research", "effect": "NO_SCHEDULE"},
    ],
    "hostMaintenancePolicy": {"maintenanceInterval": "PERIODIC"},
    "fieldFromTheFuture": {"big": "9007199254740993", "ratio": 0.1, "text": ["é\n"]},
}
NETWORK = {"podRange": "own", "podIpv4CidrBlock": "10.4.0.0/14", "podIpv4RangeUtilization": 0.2}
RESERVATION = {"project": PROJECT, "zone": ZONE, "name": "racks"}
READ = {"read_pool": {"name": "gpu"}}
UPGRADE = {"upgrade_pool": {"pool": "gpu", "version": NEW}}
SURGE = {"set_surge": {"pool": "gpu", "settings": {"max_unavailable": 2}}}


@pytest.fixture
def google():
    fake = FakeGoogle()
    for vm in fake.add_pool("gpu", 3, config=CONFIG, networkConfig=NETWORK):
        vm.pending, vm.sub_block = True, "rack-0"
    fake.compute.reservations["racks"] = Reservation(36, ("rack-0", "rack-1"), unused_pending=2)
    yield fake
    fake.close()


@pytest.fixture
def start(binary, google, tmp_path):
    """Starts a driver. A second one shares no state with the first, as after a crash."""
    drivers = []

    def start(**options):
        drivers.append(Driver(binary.with_name("google_driver"), tmp_path, google, **options))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.close()
        assert "secret" not in driver.captured_output


@pytest.fixture
def driver(start):
    driver = start()
    assert driver.resync()["warning"] == ""
    return driver


def recreation(driver, pool="gpu", size=3):
    saved = {"pool": pool, "definition": driver.apply(read_pool={"name": pool})["definition"]}
    return {"delete_pool": saved}, {"create_pool": saved | {"version": NEW, "nodes_per_zone": size}}


def trigger(google):
    nodes = list(google.vms)
    sub_block_fields = {"reservation": RESERVATION, "block": BLOCK, "sub_block": "rack-0"}
    return {"start_maintenance": sub_block_fields | {"nodes": nodes}}


def make_node_upgrade(*nodes):
    return {"upgrade_nodes": {"pool": "gpu", "version": NEW, "nodes": nodes}}


def make_trial(driver, name="trial"):
    definition = driver.apply(**READ)["definition"]
    trial = {"name": name, "pool": "gpu", "definition": definition, "version": NEW}
    return {"create_trial_pool": trial}, {"delete_trial_pool": trial}


def versions(google):
    return [vm.version for vm in google.list_vms("gpu")]


# Snapshots.


def test_a_snapshot_has_every_page_of_every_list(google, start):
    google.compute.page_size = 1
    assert start().resync()["objects"] == [
        ["Cluster", CLUSTER, PROJECT, [NEW, OLD]],
        ["NodePool", "gpu", OLD, NEW],
        *(["Instance", name, True] for name in google.vms),
        ["Reservation", "racks", True, 2],
    ]


def test_more_nodes_and_like_pools_cost_no_more_calls(google, start):
    start().resync()
    few = len(google.requests)
    for number in range(10):
        google.add_pool(f"more-{number}", 40)
    assert len(start().resync()["objects"]) == 416
    assert len(google.requests) == 2 * few


def test_a_refresh_gives_only_what_changed(google, driver):
    gone = google.vms.popitem()[0]
    driver.apply(**READ)  # Any action brings the next refresh forward.
    changed = [["Removal", "Instance", gone], ["Reservation", "racks", True, 2]]
    assert driver.send_line("poll")["objects"] == changed


def test_what_cannot_be_read_is_named_once_and_the_rest_is_kept(google, start):
    denied = ApiError(403, "PERMISSION_DENIED", "Required 'compute.reservations.get' permission")
    google.inject("/reservations/", fail(denied), times=2)
    driver = start()
    first = driver.resync()
    assert "compute.reservations.get" in first["warning"]
    assert {kind for kind, *_ in first["objects"]} == {"Cluster", "NodePool", "Instance"}
    assert driver.resync()["warning"] == ""


def test_a_partial_list_never_replaces_a_complete_one(google, driver):
    google.compute.page_size = 1
    google.inject("/instances$", fail(ApiError(400, "", "Bad token")), skip=1)
    assert sum(kind == "Instance" for kind, *_ in driver.resync()["objects"]) == 3


def test_the_nodes_name_the_cluster_where_the_context_does_not(start):
    assert start(context="prod").resync()["objects"][0][:3] == ["Cluster", CLUSTER, PROJECT]


def test_a_context_that_names_another_cluster_is_not_trusted(google, start):
    driver = start(context="gke_acme_us-central1_other")
    assert "the nodes belong to" in driver.resync()["warning"]
    assert driver.apply(**UPGRADE)["outcome"] == "UNSUPPORTED"
    assert not [request for request in google.requests if "/clusters/" in request.path]


def test_nothing_is_sent_for_a_cluster_that_is_not_gke(google, start):
    driver = start(context="kind")
    assert driver.resync(provider="kind") == {"objects": [], "operations": [], "warning": ""}
    result = driver.apply(**READ)
    assert result["outcome"] == "UNSUPPORTED" and "identifies a GKE cluster" in result["message"]
    assert not google.requests


# Credentials.


def test_nothing_is_sent_without_credentials(google, start):
    driver = start(environment=google.environment(GCE_METADATA_HOST=""))
    assert "no Google credentials" in driver.resync()["warning"]
    result = driver.apply(**READ)
    assert result["outcome"] == "UNSUPPORTED" and "no Google credentials" in result["message"]
    assert not google.requests


def with_file(google, path, **fields):
    path.write_text(json.dumps(fields))
    return google.environment(
        GOOGLE_APPLICATION_CREDENTIALS=str(path),
        CLOUDSDK_AUTH_TOKEN_HOST=f"http://{google.address}/token",
    )


def test_a_users_refresh_token_is_exchanged_and_their_project_billed(google, start, tmp_path):
    user = {"client_id": "me", "client_secret": "secret+&", "refresh_token": "1//secret"}
    google.check_grant = lambda grant: grant == user | {"grant_type": "refresh_token"}
    file = user | {"type": "authorized_user", "quota_project_id": "billed"}
    assert start(environment=with_file(google, tmp_path / "adc", **file)).resync()["warning"] == ""
    assert google.requests[-1].headers["x-goog-user-project"] == "billed"

    google.check_grant = lambda grant: False
    driver = start(environment=with_file(google, tmp_path / "adc", **file))
    assert "invalid_grant" in driver.resync()["warning"]


def test_a_service_accounts_assertion_bears_its_signature(google, start, tmp_path):
    key, signature = tmp_path / "key.pem", tmp_path / "signature"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    file = {"type": "service_account", "client_email": "bot@acme", "private_key": key.read_text()}
    assert start(environment=with_file(google, tmp_path / "sa", **file)).resync()["warning"] == ""

    text, _, signed = google.requests[0].body["assertion"].rpartition(".")
    signature.write_bytes(base64.urlsafe_b64decode(signed + "=="))
    verify = ["openssl", "dgst", "-sha256", "-prverify", key, "-signature", signature]
    subprocess.run(verify, input=text.encode(), check=True, capture_output=True)
    header, claims = (json.loads(base64.urlsafe_b64decode(p + "==")) for p in text.split("."))
    assert (header["alg"], claims["iss"]) == ("RS256", "bot@acme")
    assert claims["aud"] == f"http://{google.address}/token"


def test_a_token_is_kept_until_it_is_rejected(google, start):
    driver = start(environment=google.environment(GCE_METADATA_HOST=google.address))
    driver.resync()
    assert len(google.list_served_requests("/token")) == 1
    google.tokens.clear()
    driver.complete(**UPGRADE)
    assert len(google.list_served_requests("/token")) == 2


def test_a_token_is_replaced_before_its_stated_expiry(google, start):
    google.token_seconds = 9  # Just inside the client's margin.
    start(environment=google.environment(GCE_METADATA_HOST=google.address)).resync()
    tokens = [r.headers["authorization"] for r in google.requests if "authorization" in r.headers]
    assert len(set(tokens)) == len(tokens) > 1


def test_a_rejected_token_file_is_read_again(google, start, tmp_path):
    path = tmp_path / "token"
    path.write_text(f"\ufeff{TOKEN}\r\n")
    driver = start(environment=google.environment(CLOUDSDK_AUTH_ACCESS_TOKEN_FILE=str(path)))
    driver.resync()
    google.tokens = {"rotated": float("inf")}
    assert driver.apply(**READ)["outcome"] == "RETRY"
    path.write_text("rotated")
    assert driver.apply(**READ)["outcome"] == "DONE"


# Surge upgrades.


@pytest.mark.parametrize(
    "original",
    [
        {"maxSurge": 1, "strategy": "SURGE"},
        {"strategy": "BLUE_GREEN", "blueGreenSettings": {"nodePoolSoakDuration": "60s"}},
    ],
)
def test_all_surge_settings_are_set_and_restored(google, driver, original):
    google.pools["gpu"]["upgradeSettings"] = original
    restore = {"pool": "gpu", "settings": driver.apply(**READ)["surge"]}
    driver.complete(**SURGE)
    assert google.pools["gpu"]["upgradeSettings"] == {"maxUnavailable": 2, "strategy": "SURGE"}
    driver.complete(set_surge=restore)
    assert google.pools["gpu"]["upgradeSettings"] == original


def test_an_upgrade_that_ends_in_an_error_has_failed_and_can_be_resumed(google, driver):
    google.upgrades.nodes_before_failure = 1
    operation = driver.finish(driver.apply(**UPGRADE))
    assert (operation["state"], operation["error"]) == ("FAILED", "A node did not come up.")
    driver.resync()
    driver.complete(**UPGRADE)
    assert versions(google) == [NEW] * 3


def test_pools_are_upgraded_side_by_side(google, driver):
    google.add_pool("gpu-2", 1)
    google.operations_enabled.clear()
    results = [driver.apply(upgrade_pool={"pool": name, "version": NEW}) for name in google.pools]
    assert [result["operation"] for result in results] == ["operation-1", "operation-2"]


def test_a_read_names_the_upgrade_that_is_running(google, driver):
    google.operations_enabled.clear()
    name = driver.apply(**UPGRADE)["operation"]
    busy = driver.apply(**READ)
    assert (busy["outcome"], busy["operation"]) == ("RETRY", name)
    start_time = datetime.fromisoformat(google.operations[name]["startTime"])
    assert datetime.fromisoformat(busy["operationStart"]) == start_time


def test_an_update_never_adopts_a_running_operation(google, driver):
    unchanged = {"set_surge": {"pool": "gpu", "settings": driver.apply(**READ)["surge"]}}
    google.operations_enabled.clear()
    driver.apply(**SURGE)
    for action in (UPGRADE, make_node_upgrade(*google.vms), unchanged):
        result = driver.apply(**action)
        assert (result["outcome"], result["operation"]) == ("RETRY", "")


def test_an_operation_can_be_polled_until_it_expires(google, driver, start):
    name = driver.apply(**UPGRADE)["operation"]
    google.wait_for_operations()
    again = start()
    again.resync()
    again.complete(follow_operation={"name": name})
    assert again.apply(follow_operation={"name": "forgotten"})["outcome"] == "REFUSED"


def test_a_refusal_carries_googles_reason(driver):
    result = driver.apply(upgrade_pool={"pool": "gpu", "version": "1.2"})
    assert result["outcome"] == "REFUSED" and '"1.2" is unsupported' in result["message"]


# Cancellation.


def test_a_cancelled_upgrade_finishes_its_round_and_the_same_request_resumes(google, driver):
    google.upgrades.round_timeout = 60
    driver.complete(**SURGE)
    result = driver.apply(**UPGRADE)
    wait_until(lambda: google.upgrades.rounds, "the first round")
    assert driver.apply(cancel_operation={"name": result["operation"]})["outcome"] == "DONE"
    assert driver.finish(result)["state"] == "FAILED"
    assert versions(google) == [OLD, NEW, NEW]
    driver.resync()
    driver.complete(**UPGRADE)
    assert versions(google) == [NEW] * 3


def test_a_lost_repeated_or_late_cancellation_is_done(google, driver):
    google.operations_enabled.clear()
    cancel = {"cancel_operation": {"name": driver.apply(**UPGRADE)["operation"]}}
    google.inject(WRITES, fail(DropConnection()), after=True)
    assert driver.apply(**cancel)["outcome"] == "DONE"
    assert driver.apply(**cancel)["outcome"] == "DONE"
    google.operations_enabled.set()
    google.wait_for_operations()
    assert driver.apply(**cancel)["outcome"] == "DONE"
    assert driver.apply(cancel_operation={"name": "expired"})["outcome"] == "DONE"
    assert versions(google) == [OLD] * 3


def test_a_cancellation_without_effect_is_not_done(google, driver):
    google.operations_enabled.clear()
    cancel = {"cancel_operation": {"name": driver.apply(**UPGRADE)["operation"]}}
    denied = ApiError(403, "PERMISSION_DENIED", "Denied.")
    for error, expected in (
        (DropConnection(), "UNKNOWN"),
        (TOO_MANY, "RETRY"),
        (denied, "REFUSED"),
    ):
        google.inject(WRITES, fail(error))
        assert driver.apply(**cancel)["outcome"] == expected


def test_a_refresh_waits_until_the_upgrade_is_cancelled(google, driver):
    google.operations_enabled.clear()
    driver.apply(**READ)  # Makes a refresh due.
    cancel = {"cancel_operation": {"name": driver.apply(**UPGRADE)["operation"]}}
    google.requests.clear()
    for _ in range(5):
        driver.send_line("poll")
    assert not google.list_served_requests("/instances$")
    driver.apply(**cancel)
    wait_until(
        lambda: driver.send_line("poll") and google.list_served_requests("/instances$"), "a refresh"
    )


# Per-node upgrades.


@pytest.mark.parametrize("settings", [{"maxSurge": 1}, {"maxUnavailable": 1}], ids=str)
def test_only_named_nodes_that_are_still_old_are_upgraded(google, driver, settings):
    google.pools["gpu"]["upgradeSettings"] = settings
    first, second, third = google.vms
    driver.complete(**make_node_upgrade(first))
    driver.resync()
    assert driver.apply(**make_node_upgrade(first))["outcome"] == "DONE"
    driver.complete(**make_node_upgrade(first, second))
    expected = [{"nodeVersion": NEW, "nodes": [node]} for node in (first, second)]
    assert [request.body for request in google.list_served_requests(WRITES)] == expected
    assert google.vms[third].version == OLD
    assert (first in google.vms) == ("maxUnavailable" in settings)


def test_an_empty_node_list_is_never_sent(google, driver):
    assert driver.apply(**make_node_upgrade())["outcome"] == "REFUSED"
    assert not google.list_served_requests(WRITES)


def test_a_node_list_that_gke_rejects_is_refused(google, driver):
    google.upgrades.node_list = "refused"
    result = driver.apply(**make_node_upgrade(*google.vms))
    assert result["outcome"] == "REFUSED" and "not supported" in result["message"]


# Trial pools.


def test_a_trial_pool_is_an_empty_copy_without_autoscaling(google, driver):
    expected = get_settings(google.pools["gpu"]) | {"name": "trial"}
    expected["config"]["resourceLabels"]["hostwave-trial-of"] = "gpu"
    google.pools["gpu"]["autoscaling"] = {"enabled": True, "minNodeCount": 1, "maxNodeCount": 3}
    create, delete = make_trial(driver)
    driver.complete(**create)
    assert get_settings(google.pools["trial"]) == expected
    assert google.pools["trial"]["version"] == NEW and not google.list_vms("trial")
    driver.complete(**delete)
    assert list(google.pools) == ["gpu"]


def test_a_trial_pool_in_error_is_refused_and_deleted(google, driver):
    google.creation_failure = "The subnetwork is exhausted."
    create, delete = make_trial(driver)
    google.operations_enabled.clear()
    result = driver.apply(**create)
    assert driver.apply(**delete)["outcome"] == "RETRY"
    google.operations_enabled.set()
    assert driver.finish(result)["error"] == google.creation_failure
    result = driver.apply(**create)
    assert result["outcome"] == "REFUSED" and "ERROR" in result["message"]
    driver.complete(**delete)
    assert list(google.pools) == ["gpu"]


def test_a_trial_pool_that_has_nodes_is_not_deleted(google, driver):
    create, delete = make_trial(driver)
    driver.complete(**create)
    google.add_vms([google.make_vm("trial", ZONE)])
    driver.resync()
    result = driver.apply(**delete)
    assert result["outcome"] == "REFUSED" and "has nodes" in result["message"]
    assert not google.list_served_requests("^DELETE")


@pytest.mark.parametrize("name", ["gpu", "empty"])
def test_another_pool_with_the_trials_name_is_neither_accepted_nor_deleted(google, driver, name):
    google.add_pool("empty", 0, NEW)
    create, delete = make_trial(driver, name)
    assert driver.apply(**create)["outcome"] == "REFUSED"
    assert driver.apply(**delete)["outcome"] == "DONE"
    assert not google.list_served_requests(WRITES)


# Every write, under every fault.


def prepare(kind, google, driver):
    delete, create = recreation(driver)
    create_trial, delete_trial = make_trial(driver)
    if kind == "create":
        driver.complete(**delete)
    if kind == "delete-trial":
        driver.complete(**create_trial)
    return {
        "surge": SURGE,
        "upgrade": UPGRADE,
        "nodes": make_node_upgrade(*google.vms),
        "create-trial": create_trial,
        "delete-trial": delete_trial,
        "delete": delete,
        "create": create,
        "sub-block": trigger(google),
        "unused": {"maintain_unused_hosts": RESERVATION},
    }[kind]


def effects(google):
    return len(google.operations) + len(google.compute.triggered)


KINDS = [
    "surge",
    "upgrade",
    "nodes",
    "create-trial",
    "delete-trial",
    "delete",
    "create",
    "sub-block",
    "unused",
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "lost", [DropConnection(), ApiError(503, "UNAVAILABLE", "")], ids=["cut", "503"]
)
def test_an_action_whose_reply_was_lost_happens_once(google, driver, start, kind, lost):
    action = prepare(kind, google, driver)
    before = effects(google)
    google.operations_enabled.clear()
    google.inject(WRITES, fail(lost), after=True)
    assert driver.apply(**action)["outcome"] == "UNKNOWN"

    again = start()
    again.resync()
    assert again.apply(**action)["outcome"] in ("ACCEPTED", "RETRY")
    google.operations_enabled.set()
    google.wait_for_operations()
    again.resync()
    assert again.apply(**action)["outcome"] in ("ACCEPTED", "DONE")
    assert effects(google) == before + 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_lost_or_deferred_action_succeeds_on_retry(google, driver, kind):
    action = prepare(kind, google, driver)
    before = effects(google)
    rate_limit = ApiError(403, "PERMISSION_DENIED", "Quota exceeded.", "rateLimitExceeded")
    for error in (DropConnection(), BUSY, TOO_MANY, rate_limit):
        google.inject(WRITES, fail(error))
        expected = "UNKNOWN" if isinstance(error, DropConnection) else "RETRY"
        assert driver.apply(**action)["outcome"] == expected
    driver.complete(**action)
    assert effects(google) == before + 1


# Re-creation.


def recreate(google, driver, pool="gpu"):
    before = get_settings(google.pools[pool])
    delete, create = recreation(driver, pool)
    driver.complete(**delete)
    driver.complete(**create)
    return before, google.pools[pool]


def test_a_recreated_pool_differs_only_in_version_and_size(google, driver):
    before, after = recreate(google, driver)
    assert get_settings(after) == before
    assert after["config"]["fieldFromTheFuture"] == CONFIG["fieldFromTheFuture"]
    assert (after["version"], after["initialNodeCount"]) == (NEW, 3)


def test_the_pools_of_real_clusters_survive_recreation(google, driver, real_files):
    clusters = json.loads((real_files / "clusters-list-gcpdiag-gke5.json").read_text())["clusters"]
    clusters.append(yaml.safe_load((real_files / "cluster-describe-is-healthy.yaml").read_text()))
    pools = [pool for cluster in clusters for pool in cluster.get("nodePools", [])]
    assert len(pools) > 8
    for pool in pools:
        google.pools[pool["name"]] = pool
        before, after = recreate(google, driver, pool["name"])
        assert get_settings(after) == before and after["version"] == NEW


def test_what_gke_added_is_left_out_only_if_it_is_refused(google, driver):
    def check(pool):
        config = pool["config"]
        if len(config["taints"]) > 1 or len(config["resourceLabels"]) > 1:
            raise ApiError(400, "INVALID_ARGUMENT", "Found more than one taint with that key")
        if not pool["networkConfig"].get("createPodRange"):
            raise ApiError(400, "INVALID_ARGUMENT", "The secondary range does not exist")

    google.check_new_pool = check
    before, after = recreate(google, driver)
    before["config"] |= {"taints": CONFIG["taints"][1:], "resourceLabels": {"team": "research"}}
    assert get_settings(after) == before


@pytest.mark.parametrize("profile", ["auto", ""])
def test_network_lists_are_left_out_under_an_accelerator_network_profile(google, driver, profile):
    network = {"acceleratorNetworkProfile": profile}
    lists = {
        "additionalNodeNetworkConfigs": [{"network": "rdma", "subnetwork": "rdma-0"}],
        "additionalPodNetworkConfigs": [{"subnetwork": "rdma-0"}],
    }
    google.pools["gpu"]["networkConfig"] = network | lists
    _, after = recreate(google, driver)
    assert after["networkConfig"] == (network if profile else network | lists)


def test_a_late_delete_does_not_delete_the_recreated_pool(google, driver):
    delete, _ = recreation(driver)
    recreate(google, driver)
    assert driver.apply(**delete)["outcome"] == "DONE"
    assert len(google.list_served_requests("^DELETE")) == 1 and versions(google) == [NEW] * 3


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"autoscaling": {"enabled": True}}, "its autoscaling changed"),
        ({"instanceGroupUrls": ["another"]}, "not the pool that was saved"),
    ],
)
def test_a_pool_that_is_not_as_saved_is_not_deleted(google, driver, edit, reason):
    delete, _ = recreation(driver)
    google.pools["gpu"] |= edit
    result = driver.apply(**delete)
    assert result["outcome"] == "REFUSED" and reason in result["message"]
    assert not google.list_served_requests(WRITES)


@pytest.mark.parametrize(
    ("named", "account"), [("default", DEFAULT_ACCOUNT), ("nodes@acme.test", "nodes@acme.test")]
)
def test_a_pool_that_we_may_not_create_is_not_deleted(google, driver, named, account):
    google.pools["gpu"]["config"]["serviceAccount"] = named
    google.may_act_as = lambda requested_account: requested_account != account
    result = driver.apply(**recreation(driver)[0])
    assert result["outcome"] == "REFUSED" and f"actAs on {account}" in result["message"]
    assert not google.list_served_requests(WRITES)


def test_a_pool_is_recreated_where_iams_api_is_turned_off(google, driver):
    fault = google.inject("/iam/", fail(ApiError(403, "PERMISSION_DENIED", "", "SERVICE_DISABLED")))
    assert recreate(google, driver)[1]["version"] == NEW and fault.injected.is_set()


def test_a_pool_that_is_being_deleted_is_not_read_as_existing(google, driver):
    google.operations_enabled.clear()
    driver.apply(**recreation(driver)[0])
    assert driver.apply(**READ)["outcome"] == "RETRY"
    google.operations_enabled.set()
    google.wait_for_operations()
    assert driver.apply(**READ)["outcome"] == "REFUSED"


@pytest.mark.parametrize("definition", ["", "{}", '{"name": "other"}', "[" * 9999], ids=len)
def test_no_pool_is_deleted_without_its_definition(google, driver, definition):
    result = driver.apply(delete_pool={"pool": "gpu", "definition": definition})
    assert result["outcome"] == "REFUSED" and not google.list_served_requests(WRITES)


def test_creating_leaves_a_pool_of_another_version_alone(google, driver):
    _, create = recreation(driver)
    assert driver.apply(**create)["outcome"] == "REFUSED" and not google.list_served_requests(
        WRITES
    )


def test_creating_does_not_follow_a_creation_at_another_version(google, driver):
    delete, create = recreation(driver)
    driver.complete(**delete)
    google.operations_enabled.clear()
    driver.apply(create_pool=create["create_pool"] | {"version": OLD})
    assert driver.apply(**create)["outcome"] == "RETRY"


@pytest.mark.parametrize("partial", [True, False])
def test_a_stock_out_is_resumed_without_another_delete(google, driver, partial):
    before = get_settings(google.pools["gpu"])
    delete, create = recreation(driver)
    driver.complete(**delete)
    google.available_vm_count, google.keeps_partial_pools = 1, partial
    assert driver.finish(driver.apply(**create))["error"] == STOCK_OUT
    google.available_vm_count = 3
    driver.resync()
    driver.complete(id="b", **create)
    driver.resync()
    assert driver.apply(id="b", **create)["outcome"] == "DONE"
    assert versions(google) == [NEW] * 3 and get_settings(google.pools["gpu"]) == before
    assert len(google.list_served_requests("^DELETE")) == 1


# Grouped maintenance.


def test_a_sub_block_with_someone_elses_vm_is_refused(google, driver):
    google.compute.reservations["racks"].foreign_vms = 1
    result = driver.apply(**trigger(google))
    assert result["outcome"] == "REFUSED" and "4 VMs, of which only 3" in result["message"]
    assert not google.compute.triggered


def test_a_trigger_that_failed_is_tried_again_under_a_new_id(google, driver):
    google.compute.failure = "try later"
    assert driver.finish(driver.apply(**trigger(google)))["error"] == "INTERNAL: try later"
    driver.complete(id="b", **trigger(google))
    assert google.compute.triggered == ["rack-0"]


def test_a_name_stays_one_segment_of_the_path(google, driver):
    assert driver.apply(read_pool={"name": "../gpu?x"})["outcome"] == "REFUSED"
    assert google.requests[-1].path.endswith("/nodePools/..%2Fgpu%3Fx")
