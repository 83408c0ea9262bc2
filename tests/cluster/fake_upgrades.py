"""The part of FakeGoogle that replaces a pool's VMs in an upgrade."""

import threading
from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from fake_http import ApiError

if TYPE_CHECKING:
    from fake_google import FakeGoogle, Vm


class OperationFailed(Exception):
    pass


class FakeUpgrades:
    def __init__(self, google: "FakeGoogle") -> None:
        # What GKE does with the request's `nodes`, which is barely documented.
        self.node_list: Literal["honored", "refused", "ignored"] = "honored"
        # Seconds for which a round that is not the last awaits a cancellation before it ends.
        # This models the minutes that a real round takes.
        self.round_timeout: float = 0
        self.nodes_before_failure = float("inf")
        self.rounds: list[list[str]] = []  # The names of each round's old nodes.
        self._google = google

    def check_node_list(self, pool: str, names: Collection[str]) -> None:
        if names and self.node_list == "refused":
            raise ApiError(400, "INVALID_ARGUMENT", 'The field "nodes" is not supported.')
        if unknown := set(names) - {vm.name for vm in self._google.list_vms(pool)}:
            raise ApiError(400, "INVALID_ARGUMENT", f"Unknown nodes: {sorted(unknown)}.")

    def upgrade_pool(
        self, pool: str, version: str, names: Collection[str], cancelled: threading.Event
    ) -> None:
        """Begins each round as soon as the last has ended, whatever the state of the pods."""
        self._google.pools[pool]["version"] = version
        settings = self._google.pools[pool]["upgradeSettings"]
        max_surge = settings.get("maxSurge", 0)
        width = max_surge + settings.get("maxUnavailable", 0)
        old = [vm for vm in self._google.list_vms(pool) if vm.version != version]
        if names and self.node_list == "honored":
            old = [vm for vm in old if vm.name in names]
        while batch := old[-width:]:  # Not in the order of the names.
            del old[-width:]
            if cancelled.is_set():
                raise OperationFailed("Operation was aborted.")
            if self.nodes_before_failure < len(batch):
                self.nodes_before_failure = float("inf")
                raise OperationFailed("A node did not come up.")
            self.nodes_before_failure -= len(batch)
            self.rounds.append([vm.name for vm in batch])

            self._google.add_vms([self._make_vm(vm) for vm in batch[:max_surge]])
            self._google.nodes.drain(batch)
            if old and any(vm.name not in names for vm in batch):
                cancelled.wait(self.round_timeout)
            self._google.remove_vms(batch)
            self._google.add_vms([self._make_vm(vm, vm.name) for vm in batch[max_surge:]])

    def _make_vm(self, old: "Vm", name: str = "") -> "Vm":
        return self._google.make_vm(old.pool, old.zone, old.sub_block, name)
