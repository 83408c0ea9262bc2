"""Executors, which apply actions: your own Executor, or the Simulator."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Protocol

from hostwave import _core, v1
from hostwave._fleet import Fleet
from hostwave._inputs import Objects, as_json


@dataclasses.dataclass(kw_only=True)
class Observation:
    """What has changed.

    Attributes:
        now: The executor's time, with its zone.
        changes: Kubernetes objects or watch events, in any form that `load` takes but a path.
        resync: `changes` holds every object, and replaces all that was known. True the first
            time, and whenever the executor has lost track.
        operations: Operations that an accepted action began, and that have changed.
    """

    now: datetime
    changes: Objects = b""
    resync: bool = False
    operations: Sequence[v1.Operation] = ()

    def _to_tuple(self) -> tuple[datetime, bytes, bool, Sequence[v1.Operation]]:
        return self.now, as_json(self.changes), self.resync, self.operations


class Executor(Protocol):
    """Observes the cluster and applies actions. Every safety rule is in the runner."""

    def observe(self, until: datetime | None) -> Observation:
        """Waits until something changes or `until` comes. It may return early with nothing.

        An exception stops the run, which can be resumed, and reaches the caller of `run`.
        """

    def apply(self, action: v1.Action) -> v1.ActionResult:
        """Applies one action. An exception becomes the failure of the action's unit.

        After a crash or an UNKNOWN result the same action comes again with the same id, and must
        not take effect twice.
        """


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class Adapter:
    """An Executor as the extension calls it."""

    def __init__(self, executor: Executor) -> None:
        self._observe = executor.observe
        self._apply = executor.apply

    def observe(self, until: datetime | None) -> tuple[object, ...]:
        return self._observe(until)._to_tuple()

    def apply(self, action: v1.Action) -> v1.ActionResult:
        try:
            return self._apply(action)
        except Exception as error:
            return v1.ActionResult(outcome=v1.ActionResult.Outcome.REFUSED, message=describe(error))


def check_executor(executor: Executor, *, node: str = "") -> list[str]:
    """Tests a new executor against the contract, and returns a message for each violation.

    It really drains and maintains `node`, by default the first with a pending event, so give it a
    test cluster.
    """
    return _core.check_executor(Adapter(executor), node)


@dataclasses.dataclass(kw_only=True)
class Scenario:
    """How a simulated cluster behaves. Each fault is a probability from 0 to 1.

    Attributes:
        seed: The same seed gives the same run.
        shortest_outage: From a trigger until the node is Ready again. Default 35 minutes.
        longest_outage: By default, just within the policy's maintenance time and margin.
        lost_reply: An action is done, and returns UNKNOWN.
        lost_request: An action is not done, and returns UNKNOWN or RETRY.
        slow_host: An outage takes three times as long.
        dead_host: An outage lasts until `Simulator.heal`.
        stock_out: A pool cannot be created.
        outside_drain: In each hour, someone drains a node for a while.
        scaling: In each hour, a workload gains or loses a replica.
        cancelled_event: In each hour, a maintenance event is cancelled.
    """

    seed: int = 1
    shortest_outage: timedelta | None = None
    longest_outage: timedelta | None = None
    lost_reply: float = 0
    lost_request: float = 0
    slow_host: float = 0
    dead_host: float = 0
    stock_out: float = 0
    outside_drain: float = 0
    scaling: float = 0
    cancelled_event: float = 0


class Simulator:
    """An Executor for tests: a cluster on a virtual clock, which starts at the plan's `now`."""

    def __init__(self, fleet: Fleet, plan: v1.Plan, scenario: Scenario | None = None) -> None:
        self._native = _core.Simulator(fleet._native, plan, scenario or Scenario())

    def observe(self, until: datetime | None) -> Observation:
        """Moves the clock to the next change, or to `until`."""
        now, changes, resync, operations = self._native.observe(until)
        return Observation(now=now, changes=changes, resync=resync, operations=operations)

    def apply(self, action: v1.Action) -> v1.ActionResult:
        """Applies one action, as Kubernetes or GKE would."""
        return self._native.apply(action)

    def resync(self) -> None:
        """Makes the next observation hold everything, as a run that resumes needs."""
        self._native.resync()

    def inject(self, objects: Objects) -> None:
        """Applies someone else's changes."""
        self._native.inject(as_json(objects))

    def heal(self) -> None:
        """Ends the faults: dead hosts come back, and scaled workloads to their size."""
        self._native.heal()

    def fleet(self) -> Fleet:
        """The cluster as it is now."""
        return Fleet(self._native.fleet())

    def audit(self) -> v1.Audit:
        """The simulator's independent record of what has happened, for any client."""
        return self._native.audit()
