"""Calls GoogleCloud, through the program google_driver, as an executor would."""

import json
import os
import subprocess

from fake_google import CONTEXT, PROJECT


class Driver:
    def __init__(self, program, directory, google, environment=None, context=CONTEXT):
        self.google = google
        self.captured_output = ""
        self._nodes = directory / "nodes.json"
        self._process = subprocess.Popen(
            [program, self._nodes, context],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | (google.environment() if environment is None else environment),
        )

    def close(self):
        self._process.kill()
        self._process.communicate()

    def send_line(self, line):
        print(line, file=self._process.stdin, flush=True)
        response = self._process.stdout.readline()
        self.captured_output += response
        return json.loads(response)

    def resync(self, provider="gce"):
        """Sends the driver a node for each of the fake's VMs."""
        nodes = [
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": vm.name, "labels": {"cloud.google.com/gke-nodepool": vm.pool}},
                "spec": {"providerID": f"{provider}://{PROJECT}/{vm.zone}/{vm.name}"},
                "status": {"nodeInfo": {"kubeletVersion": f"v{vm.version}"}},
            }
            for vm in list(self.google.vms.values())
        ]
        self._nodes.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))
        return self.send_line("resync")

    def apply(self, id="a", **action):
        return self.send_line(json.dumps({"id": id, "run": "test"} | action))

    def finish(self, result):
        """Polls until the accepted action's operation ends, and returns it."""
        assert result["outcome"] == "ACCEPTED", result
        for _ in range(40):
            for operation in self.send_line("poll")["operations"]:
                if operation["name"] == result["operation"] and operation["state"] != "RUNNING":
                    return operation
        raise AssertionError(f"{result['operation']} never ended")

    def complete(self, **action):
        operation = self.finish(self.apply(**action))
        assert operation["state"] == "SUCCEEDED", operation
