"""Pools and workloads on the control plane and the fake, and the command that works on them."""

import json
import math
import os
import signal
import subprocess

import objects
from control_plane import wait_until
from fake_compute import Reservation
from fake_gke import PATHS
from fake_google import NEW, OLD, WRITES, FakeGoogle, make_reservation_affinity
from fake_http import DropConnection
from fake_nodes import Nodes


class Scenario:
    def __init__(self, gke, binary, directory):
        self.gke, self.api, self.binary, self.directory = gke, gke.api, binary, directory
        self.google = FakeGoogle()
        self.google.nodes = Nodes(self.google, gke)
        # Tokens come from the fake's metadata server, so that they can expire.
        self.environment = self.google.environment(GCE_METADATA_HOST=self.google.address)
        self.plan_file = directory / "plan.json"
        self.process = None
        self.captured_output = ""
        self.pods = 0
        self.api.create(objects.daemon_set())

    def close(self):
        self.google.close()
        assert not self.gke.faults
        assert "ya29" not in self.captured_output
        for path in self.directory.glob("*.*"):
            assert b"ya29" not in path.read_bytes(), path

    def add_pool(self, name, size, machine="a3-highgpu-8g", pending=True, sub_block=""):
        """A pool on a reservation of its own size."""
        config = {
            "machineType": machine,
            "fieldFromTheFuture": {"kept": True},
        } | make_reservation_affinity(name)
        vms = self.google.add_pool(name, size, OLD, config=config)
        for vm in vms:
            vm.pending, vm.sub_block = pending, sub_block
        sub_blocks = (sub_block,) if sub_block else ()
        self.google.compute.reservations[name] = Reservation(size, sub_blocks)
        self.google.nodes.add(vms)
        self.pods += size
        return [vm.name for vm in vms]

    def add_workload(self, pods, *resources):
        self.api.create(*resources)
        self.pods += pods

    def add_training(self, size, **options):
        nodes = self.add_pool("train", size, **options)
        self.add_workload(size, objects.indexed_job("learn", size))
        return nodes

    def add_serving(self, size, max_unavailable, **options):
        nodes = self.add_pool("serve", size, **options)
        self.add_workload(
            size, objects.deployment("chat", size, 8), objects.pdb("chat", max_unavailable)
        )
        self.gke.wait_for_pods(self.pods)
        self.gke.enforce_floors({"chat": size - max_unavailable})
        return nodes

    def cli(self, *args, status=0):
        """While it runs, `process` is the command. Returns it with its output."""
        command = [self.binary, *map(str, args)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = os.environ | self.environment
        with subprocess.Popen(command, text=True, env=environment, **pipes) as self.process:
            try:
                out, err = self.process.communicate(timeout=120)
            except subprocess.TimeoutExpired:
                self.process.kill()
                out, err = self.process.communicate()
                raise AssertionError(f"it never ended\n{err[-4000:]}") from None
        self.captured_output += out + err
        code = self.process.returncode
        assert status in (None, code), f"exit {code}\n{out[-4000:]}\n{err[-4000:]}"
        return subprocess.CompletedProcess(command, code, out, err)

    def plan(self, *flags, **policy):
        self.gke.wait_for_pods(self.pods)
        policy_file = self.directory / "policy.json"
        policy_file.write_text(json.dumps(policy))
        flags += ("--policy", policy_file, "--out", self.plan_file, "-o", "json")
        return json.loads(self.cli("plan", *flags).stdout)

    def run(self, *flags, status=0):
        journal = ("--journal", self.directory / "journal.db")
        return self.cli("run", self.plan_file, *journal, "--yes", *flags, status=status)

    def kill(self):
        """An effect for `google.inject`."""
        self.process.kill()
        raise DropConnection

    def run_with_kills(self, *flags):
        """Runs to the end, killed before each write to Google and again before its reply."""
        attempts = set()

        def kill_first_attempt():
            attempt = (len(self.google.list_served_requests(WRITES)), str(self.google.requests[-1]))
            if attempt not in attempts:
                attempts.add(attempt)
                self.kill()

        self.google.inject(WRITES, kill_first_attempt, times=math.inf)
        self.google.inject(WRITES, self.kill, after=True, times=math.inf)
        for _ in range(100):
            result = self.run(*flags, status=None)
            if result.returncode != -signal.SIGKILL:
                break
        assert result.returncode == 0, result.stdout + result.stderr

    def assert_stopped_once(self):
        """FakeGke observes the job through a watch, which may lag."""
        wait_until(lambda: len(self.gke.suspensions["learn"]) >= 2, "the job's resumption")
        assert self.gke.suspensions["learn"] == [True, False]

    def assert_upgraded_and_released(self, size):
        nodes = self.api.items(PATHS["nodes"])
        versions = [node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes]
        assert versions == [f"v{NEW}"] * size
        assert not any(node["spec"].get("unschedulable") for node in nodes)
        self.gke.wait_for_pods(self.pods)
