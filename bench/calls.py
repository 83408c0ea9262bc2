"""Times each call through Python and through gRPC, and prints the seconds as JSON.

usage: calls.py DUMP ADDRESS    (with grpcio, and `hostwave serve` at ADDRESS)
"""

import json
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import grpc

import hostwave
from hostwave.v1 import service_pb2, service_pb2_grpc

NOW = "2027-03-01T00:00:00Z"
MAX_SIMULATED_NODES = 15_000


class Stopwatch(dict[str, float]):
    def __call__(self, name: str, call: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = call()
        self[name] = time.perf_counter() - start
        return result


def through_python(dump: str, timed: Stopwatch) -> hostwave.Fleet:
    fleet: hostwave.Fleet = timed("load", lambda: hostwave.load(dump))
    timed("select", lambda: fleet.select(pending=True).names)
    timed("pods", fleet.pods)
    plan = timed("plan", lambda: hostwave.plan(fleet, now=NOW))
    timed("verify", lambda: hostwave.verify(fleet, plan))
    timed("check", lambda: hostwave.check(fleet, now=NOW))
    timed("diagnose", lambda: hostwave.diagnose(fleet, time=NOW, now=NOW))
    if len(fleet.nodes) <= MAX_SIMULATED_NODES:
        timed("simulate", lambda: hostwave.simulate(fleet, plan))
    return fleet


def through_grpc(fleet: hostwave.Fleet, address: str, timed: Stopwatch) -> None:
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    grpc.channel_ready_future(channel).result()
    planner = service_pb2_grpc.PlannerStub(channel)
    snapshot = fleet.to_json().encode()
    select = service_pb2.SelectCall(fleet=snapshot, selection={"pending": True})
    timed("select", lambda: planner.Select(select))
    call = service_pb2.PlanCall(fleet=snapshot)
    call.request.now.FromJsonString(NOW)
    now = call.request.now
    plan = timed("plan", lambda: planner.Plan(call))
    timed("verify", lambda: planner.Verify(service_pb2.VerifyCall(fleet=snapshot, plan=plan)))
    check = service_pb2.CheckCall(fleet=snapshot, request={"now": now})
    timed("check", lambda: planner.Check(check))
    diagnose = service_pb2.DiagnoseCall(fleet=snapshot, request={"time": now, "now": now})
    timed("diagnose", lambda: planner.Diagnose(diagnose))
    if len(fleet.nodes) <= MAX_SIMULATED_NODES:
        simulate = service_pb2.SimulateCall(fleet=snapshot, plan=plan)
        timed("simulate", lambda: deque(planner.Simulate(simulate), maxlen=1))


def main(dump: str, address: str) -> None:
    python, remote = Stopwatch(), Stopwatch()
    through_grpc(through_python(dump, python), address, remote)
    print(json.dumps({"Python": python, "gRPC": remote}))


if __name__ == "__main__":
    main(*sys.argv[1:])
