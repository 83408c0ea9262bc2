"""A fake of the parts of GKE's, Compute Engine's, IAM's and OAuth's APIs that hostwave calls.

It is a model made from Google's documentation and clients, not a recording.
"""

import copy
import functools
import itertools
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from fake_compute import FakeCompute
from fake_http import ApiError, JsonServer
from fake_upgrades import FakeUpgrades, OperationFailed

PROJECT, LOCATION, ZONE, CLUSTER = "acme", "us-central1", "us-central1-a", "fleet"
PROJECT_NUMBER = "123456789"
CONTEXT = f"gke_{PROJECT}_{LOCATION}_{CLUSTER}"
OLD, NEW = "1.33.5-gke.100", "1.34.1-gke.200"
TOKEN = "ya29.secret-0"
WRITES = "^(PUT|DELETE|POST /(v1|compute))(?!.*/wait$)"  # A pattern of requests.

OUTPUT_ONLY = [
    "selfLink",
    "instanceGroupUrls",
    "status",
    "statusMessage",
    "conditions",
    "podIpv4CidrSize",
    "updateInfo",
    "etag",
    "config.effectiveCgroupMode",
    "networkConfig.podIpv4RangeUtilization",
    "networkConfig.networkTierConfig",
    "management.upgradeOptions",
]
BETA_ONLY = ("config.hostMaintenancePolicy", "config.fieldFromTheFuture")

BUSY = ApiError(
    400,
    "FAILED_PRECONDITION",
    "Cluster is running incompatible operation operation-0.",
    "CLUSTER_ALREADY_HAS_OPERATION",
)
TOO_MANY = ApiError(429, "RESOURCE_EXHAUSTED", "Too many operations.")
STOCK_OUT = "[GCE_STOCKOUT]: The zone does not have enough resources available."


def without(pool, paths):
    pool = copy.deepcopy(pool)
    for path in paths:
        parent, _, key = path.rpartition(".")
        (pool.get(parent, {}) if parent else pool).pop(key, None)
    return pool


def get_settings(pool):
    """Returns the settings that a re-creation must keep."""
    return without(pool, [*OUTPUT_ONLY, "version", "initialNodeCount"])


def make_reservation_affinity(reservation):
    """The part of a pool's config that names its reservation."""
    key = "compute.googleapis.com/reservation-name"
    affinity = {"consumeReservationType": "SPECIFIC_RESERVATION", "key": key}
    return {"reservationAffinity": affinity | {"values": [reservation]}}


@dataclass
class Vm:
    name: str
    pool: str
    zone: str
    version: str
    sub_block: str = ""
    pending: bool = False
    started: str = "2026-01-01T00:00:00.000-08:00"


class NoNodes:
    """The fake's effects on Kubernetes, as no-ops."""

    def add(self, vms): ...
    def drain(self, vms): ...
    def remove(self, vms): ...
    def maintain(self, vms): ...

    def is_pending(self, vm):
        return vm.pending


class FakeGoogle(JsonServer):
    def __init__(self):
        super().__init__()
        self.nodes = NoNodes()
        self.pools = {}
        self.vms = {}
        self.operations = {}
        self.compute = FakeCompute(self, PROJECT, CLUSTER, LOCATION)
        self.upgrades = FakeUpgrades(self)
        self.tokens = {TOKEN: float("inf")}  # With their expiry.
        self.token_seconds = 3600
        self.check_grant = lambda grant: True
        # Operations make no progress while this is clear.
        self.operations_enabled = threading.Event()
        self.operations_enabled.set()
        self.available_vm_count = float("inf")  # How many more VMs can be made.
        self.keeps_partial_pools = True
        self.check_new_pool = lambda pool: None
        self.creation_failure = ""  # If set, a pool that was accepted fails with this message.
        self.may_act_as = lambda account: True
        self._serial = itertools.count(1)
        self._threads = []
        self._cancellations = {}  # An Event for each operation.

        location = f"/(v1|v1beta1)/projects/{PROJECT}/locations/{LOCATION}"
        cluster = f"{location}/clusters/{CLUSTER}"
        pool = f"{cluster}/nodePools/([^/:]+)"
        self.route("POST /token", self._grant)
        self.route("GET /computeMetadata/v1/instance/service-accounts/default/token", self._grant)
        self.route("POST /iam/v1/projects/-/serviceAccounts/(.+):testIamPermissions", self._test)
        self.route(f"GET {location}/serverConfig", lambda *_: {"validNodeVersions": [NEW, OLD]})
        self.route(f"GET {location}/operations", self._list_operations)
        self.route(f"GET {location}/operations/(.+)", self._get_operation)
        self.route(f"POST {location}/operations/(.+):cancel", self._cancel_operation)
        self.route(f"GET {cluster}", self._get_cluster)
        self.route(f"PUT {cluster}", self._update_cluster)
        self.route(f"GET {cluster}/nodePools", self._list_pools)
        self.route(f"POST {cluster}/nodePools", self._create_pool)
        self.route(f"GET {pool}", self._get_pool)
        self.route(f"PUT {pool}", self._update_pool)
        self.route(f"DELETE {pool}", self._delete_pool)
        self.route(f"POST {pool}:setSize", self._set_size)
        self.route(f"GET {pool}:fetchNodePoolUpgradeInfo", self._upgrade_info)

    def close(self):
        self.operations_enabled.set()
        for cancelled in self._cancellations.values():
            cancelled.set()
        self.wait_for_operations()
        super().close()

    def wait_for_operations(self):
        """Waits for every operation to end."""
        for thread in self._threads:
            thread.join()

    def environment(self, **more):
        """Variables that send hostwave and gcloud here, with `more` in place of the token."""
        return {
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER": f"http://{self.address}/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"http://{self.address}/compute/v1/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM": f"http://{self.address}/iam/",
        } | (more or {"CLOUDSDK_AUTH_ACCESS_TOKEN": TOKEN})

    def add_pool(self, name, size, version=OLD, **fields):
        """Makes a pool with `size` VMs in each zone, and returns them."""
        definition = {
            "name": name,
            "version": version,
            "initialNodeCount": 1,
            "locations": [ZONE],
            "config": {"machineType": "a3-highgpu-8g"},
            "upgradeSettings": {"maxSurge": 1, "strategy": "SURGE"},
        }
        self._install(definition | copy.deepcopy(fields))
        return self._make_vms(name, size)

    def list_vms(self, pool):
        return [vm for vm in list(self.vms.values()) if vm.pool == pool]

    def begin(self, operation_body, finish):
        """Runs `operation_body` in a thread, and then `finish` with its failure or None."""

        def run():
            self.operations_enabled.wait()
            failure = None
            try:
                operation_body()
            except OperationFailed as error:
                failure = str(error)
            with self.lock:
                finish(failure)

        self._threads.append(threading.Thread(target=run))
        self._threads[-1].start()

    # Credentials.

    def authorize(self, request):
        if request.path == "/token" or request.path.startswith("/computeMetadata/"):
            return
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.tokens.get(token, 0) < time.time():
            raise ApiError(401, "UNAUTHENTICATED", f"Invalid credentials: {token}")

    def _grant(self, request):
        if request.method == "GET" and request.headers.get("metadata-flavor") != "Google":
            raise ApiError(403, "PERMISSION_DENIED", "Missing Metadata-Flavor.")
        if not self.check_grant(request.body):
            error = ApiError(400, "", "")
            error.body = {"error": "invalid_grant", "error_description": str(request.body)}
            raise error
        token = f"ya29.secret-{next(self._serial)}"
        self.tokens[token] = time.time() + self.token_seconds
        return {"access_token": token, "expires_in": self.token_seconds}

    def _test(self, request, account):
        assert request.body == {"permissions": ["iam.serviceAccounts.actAs"]}
        return request.body if self.may_act_as(account) else {}

    # Reads.

    def _link(self, pool=""):
        cluster = f"http://{self.address}/v1/projects/{PROJECT_NUMBER}/locations/{LOCATION}"
        return f"{cluster}/clusters/{CLUSTER}" + (f"/nodePools/{pool}" if pool else "")

    def _get_pool(self, _, api, name):
        if name not in self.pools:
            raise ApiError(404, "NOT_FOUND", f'Not found: node pool "{name}".')
        return without(self.pools[name], BETA_ONLY if api == "v1" else [])

    def _list_pools(self, request, api):
        return {"nodePools": [self._get_pool(request, api, name) for name in self.pools]}

    def _get_cluster(self, request, api):
        return self._list_pools(request, api) | {
            "name": CLUSTER,
            "location": LOCATION,
            "selfLink": self._link(),
            "status": "RUNNING",
            "currentMasterVersion": NEW,
            "currentNodeVersion": OLD,
        }

    def _upgrade_info(self, request, api, name):
        is_old = self._get_pool(request, api, name)["version"] != NEW
        return {"minorTargetVersion": NEW} if is_old else {}

    def _list_operations(self, *_):
        return {"operations": list(self.operations.values())}

    def _get_operation(self, _request, _api, name):
        if name not in self.operations:
            raise ApiError(404, "NOT_FOUND", f"Not found: {name}.")
        return self.operations[name]

    # Writes. None takes a request id, so each that is repeated happens twice.

    def _check_idle(self, pool):
        for operation in self.operations.values():
            if operation["status"] != "DONE" and operation["targetLink"] == self._link(pool):
                raise BUSY

    def _start_operation(self, kind, pool, operation_body, cancelled=None):
        self._check_idle(pool)
        name = f"operation-{len(self.operations) + 1}"
        self._cancellations[name] = cancelled or threading.Event()
        operation = self.operations[name] = {
            "name": name,
            "operationType": kind,
            "status": "RUNNING",
            "startTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z"),
            "zone": LOCATION,
            "targetLink": self._link(pool),
            "selfLink": self._link().replace(f"clusters/{CLUSTER}", f"operations/{name}"),
        }

        def finish(failure):
            operation["status"] = "DONE"
            if failure:
                operation.update(statusMessage=failure, error={"code": 8, "message": failure})

        self.begin(operation_body, finish)
        return operation

    def _cancel_operation(self, request, api, name):
        operation = self._get_operation(request, api, name)
        if operation["operationType"] != "UPGRADE_NODES":
            raise ApiError(400, "INVALID_ARGUMENT", "Only node upgrades can be cancelled.")
        if operation["status"] != "RUNNING":
            raise ApiError(400, "FAILED_PRECONDITION", f"{name} is not running.")
        operation["status"] = "ABORTING"
        self._cancellations[name].set()
        return {}

    def _begin_upgrade(self, pool, version, nodes=()):
        if version not in (OLD, NEW):
            raise ApiError(400, "INVALID_ARGUMENT", f'Version "{version}" is unsupported.')
        self.upgrades.check_node_list(pool, nodes)
        cancelled = threading.Event()
        operation_body = functools.partial(
            self.upgrades.upgrade_pool, pool, version, nodes, cancelled
        )
        return self._start_operation("UPGRADE_NODES", pool, operation_body, cancelled)

    def _update_cluster(self, request, api):
        update = request.body["update"]
        pool = self._get_pool(request, api, update["desiredNodePoolId"])["name"]
        return self._begin_upgrade(pool, update["desiredNodeVersion"])

    def _update_pool(self, request, api, name):
        self._get_pool(request, api, name)
        body = request.body
        if ("nodeVersion" in body) == ("upgradeSettings" in body):
            raise ApiError(400, "INVALID_ARGUMENT", "Exactly one field must be changed.")
        if "nodes" in body and api != "v1beta1":
            raise ApiError(400, "INVALID_ARGUMENT", 'Unknown name "nodes".')
        if version := body.get("nodeVersion"):
            return self._begin_upgrade(name, version, body.get("nodes", ()))
        settings = {key: value for key, value in body["upgradeSettings"].items() if value}
        at_once = settings.get("maxSurge", 0) + settings.get("maxUnavailable", 0)
        if settings.get("strategy") != "BLUE_GREEN" and not 0 < at_once <= 100:
            raise ApiError(400, "INVALID_ARGUMENT", "The surge settings are out of range.")
        pool = self.pools[name]
        return self._start_operation(
            "UPGRADE_NODES", name, lambda: pool.update(upgradeSettings=settings)
        )

    def _delete_pool(self, request, api, name):
        self._get_pool(request, api, name)
        self._check_idle(name)
        self.pools[name]["status"] = "STOPPING"

        def operation_body():
            self.remove_vms(self.list_vms(name))
            with self.lock:
                del self.pools[name]

        return self._start_operation("DELETE_NODE_POOL", name, operation_body)

    def _create_pool(self, request, api):
        pool = without(request.body["nodePool"], BETA_ONLY if api == "v1" else [])
        name = pool["name"]
        self._check_idle(name)
        if name in self.pools:
            raise ApiError(409, "ALREADY_EXISTS", f"Already exists: {name}.")
        if without(pool, OUTPUT_ONLY) != pool:
            raise ApiError(400, "INVALID_ARGUMENT", "An output-only field is set.")
        self.check_new_pool(pool)
        self._install(without(pool, ["networkConfig.createPodRange"]))
        self.pools[name]["status"] = "PROVISIONING"
        size = pool.get("initialNodeCount", 0)
        return self._start_operation("CREATE_NODE_POOL", name, lambda: self._fill(name, size))

    def _set_size(self, request, api, name):
        self._get_pool(request, api, name)
        size = request.body["nodeCount"]
        return self._start_operation("SET_NODE_POOL_SIZE", name, lambda: self._fill(name, size))

    def _fill(self, name, size):
        pool = self.pools[name]
        self.add_vms(self._make_vms(name, size))
        failure = self.creation_failure
        if len(self.list_vms(name)) < size * len(pool.get("locations", [ZONE])):
            failure = STOCK_OUT
        if failure:
            pool["status"] = "ERROR"
            if not self.keeps_partial_pools:
                self.remove_vms(self.list_vms(name))
                with self.lock:
                    del self.pools[name]
            raise OperationFailed(failure)
        if pool["status"] == "PROVISIONING":  # The error state persists, as observed on real GKE.
            pool["status"] = "RUNNING"

    def _install(self, pool):
        serial = next(self._serial)
        self.pools[pool["name"]] = pool | {
            "status": "RUNNING",
            "selfLink": self._link(pool["name"]),
            "etag": f"etag-{serial}",
            "podIpv4CidrSize": 24,
            "instanceGroupUrls": [
                f"http://{self.address}/compute/v1/projects/{PROJECT}/zones/{zone}"
                f"/instanceGroupManagers/gke-{CLUSTER}-{pool['name']}-{serial}-grp"
                for zone in pool.get("locations", [ZONE])
            ],
        }

    def make_vm(self, pool, zone, sub_block="", name=""):
        name = name or f"gke-{CLUSTER}-{pool}-{next(self._serial):03}"
        return Vm(name, pool, zone, self.pools[pool]["version"], sub_block)

    def _make_vms(self, pool, size):
        """Creates the pool's missing VMs, up to `available_vm_count`."""
        made = []
        for zone in self.pools[pool].get("locations", [ZONE]):
            count = min(
                size - sum(vm.zone == zone for vm in self.list_vms(pool)), self.available_vm_count
            )
            self.available_vm_count -= count
            made += [self.make_vm(pool, zone) for _ in range(count)]
        with self.lock:
            self.vms |= {vm.name: vm for vm in made}
        return made

    def add_vms(self, vms):
        with self.lock:
            self.vms |= {vm.name: vm for vm in vms}
        self.nodes.add(vms)

    def remove_vms(self, vms):
        self.nodes.remove(vms)
        with self.lock:
            for vm in vms:
                del self.vms[vm.name]
