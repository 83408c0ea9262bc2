"""Plans and runs host maintenance and upgrades of GPU and TPU nodes on GKE.

    fleet = hostwave.load("fleet.json")
    plan = hostwave.plan(fleet, fleet.select(pool="serve"), deadline="48h")
    plan.waves[0].nodes

Results are the dataclasses of `hostwave.v1`.
"""

from hostwave import v1
from hostwave._core import __version__
from hostwave._diagnosis import check, diagnose
from hostwave._errors import Error, InputError, NotFoundError
from hostwave._executors import Executor, Observation, Scenario, Simulator, check_executor
from hostwave._fleet import Fleet, NodeSet, load, snapshot
from hostwave._ledger import Ledger
from hostwave._planning import load_plan, plan, save_plan, verify, what_if
from hostwave._running import HookCall, Runner, Step, abort, commands, pause, run, simulate, status

__all__ = [
    "Error",
    "Executor",
    "Fleet",
    "HookCall",
    "InputError",
    "Ledger",
    "NodeSet",
    "NotFoundError",
    "Observation",
    "Runner",
    "Scenario",
    "Simulator",
    "Step",
    "__version__",
    "abort",
    "check",
    "check_executor",
    "commands",
    "diagnose",
    "load",
    "load_plan",
    "pause",
    "plan",
    "run",
    "save_plan",
    "simulate",
    "snapshot",
    "status",
    "v1",
    "verify",
    "what_if",
]
