"""Simulates the kubelets and GKE against a real control plane, in seconds where they take hours.

It also audits, from its own watches and sharing nothing with hostwave.
"""

import collections
import contextlib
import copy
import dataclasses
import heapq
import http.client
import itertools
import json
import queue
import random
import socket
import threading
import time

import objects
from control_plane import ApiError, wait_until
from objects import GKE, GPU, SCHEDULED, UPCOMING

TRIGGER = GKE + "perform-maintenance"
ACTIVE = GKE + "active-node-maintenance"
WINDOW_TAINT = GKE + "maintenance-window-started"
TERMINATION_TAINT = GKE + "impending-node-termination"
PATHS = {
    "nodes": "/api/v1/nodes",
    "pods": "/api/v1/namespaces/default/pods",
    "jobs": "/apis/batch/v1/namespaces/default/jobs",
}
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


@dataclasses.dataclass
class Behaviour:
    """GKE behaviour that is undocumented, or observed to differ from its documentation."""

    # The trigger label is removed "at_once", or "at_end" of the maintenance.
    label_removal: str = "at_once"
    # Graceful termination is on, which changes the active label and the taint.
    graceful: bool = False
    # A label that starts nothing stays on the node, and starts its next event.
    keeps_ignored_label: bool = True
    # The label takes down its "node", its whole "pool", or "nothing".
    trigger_scope: str = "node"
    # The active label, or the annotation, outlives the node's return by this many seconds.
    active_label_removal_delay: float = 0
    annotation_removal_delay: float = 0
    # An event shows as a "label", an "annotation" or "both".
    event_source: str = "both"
    # The node comes back as a new object.
    replaces_node: bool = False

    # Seconds, each varied by up to half.
    shutdown_delay: float = 0.15
    downtime: float = 0.2
    gpu_recovery_delay: float = 0.15
    pod_start: float = 0.05
    pod_stop: float = 0.05


def is_workload(pod):
    return all(owner["kind"] != "DaemonSet" for owner in pod["metadata"].get("ownerReferences", []))


def is_up(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


class FakeGke:
    def __init__(self, api, seed=0):
        self.api = api
        self.behaviour = Behaviour()
        self.random = random.Random(seed)
        self.cache = {kind: {} for kind in PATHS}
        self.templates = {}
        self.pending = set()  # Hosts with an event that has not begun.
        self.in_maintenance = set()  # From its beginning until the GPUs are back.
        self.down = set()

        # The audit.
        self.triggers = collections.Counter()
        self.maintained = collections.Counter()
        self.suspensions = collections.defaultdict(list)
        self.stopped_pods = set()  # UIDs of the scheduled pods that were evicted or deleted.
        self.max_concurrent_maintenance = 0
        self.floors = {}  # Of each model; see enforce_floors.
        self.min_available = {}
        self.faults = []

        self._tasks = queue.SimpleQueue()
        self._timers = []
        self._sequence = itertools.count()
        self._handled_pods = set()
        self._sockets = {}
        self._stopped = False
        self._threads = [threading.Thread(target=self._watch, args=[kind]) for kind in PATHS]
        self._threads.append(threading.Thread(target=self._loop))
        for thread in self._threads:
            thread.start()

    def stop(self):
        self._stopped = True
        self._tasks.put(lambda: None)
        while any(thread.is_alive() for thread in self._threads):
            for connection in list(self._sockets.values()):
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)
            time.sleep(0.01)

    def add_nodes(self, names, pending=True, **options):
        start = int(time.time()) + 30 * 86400
        for name in names:
            self.templates[name] = objects.node(name, **options)
            node = copy.deepcopy(self.templates[name])
            if pending:
                self.pending.add(name)
                if self.behaviour.event_source != "annotation":
                    node["metadata"]["labels"][SCHEDULED] = str(start)
                if self.behaviour.event_source != "label":
                    node["metadata"]["annotations"][UPCOMING] = objects.upcoming(start)
            self.api.create(node)

    def begin(self, name):
        """Starts a host's maintenance, as Google does at the scheduled time."""
        self._tasks.put(lambda: self._begin(name))

    def enforce_floors(self, floors):
        """From now on it is a fault if fewer replicas of a model are up."""
        self._tasks.put(lambda: self.floors.update(floors))

    def list_running_pods(self, label=None, value=None):
        pods = [pod for pod in list(self.cache["pods"].values()) if is_up(pod)]
        return [p for p in pods if not label or p["metadata"].get("labels", {}).get(label) == value]

    def wait_for_pods(self, count):
        wait_until(lambda: len(self.list_running_pods()) == count, f"{count} running pods")

    # Watches feed one loop, which runs each coroutine a step at a time.

    def _watch(self, kind):
        while not self._stopped:
            try:
                listing = self.api.get(PATHS[kind])
                self._tasks.put(lambda items=listing["items"]: self._relist(kind, items))
                version = listing["metadata"]["resourceVersion"]
                connection, reply = self.api.watch(PATHS[kind], version)
                self._sockets[kind] = connection.sock
                with contextlib.closing(connection):
                    for event in map(json.loads, reply):
                        if event.get("type", "ERROR") == "ERROR":
                            break
                        self._tasks.put(
                            lambda e=event: self._handle_event(kind, e["type"], e["object"])
                        )
            except (ApiError, ValueError, *CONNECTION_ERRORS):
                time.sleep(0.05)

    def _loop(self):
        while not self._stopped:
            timeout = max(0, self._timers[0][0] - time.monotonic()) if self._timers else None
            try:
                with contextlib.suppress(queue.Empty):
                    self._tasks.get(timeout=timeout)()
                    continue
                coroutine = heapq.heappop(self._timers)[2]
                if (delay := next(coroutine, None)) is not None:
                    self._schedule(coroutine, delay)
            except Exception as error:
                self.faults.append(f"FakeGke raised: {error!r}")

    def _schedule(self, coroutine, delay=0):
        due = time.monotonic() + delay * self.random.uniform(0.5, 1.5)
        heapq.heappush(self._timers, (due, next(self._sequence), coroutine))

    def _write_with_retries(self, call):
        """Retries `call` on connection errors and 409, 429 or 5xx. Returns None on 404 or 422."""
        while not self._stopped:
            try:
                return call()
            except ApiError as error:
                if error.code in (404, 422):
                    return None
                assert error.code in (409, 429) or error.code >= 500, error
            except CONNECTION_ERRORS:
                pass
            time.sleep(0.02)

    def _relist(self, kind, items):
        names = {item["metadata"]["name"] for item in items}
        for item in items:
            self._handle_event(kind, "MODIFIED", item, audit=False)
        for name in self.cache[kind].keys() - names:
            del self.cache[kind][name]

    def _handle_event(self, kind, change, item, audit=True):
        name = item["metadata"]["name"]
        before = self.cache[kind].get(name)
        if change == "DELETED":
            self.cache[kind].pop(name, None)
        else:
            self.cache[kind][name] = item
            {"nodes": self._handle_node, "pods": self._handle_pod, "jobs": self._handle_job}[kind](
                name, before or item, item
            )
        if kind == "pods" and audit:
            self._audit_budgets()

    def _audit_budgets(self):
        for model, floor in self.floors.items():
            up = len(self.list_running_pods("model", model))
            if up < min(floor, self.min_available.get(model, floor)):
                self.faults.append(f"{model} had {up} replicas up, under its floor of {floor}")
            self.min_available[model] = min(up, self.min_available.get(model, up))

    def _handle_job(self, name, before, job):
        if job["spec"]["suspend"] != before["spec"]["suspend"]:
            self.suspensions[name].append(job["spec"]["suspend"])

    # The kubelets.

    def _handle_pod(self, name, _, pod):
        stopping = "deletionTimestamp" in pod["metadata"]
        task = (pod["metadata"]["uid"], stopping)
        if "nodeName" in pod["spec"] and task not in self._handled_pods:
            self._handled_pods.add(task)
            if stopping:
                self.stopped_pods.add(pod["metadata"]["uid"])
            self._schedule((self._stop_pod if stopping else self._start_pod)(name, pod))

    def _set_phase(self, pod, phase):
        ready = {"type": "Ready", "status": str(phase == "Running")}
        patch = {
            "metadata": {"uid": pod["metadata"]["uid"]},
            "status": {"phase": phase, "conditions": [ready]},
        }
        path = f"{PATHS['pods']}/{pod['metadata']['name']}/status"
        self._write_with_retries(lambda: self.api.patch(path, patch))

    def _start_pod(self, name, pod):
        yield self.behaviour.pod_start
        while pod["spec"]["nodeName"] in self.down:
            yield 0.05
        if (pod["metadata"]["uid"], True) not in self._handled_pods:
            self._set_phase(pod, "Running")

    def _stop_pod(self, name, pod):
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            yield self.behaviour.pod_stop
            self._set_phase(pod, "Failed")
            self._write_with_retries(lambda: self.api.delete(f"{PATHS['pods']}/{name}"))

    def _list_workloads_on(self, name):
        path = f"{PATHS['pods']}?fieldSelector=spec.nodeName={name}"
        pods = self._write_with_retries(lambda: self.api.items(path)) or []
        return [
            p for p in pods if is_workload(p) and p["status"]["phase"] in ("Pending", "Running")
        ]

    # GKE.

    def _handle_node(self, name, before, node):
        if (
            name in self.in_maintenance
            and (before["spec"].get("unschedulable") and not node["spec"].get("unschedulable"))
            and before["metadata"]["uid"] == node["metadata"]["uid"]
        ):
            self.faults.append(f"{name} was uncordoned before its maintenance ended")
        if TRIGGER not in node["metadata"]["labels"]:
            return
        if TRIGGER not in before["metadata"]["labels"]:
            self.triggers[name] += 1
        scope = self.behaviour.trigger_scope
        if name in self.pending and scope != "nothing":
            pool = GKE + "gke-nodepool"
            for other, template in self.templates.items():
                same_pool = template["metadata"]["labels"][pool] == node["metadata"]["labels"][pool]
                if other == name or (scope == "pool" and same_pool):
                    self._begin(other)
        elif name not in self.in_maintenance and not self.behaviour.keeps_ignored_label:
            self._patch_node(name, labels={TRIGGER: None})

    def _patch_node(self, name, labels=None, annotations=None, taint=None):
        """`taint` is GKE's one taint from now on, or {} for none."""

        def patch():
            path = f"{PATHS['nodes']}/{name}"
            change = {"metadata": {"labels": labels or {}, "annotations": annotations or {}}}
            if taint is not None:
                node = self.api.get(path)
                gke_taints = (WINDOW_TAINT, TERMINATION_TAINT)
                taints = [t for t in node["spec"].get("taints", []) if t["key"] not in gke_taints]
                change["spec"] = {"taints": [*taints, taint] if taint else taints}
                change["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
            self.api.patch(path, change)

        self._write_with_retries(patch)

    def _patch_node_status(self, name, ready=None, gpus=None, boot=None):
        status = {}
        if ready is not None:
            condition = {"status": str(ready), "lastTransitionTime": objects.timestamp()}
            status["conditions"] = [{"type": "Ready", **condition}]
        if gpus is not None:
            status["allocatable"] = {GPU: gpus}
        if boot:
            status["nodeInfo"] = {"bootID": boot}
        self._write_with_retries(
            lambda: self.api.patch(f"{PATHS['nodes']}/{name}/status", {"status": status})
        )

    def _begin(self, name):
        if name in self.pending:
            self.pending.remove(name)
            self.in_maintenance.add(name)
            self.max_concurrent_maintenance = max(
                self.max_concurrent_maintenance, len(self.in_maintenance)
            )
            self._schedule(self._maintain(name))

    def _maintain(self, name):
        behaviour = self.behaviour
        yield 0.02
        if behaviour.label_removal == "at_once":
            self._patch_node(name, labels={TRIGGER: None})
            yield 0.02  # For a moment nothing shows that it has begun.
        ongoing = {UPCOMING: objects.upcoming(time.time(), "ONGOING", can_reschedule=False)}
        self._patch_node(
            name,
            labels={ACTIVE: "ONGOING" if behaviour.graceful else "passthrough", SCHEDULED: None},
            annotations={} if behaviour.event_source == "label" else ongoing,
            taint={"key": TERMINATION_TAINT, "effect": "NoSchedule"}
            if behaviour.graceful
            else {"key": WINDOW_TAINT, "effect": "PreferNoSchedule"},
        )
        yield behaviour.shutdown_delay

        self.down.add(name)
        self._patch_node_status(name, ready=False, gpus="0")
        for pod in self._list_workloads_on(name):
            path = f"{PATHS['pods']}/{pod['metadata']['name']}"
            self.faults.append(f"{pod['metadata']['name']} died with {name}")
            self._write_with_retries(lambda path=path: self.api.delete(path))
        yield behaviour.downtime

        if behaviour.replaces_node:
            fresh = copy.deepcopy(self.templates[name])
            fresh["status"]["allocatable"] = fresh["status"]["allocatable"] | {GPU: "0"}
            self._write_with_retries(lambda: self.api.delete(f"{PATHS['nodes']}/{name}"))
            yield 0.05
            self._write_with_retries(lambda: self.api.create(fresh))
        self._patch_node_status(name, ready=True, boot=f"after-{next(self._sequence)}")
        self.down.remove(name)
        self._schedule(
            self._clear_later(name, behaviour.active_label_removal_delay, labels={ACTIVE: None})
        )
        self._schedule(
            self._clear_later(
                name, behaviour.annotation_removal_delay, annotations={UPCOMING: None}
            )
        )
        self._patch_node(name, labels={TRIGGER: None}, taint={})
        yield behaviour.gpu_recovery_delay

        self.in_maintenance.remove(name)
        self.maintained[name] += 1
        self._patch_node_status(name, gpus=self.templates[name]["status"]["capacity"][GPU])

    def _clear_later(self, name, delay, **change):
        yield delay
        self._patch_node(name, **change)
