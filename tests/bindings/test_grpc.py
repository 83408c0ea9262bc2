"""`hostwave serve` as grpcurl and grpcio see it, and `hostwave run --executor`."""

import base64
import json
import os
import subprocess

import pytest
from small_fleet import NOW, small_fleet

import hostwave
from hostwave import v1

REQUEST = {"selection": {"pools": ["serve"]}, "policy": {"deadline": "48h"}, "now": NOW}


def encoded(objects):
    return base64.b64encode(json.dumps(objects).encode()).decode()


@pytest.fixture(scope="module")
def grpcurl(conda_tool):
    program = conda_tool("python", "grpcurl")
    return lambda *arguments, input="": subprocess.run(
        [program, *arguments], input=input, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def call(grpcurl, address):
    """call("Plan", v1.Plan, request=...) is the reply, or with no type grpcurl's own result."""

    def send(method, reply=None, **fields):
        body = json.dumps({"fleet": encoded(small_fleet())} | fields)
        done = grpcurl(
            "-plaintext", "-d", "@", address, f"hostwave.v1.Planner/{method}", input=body
        )
        if reply is None:
            return done
        assert done.returncode == 0, done.stderr
        return reply.from_json(done.stdout)

    return send


@pytest.fixture(scope="module")
def plan(fleet):
    return hostwave.plan(fleet, fleet.select(pool="serve"), deadline="48h", now=NOW)


def test_grpcurl_lists_the_services_and_finds_them_healthy(grpcurl, address):
    services = grpcurl("-plaintext", address, "list").stdout.split()
    assert {"hostwave.v1.Planner", "grpc.health.v1.Health"} <= set(services)
    assert "SERVING" in grpcurl("-plaintext", address, "grpc.health.v1.Health/Check").stdout


def test_every_interface_gives_the_same_plan(call, plan, cli, run, binary, fleet_file):
    flags = ("--pool", "serve", "--deadline", "48h", "--now", NOW, "-o", "json")
    printed = cli("plan", "-f", fleet_file, *flags).stdout
    assert len(json.loads(printed)["waves"]) == 3
    assert run(binary.with_name("plan_tool"), fleet_file, "serve", "48h", NOW) == printed
    assert plan.to_json() == printed
    assert call("Plan", v1.Plan, request=REQUEST).to_json() == printed


def test_the_other_calls_agree_with_python(call, fleet, plan):
    serve, plan_json = fleet.select(pool="serve"), json.loads(plan.to_json())
    assert call("Select", v1.NodeList, selection=REQUEST["selection"]) == serve.describe()
    assert call("ListPods", v1.PodList, request=REQUEST) == fleet.pods(serve)
    assert call("ListPods", v1.PodList) == fleet.pods()
    assert call("WhatIf", v1.WhatIf, request=REQUEST) == hostwave.what_if(fleet, plan)
    assert call("Verify", v1.Verification, plan=plan_json) == hostwave.verify(fleet, plan)
    assert call("Check", v1.CheckResult, request={"now": NOW}) == hostwave.check(fleet, now=NOW)
    diagnosis = call("Diagnose", v1.Diagnosis, request={"time": NOW, "now": NOW})
    assert diagnosis == hostwave.diagnose(fleet, time=NOW, now=NOW)


def test_a_simulation_streams_its_events_and_then_its_report(call, fleet, plan, run):
    stream = call("Simulate", plan=json.loads(plan.to_json()), seed=7).stdout
    *replies, last = json.loads(run("jq", "-s", ".", input=stream))
    events = []
    report = hostwave.simulate(fleet, plan, hostwave.Scenario(seed=7), on_event=events.append)
    assert [reply["event"]["message"] for reply in replies] == [event.message for event in events]
    assert v1.RunReport.from_json(json.dumps(last["report"])) == report


def test_bad_input_is_an_invalid_argument(call, fleet_file):
    # A path is text like any other, and opens no file.
    done = call("Plan", fleet=base64.b64encode(bytes(fleet_file)).decode())
    assert "InvalidArgument" in done.stderr
    assert "soon" in call("Plan", request={"policy": {"deadline": "soon"}}).stderr


def test_large_calls_deadlines_and_cancellation(full_python, address, tmp_path):
    (tmp_path / "large.json").write_text(json.dumps(small_fleet(serving=6, training=6000)))
    script = """
import sys, grpc
from hostwave.v1 import service_pb2, service_pb2_grpc
channel = grpc.insecure_channel(sys.argv[1], [("grpc.max_receive_message_length", -1)])
planner = service_pb2_grpc.PlannerStub(channel)
fleet = open(sys.argv[2], "rb").read()
assert len(fleet) > 4 << 20  # gRPC's default limit.
call = service_pb2.PlanCall(fleet=fleet, request={"now": {"seconds": 1803859200}})
plan = planner.Plan(call)
assert plan.seen.nodes == 6006
assert planner.Plan.future(call, timeout=0.001).code() == grpc.StatusCode.DEADLINE_EXCEEDED
stream = planner.Simulate(service_pb2.SimulateCall(fleet=fleet, plan=plan))
assert next(stream).HasField("event")
stream.cancel()
assert planner.Plan(call) == plan
"""
    full_python("-c", script, address, tmp_path / "large.json")


def test_any_address_but_loopback_needs_tls(cli):
    assert "not loopback" in cli("serve", "--listen", "0.0.0.0:0", status=2).stderr
    assert "--tls-ca" in cli("serve", "--tls-cert", "a", "--tls-key", "b", status=2).stderr


def test_tls_admits_only_clients_that_the_authority_signed(serving, grpcurl, run, tmp_path):
    for name in "server", "friend", "stranger":  # Each certificate is self-signed.
        run(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"),
        )
    flags = ["--tls-cert", tmp_path / "server.pem", "--tls-key", tmp_path / "server.key"]
    with serving(*flags, "--tls-ca", tmp_path / "friend.pem") as address:

        def admitted(*flags, timeout="1"):  # grpcurl retries until its timeout.
            return grpcurl("-connect-timeout", timeout, *flags, address, "list").returncode == 0

        def get_certificate_flags(name):
            return "-cert", tmp_path / f"{name}.pem", "-key", tmp_path / f"{name}.key"

        ca_flags = "-cacert", tmp_path / "server.pem"
        assert admitted(*ca_flags, *get_certificate_flags("friend"), timeout="30")
        assert not admitted(*ca_flags, *get_certificate_flags("stranger"))
        assert not admitted(*ca_flags)


@pytest.mark.parametrize("fatal", ["cordon", "evict", "start_maintenance"])
def test_a_plugin_that_dies_in_the_middle_of_a_run_loses_nothing(
    fatal, cli, conda_tool, root, tmp_path
):
    inventory, plan = tmp_path / "inventory.json", tmp_path / "plan.json"
    inventory.write_text(json.dumps(small_fleet(training=0) | {"now": 1803859200}))
    cli("plan", "-f", inventory, "--now", NOW, "--out", plan)
    # The example, which logs its repairs, and exits after an action, before its response.
    script = """
import os, sys, plugin
apply, repair, seen = plugin.Executor.Apply, plugin.Cluster.start_repair, []
def dying(self, action, context):
    result = apply(self, action, context)
    seen.append(action.WhichOneof("kind"))
    if seen.count(sys.argv[2]) == 3:
        os._exit(9)
    return result
def logged(self, node):
    repair(self, node)
    print(len(self.state["repairs"]), flush=True)
plugin.Executor.Apply, plugin.Cluster.start_repair = dying, logged
plugin.main(sys.argv[1], "127.0.0.1:0")
"""

    def run_through_plugin(fatal, status):
        with subprocess.Popen(
            [conda_tool("python", "python"), "-B", "-c", script, inventory, fatal],
            env=os.environ | {"PYTHONPATH": f"{root}/build/release/python:{root}/examples"},
            stdout=subprocess.PIPE,
            text=True,
        ) as plugin:
            try:
                flags = "--executor", plugin.stdout.readline().strip(), "--yes"
                done = cli(
                    "run",
                    "-",
                    "--journal",
                    tmp_path / "journal",
                    *flags,
                    input=plan.read_text(),
                    status=None,
                )
            finally:
                plugin.kill()
            assert done.returncode in status, done.stderr
            return [int(down) for down in plugin.stdout]

    down_at_once = run_through_plugin(fatal, status=(1, 2))
    assert hostwave.status(journal=tmp_path / "journal").units_done < 6
    down_at_once += run_through_plugin("never", status=(0,))

    assert (len(down_at_once), max(down_at_once)) == (6, 2)
    units = hostwave.status(journal=tmp_path / "journal").units
    assert {unit.outcome for unit in units} == {v1.Unit.Outcome.SUCCEEDED}
    after = hostwave.load(inventory)
    assert not after.select(pending=True)
    assert not any(node.cordoned or node.held_by for node in after.nodes.describe().nodes)
    assert all(pod.node for pod in after.pods().pods)
