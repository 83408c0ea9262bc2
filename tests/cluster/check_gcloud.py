"""The real gcloud against the fake. `./dev gcloud` runs this, with loopback as the only network."""

import json
import socket

import pytest
from fake_compute import BLOCK, Reservation
from fake_google import CLUSTER, LOCATION, NEW, PROJECT, TOKEN, WRITES, ZONE, FakeGoogle
from google_driver import Driver
from test_printed_commands import get_first_of_each_kind, run_line, scenario  # noqa: F401

IN_CLUSTER = f"--cluster={CLUSTER} --location={LOCATION}"


@pytest.fixture
def gcloud(conda_tool, tmp_path_factory):
    """gcloud(google, line) runs a command line against that fake."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through ./dev gcloud"
    programs = conda_tool("gcloud", "gcloud").parent
    directory = tmp_path_factory.mktemp("gcloud")
    (directory / "token").write_text(TOKEN)
    (directory / "train-flags.yaml").write_text("--machine-type: a3-highgpu-8g\n")

    def run(google, line):
        environment = google.environment(
            CLOUDSDK_AUTH_ACCESS_TOKEN_FILE=str(directory / "token"),
            CLOUDSDK_CONFIG=str(directory / "config"),
            CLOUDSDK_PYTHON=str(programs / "python"),
            CLOUDSDK_CORE_PROJECT=PROJECT,
            CLOUDSDK_CORE_CHECK_GCE_METADATA="false",
            CLOUDSDK_CORE_DISABLE_PROMPTS="1",
            CLOUDSDK_CORE_DISABLE_USAGE_REPORTING="true",
            CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK="true",
            **{f"GCE_METADATA_{name}": google.address for name in ("HOST", "IP", "ROOT")},
        )
        return run_line(line, programs, directory, environment)

    return run


@pytest.fixture
def fake_pair():
    fakes = FakeGoogle(), FakeGoogle()
    for fake in fakes:
        for vm in fake.add_pool("gpu", 2):
            vm.pending, vm.sub_block = True, "rack-0"
        fake.compute.reservations["racks"] = Reservation(18, ("rack-0",), unused_pending=1)
    yield fakes
    for fake in fakes:
        fake.close()


def test_gcloud_reads_the_fake(gcloud, fake_pair):
    def read(command):
        return json.loads(gcloud(fake_pair[0], f"gcloud {command} --format=json"))

    assert read(f"container node-pools list {IN_CLUSTER}")[0]["name"] == "gpu"
    target = read(f"container node-pools get-upgrade-info gpu {IN_CLUSTER}")["minorTargetVersion"]
    assert target in read(f"container get-server-config --location={LOCATION}")["validNodeVersions"]
    listed = read(f"compute reservations sub-blocks list racks --block-name={BLOCK} --zone={ZONE}")
    assert listed[0]["physicalTopology"]["subBlock"] == "id-rack-0"
    reservation = read(f"compute reservations describe racks --zone={ZONE}")
    assert reservation["resourceStatus"]["reservationMaintenance"]["schedulingType"] == "GROUPED"


def test_our_writes_are_gclouds_but_for_the_documented_differences(
    gcloud, fake_pair, binary, tmp_path
):
    gcloud_fake, hostwave_fake = fake_pair
    for command in (
        f"compute reservations sub-blocks perform-maintenance racks --block-name={BLOCK} "
        f"--sub-block-name=rack-0 --zone={ZONE}",
        f"compute reservations perform-maintenance racks --scope=unused --zone={ZONE}",
        f"container node-pools update gpu {IN_CLUSTER} --max-surge-upgrade=0 "
        "--max-unavailable-upgrade=2",
        f"container clusters upgrade {CLUSTER} --node-pool=gpu --cluster-version={NEW} "
        f"--location={LOCATION}",
        f"container node-pools delete gpu {IN_CLUSTER}",
        f"container node-pools create gpu {IN_CLUSTER} --node-version={NEW} --num-nodes=2",
    ):
        gcloud(gcloud_fake, f"gcloud {command}")

    driver = Driver(binary.with_name("google_driver"), tmp_path, hostwave_fake)
    driver.resync()
    reservation = {"zone": ZONE, "name": "racks"}
    where = {"reservation": reservation, "block": BLOCK, "sub_block": "rack-0"}
    driver.complete(start_maintenance=where | {"nodes": list(hostwave_fake.vms)})
    driver.complete(maintain_unused_hosts=reservation)
    driver.complete(set_surge={"pool": "gpu", "settings": {"max_unavailable": 2}})
    driver.complete(upgrade_pool={"pool": "gpu", "version": NEW})
    saved = {"pool": "gpu", "definition": driver.apply(read_pool={"name": "gpu"})["definition"]}
    driver.complete(delete_pool=saved)
    driver.complete(create_pool=saved | {"version": NEW, "nodes_per_zone": 2})
    driver.close()

    def normalize(request):
        """Without the API's version, the names that repeat the path, and a pool's settings."""
        path, body = request.path.replace("v1beta1", "v1"), request.body
        if update := body.get("update"):
            path += "/nodePools/" + update["desiredNodePoolId"]
            body = {"nodeVersion": update["desiredNodeVersion"]}
        if pool := body.get("nodePool"):
            body = {"pool": [pool[key] for key in ("name", "version", "initialNodeCount")]}
        return request.method, path, {key: body[key] for key in body.keys() - {"name", "parent"}}

    expected = list(map(normalize, gcloud_fake.list_served_requests(WRITES)))
    assert len(expected) == 6
    assert list(map(normalize, hostwave_fake.list_served_requests(WRITES))) == expected


def test_our_cancellation_is_gclouds(gcloud, fake_pair, binary, tmp_path):
    gcloud_fake, hostwave_fake = fake_pair
    for fake in fake_pair:
        fake.operations_enabled.clear()
    upgrade = f"clusters upgrade {CLUSTER} --node-pool=gpu --cluster-version={NEW} --async"
    for command in (upgrade, "operations cancel operation-1"):
        gcloud(gcloud_fake, f"gcloud container {command} --location={LOCATION}")

    driver = Driver(binary.with_name("google_driver"), tmp_path, hostwave_fake)
    driver.resync()
    name = driver.apply(upgrade_pool={"pool": "gpu", "version": NEW})["operation"]
    driver.apply(cancel_operation={"name": name})
    driver.close()

    (expected,), (actual,) = (fake.list_served_requests(":cancel$") for fake in fake_pair)
    assert str(actual) == str(expected)
    expected.body.pop("name", None)  # It repeats the path.
    assert actual.body == expected.body


def test_gcloud_accepts_each_kind_of_printed_command(gcloud, scenario):  # noqa: F811
    lines = get_first_of_each_kind(scenario, "gcloud")
    scenario.google.nodes.drain = scenario.google.nodes.maintain = lambda vms: None
    for line in lines:
        if "operations cancel" not in line:  # It names an operation of the simulator.
            gcloud(scenario.google, line)
    assert {line.split()[3] for line in lines} == {
        *("cancel", "create", "delete", "describe", "update", "upgrade"),
        *("perform-maintenance", "sub-blocks"),
    }
    sizes = [
        r.body["nodePool"].get("initialNodeCount", 0)
        for r in scenario.google.list_served_requests("^POST.*Pools$")
    ]
    assert sizes == [0, 3]
    assert sorted(scenario.google.compute.triggered) == ["rack-0", "serve"]
