"""Joins FakeGoogle to the control plane, so that each of its VMs is a Node."""

import copy
import time
import uuid

import objects
from control_plane import ApiError, wait_until
from fake_compute import BLOCK
from fake_gke import PATHS, is_workload
from fake_google import PROJECT
from objects import GKE


class Nodes:
    """Reports to FakeGke's audit, and leaves host outages to FakeGke."""

    def __init__(self, google, fake_gke):
        self.google, self.fake_gke, self.api = google, fake_gke, fake_gke.api

    def add(self, vms):
        for vm in vms:
            node = self._node(vm)
            self.fake_gke.templates[vm.name] = copy.deepcopy(node)
            if vm.pending:
                self.fake_gke.pending.add(vm.name)
                node["metadata"]["labels"][objects.SCHEDULED] = str(int(time.time()) + 14 * 86400)
            self.api.create(node)

    def drain(self, vms):
        """Drains as GKE does in an upgrade: it honors PDBs, and no other budget."""
        for vm in vms:
            self.api.patch(f"{PATHS['nodes']}/{vm.name}", {"spec": {"unschedulable": True}})

        def is_drained():
            pods = [pod for pod in self._list_pods_on(vms) if is_workload(pod)]
            for pod in pods:
                self._evict(pod["metadata"]["name"])
            return not pods

        wait_until(is_drained, "GKE's drain")

    def remove(self, vms):
        for vm in vms:
            self.fake_gke.pending.discard(vm.name)
            self.api.delete(f"{PATHS['nodes']}/{vm.name}")
        for pod in self._list_pods_on(vms):
            name = pod["metadata"]["name"]
            if is_workload(pod) and pod["status"]["phase"] == "Running":
                self.fake_gke.faults.append(f"{name} died with its VM")
            self.api.delete(f"{PATHS['pods']}/{name}")

    def maintain(self, vms):
        for vm in vms:
            self.fake_gke.begin(vm.name)
        wait_until(lambda: all(self.fake_gke.maintained[vm.name] for vm in vms), "the hosts")

    def is_pending(self, vm):
        return vm.name in self.fake_gke.pending

    def _node(self, vm):
        machine = self.google.pools[vm.pool]["config"]["machineType"]
        labels = {"node.kubernetes.io/instance-type": machine}
        if vm.sub_block:
            labels |= {
                GKE + "gke-accelerator": "nvidia-gb200",
                GKE + "gce-topology-block": f"id-{BLOCK}",
                GKE + "gce-topology-subblock": f"id-{vm.sub_block}",
            }
        node = objects.node(vm.name, vm.pool, gpus=int(machine[-2]), labels=labels)
        node["spec"]["providerID"] = f"gce://{PROJECT}/{vm.zone}/{vm.name}"
        node["status"]["nodeInfo"] = {
            "bootID": str(uuid.uuid4()),
            "kubeletVersion": f"v{vm.version}",
        }
        return node

    def _list_pods_on(self, vms):
        names = {vm.name for vm in vms}
        return [p for p in self.api.items(PATHS["pods"]) if p["spec"].get("nodeName") in names]

    def _evict(self, name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            self.api.request("POST", f"{PATHS['pods']}/{name}/eviction", eviction)
        except ApiError as error:
            if error.code not in (404, 429):
                raise
