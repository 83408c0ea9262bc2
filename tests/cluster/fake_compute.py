"""The Compute Engine part of FakeGoogle: instances, reservations and their maintenance."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fake_http import ApiError

BLOCK = "block-0"
DEFAULT_ACCOUNT = "123456789-compute@developer.gserviceaccount.com"


def event(status="PENDING"):
    start = (datetime.now(UTC) + timedelta(days=14)).date()
    return {
        "canReschedule": status == "PENDING",
        "maintenanceStatus": status,
        "type": "SCHEDULED",
        "maintenanceReasons": ["PLANNED_UPDATE"],
        "windowStartTime": f"{start}T00:00:00.000-08:00",
        "windowEndTime": f"{start}T04:00:00.000-08:00",
    }


@dataclass
class Reservation:
    hosts: int
    sub_blocks: tuple = ()  # Its maintenance is grouped if it has any.
    unused_pending: int = 0
    foreign_vms: int = 0  # In each sub-block, of other clusters.


class FakeCompute:
    """A VM's `sub_block` is the sub-block's name, and "id-NAME" is its opaque id."""

    def __init__(self, google, project, cluster, location):
        self.reservations = {}
        self.page_size = 500
        self.triggered = []  # Each sub-block or reservation whose maintenance began.
        self.failure = ""  # The error of the next operation.
        self._google = google
        self._labels = {"goog-k8s-cluster-name": cluster, "goog-k8s-cluster-location": location}
        self._operations = {}
        self._ongoing = set()
        self._root = f"/compute/v1/projects/{project}/zones"

        zone = f"{self._root}/([^/]+)"
        reservation = f"{zone}/reservations/([^/]+)"
        sub_blocks = f"{reservation}/reservationBlocks/{BLOCK}/reservationSubBlocks"
        google.route(f"GET {zone}/instances", self._list_instances)
        google.route(f"GET {zone}/instances/([^/]+)", self._get_instance)
        google.route(f"GET {reservation}", self._get_reservation)
        google.route(f"GET {reservation}/reservationBlocks", self._list_blocks)
        google.route(f"GET {sub_blocks}", self._list_sub_blocks)
        google.route(f"GET {sub_blocks}/([^/]+)", self._get_sub_block)
        # Where gcloud looks for a sub-block once it has triggered it.
        google.route(f"GET {zone}/{BLOCK}/reservationSubBlocks/[^/]+", lambda *_: {})
        google.route(f"POST {sub_blocks}/([^/]+)/performMaintenance", self._maintain_sub_block)
        google.route(f"POST {reservation}/performMaintenance", self._maintain_unused)
        google.route(f"GET {zone}/operations/([^/]+)", self._get_operation)
        google.route(f"POST {zone}/operations/([^/]+)/wait", self._get_operation)

    def _link(self, zone, *path):
        return "/".join([f"http://{self._google.address}{self._root}", zone, *path])

    def _page(self, request, items):
        start = int(request.query.get("pageToken", "0+").removesuffix("+"))
        end = start + self.page_size
        page = {"items": items[start:end]} if items else {}
        return page | ({"nextPageToken": f"{end}+"} if end < len(items) else {})

    def _get_instance(self, _, zone, name):
        vm = self._google.vms.get(name)
        if vm is None or vm.zone != zone:
            raise ApiError(404, "NOT_FOUND", f"The resource '{name}' was not found")
        return {
            "kind": "compute#instance",
            "name": name,
            "labels": self._labels,
            "serviceAccounts": [{"email": DEFAULT_ACCOUNT}],
            "lastStartTimestamp": vm.started,
            "resourceStatus": {"upcomingMaintenance": self._event([vm])},
        }

    def _list_instances(self, request, zone):
        names = [vm.name for vm in self._google.vms.values() if vm.zone == zone]
        return self._page(request, [self._get_instance(request, zone, name) for name in names])

    def _event(self, vms):
        if any(vm.sub_block in self._ongoing for vm in vms):
            return event("ONGOING")
        return event() if any(map(self._google.nodes.is_pending, vms)) else {}

    def _list_vms_in(self, sub_block):
        return [vm for vm in self._google.vms.values() if vm.sub_block == sub_block]

    def _find(self, name):
        if name not in self.reservations:
            raise ApiError(404, "NOT_FOUND", f"The resource '{name}' was not found")
        return self.reservations[name]

    def _get_reservation(self, _, zone, name):
        reservation = self._find(name)
        affinities = {
            pool["name"]: pool["config"].get("reservationAffinity", {}).get("values", [])
            for pool in self._google.pools.values()
        }
        vms = [vm for vm in self._google.vms.values() if name in affinities.get(vm.pool, [])]
        pending = sum(map(self._google.nodes.is_pending, vms))
        scheduling = "GROUPED" if reservation.sub_blocks else "INDEPENDENT"
        return {
            "kind": "compute#reservation",
            "name": name,
            "zone": self._link(zone),
            "selfLink": self._link(zone, "reservations", name),
            "schedulingType": scheduling,
            "specificReservationRequired": True,
            "specificReservation": {"count": str(reservation.hosts), "inUseCount": str(len(vms))},
            "resourceStatus": {
                "reservationBlockCount": int(bool(reservation.sub_blocks)),
                "reservationMaintenance": {
                    "schedulingType": scheduling,
                    "maintenancePendingCount": pending + reservation.unused_pending,
                    "instanceMaintenancePendingCount": pending,
                },
            },
        }

    def _list_blocks(self, request, *_):
        return self._page(request, [{"kind": "compute#reservationBlock", "name": BLOCK}])

    def _get_sub_block(self, _, zone, reservation, name):
        if name not in self._find(reservation).sub_blocks:
            raise ApiError(404, "NOT_FOUND", f"The resource '{name}' was not found")
        vms = self._list_vms_in(name)
        path = ("reservations", reservation, "reservationBlocks", BLOCK, "reservationSubBlocks")
        sub_block = {
            "kind": "compute#reservationSubBlock",
            "name": name,
            "selfLink": self._link(zone, *path, name),
            "count": 18,
            "inUseCount": len(vms) + self._find(reservation).foreign_vms,
            "physicalTopology": {"block": f"id-{BLOCK}", "subBlock": f"id-{name}"},
            "reservationSubBlockMaintenance": {
                "schedulingType": "GROUPED",
                "upcomingGroupMaintenance": self._event(vms),
            },
        }
        return {"resource": sub_block}

    def _list_sub_blocks(self, request, zone, reservation):
        names = self._find(reservation).sub_blocks
        replies = [self._get_sub_block(request, zone, reservation, name) for name in names]
        return self._page(request, [reply["resource"] for reply in replies])

    def _get_operation(self, _request, _zone, name):
        if name not in self._operations:
            raise ApiError(404, "NOT_FOUND", f"The resource '{name}' was not found")
        return self._operations[name]

    def _start_operation(self, request, zone, target, is_pending, operation_body):
        """The operation ends at once: it means that maintenance began, not that it ended."""
        name = f"operation-{uuid.UUID(request.query.get('requestId', str(uuid.uuid4())))}"
        if name in self._operations:
            return self._operations[name]
        if not is_pending:
            raise ApiError(400, "", "There is no reschedulable upcoming maintenance.", "invalid")
        operation = self._operations[name] = {
            "kind": "compute#operation",
            "name": name,
            "operationType": "performMaintenance",
            "status": "DONE",
            "zone": self._link(zone),
            "selfLink": self._link(zone, "operations", name),
            "targetLink": f"http://{self._google.address}{request.path.rpartition('/')[0]}",
        }
        if self.failure:
            operation["error"] = {"errors": [{"code": "INTERNAL", "message": self.failure}]}
            self.failure = ""
        else:
            self.triggered.append(target)
            operation_body()
        return operation

    def _maintain_sub_block(self, request, zone, reservation, name):
        self._get_sub_block(request, zone, reservation, name)
        if request.body:
            raise ApiError(400, "INVALID_ARGUMENT", "The request takes no body.")
        vms = self._list_vms_in(name)

        def finish(_):
            self._ongoing.remove(name)
            for vm in vms:
                vm.pending, vm.started = False, datetime.now(UTC).isoformat()

        def operation_body():
            self._ongoing.add(name)
            self._google.begin(lambda: self._google.nodes.maintain(vms), finish)

        is_pending = self._event(vms).get("canReschedule")
        return self._start_operation(request, zone, name, is_pending, operation_body)

    def _maintain_unused(self, request, zone, name):
        reservation = self._find(name)
        assert request.body == {"maintenanceScope": "UNUSED_CAPACITY"}, "this would stop VMs"

        def operation_body():
            reservation.unused_pending = 0

        return self._start_operation(
            request, zone, name, reservation.unused_pending, operation_body
        )
