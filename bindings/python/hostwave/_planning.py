"""Creates, analyzes, verifies, loads and saves plans."""

from __future__ import annotations

from hostwave import _core, v1
from hostwave._fleet import Fleet, NodeSet
from hostwave._inputs import (
    Duration,
    Names,
    Path,
    PolicyLike,
    Time,
    as_path,
    check_path_exists,
    read_request,
)


def plan(
    fleet: Fleet,
    nodes: NodeSet | None = None,
    *,
    selector: str = "",
    pool: Names | None = None,
    zone: Names | None = None,
    node: Names | None = None,
    taint: Names | None = None,
    accelerators: bool = False,
    pending: bool = False,
    due_within: Duration | None = None,
    strategy: str | None = None,
    start: Time | Duration | None = None,
    deadline: Time | Duration | None = None,
    batch_size: int | None = None,
    upgrade_to: str | None = None,
    assume_pending: bool = False,
    now: Time | None = None,
    policy: PolicyLike | None = None,
) -> v1.Plan:
    """Plans maintenance and upgrades. The keywords are the flags of `hostwave plan`.

    A plan that is late or leaves nodes blocked is a result, with `ok` false and a reason for each.

    Args:
        nodes: What to plan. Or give the filters of `Fleet.select`; with neither, it is every GPU
            and TPU node.
        strategy: "auto", "parallel" or "rolling".
        start: When the first wave may begin: a time, or a duration from `now`.
        deadline: When all must be done: a time, or a duration from `now`.
        batch_size: The maximum number of nodes that may be down at once.
        upgrade_to: Also upgrade the pools to this version; "auto" is GKE's recommendation.
        assume_pending: Plan nodes with no maintenance event as if they had one.
        now: Overrides the current time.
        policy: Floors, caps, windows and more. The keywords override it.
    """
    request = read_request(
        policy,
        selector=selector,
        pools=pool,
        zones=zone,
        nodes=node,
        taints=taint,
        accelerators=accelerators,
        pending=pending,
        due_within=due_within,
        strategy=strategy,
        start=start,
        deadline=deadline,
        batch_size=batch_size,
        upgrade_to=upgrade_to,
        assume_pending=assume_pending,
        now=now,
    )
    if nodes is not None:
        if not isinstance(nodes, NodeSet):
            raise TypeError("nodes must come from Fleet.select(); give names as node=")
        if request.selection not in (None, v1.Selection()):
            raise TypeError("give either nodes or filters, not both")
        request.selection = nodes._selection(fleet)
    return _core.plan(fleet._native, request)


def what_if(fleet: Fleet, plan: v1.Plan, budget: str = "", extra: int = 1) -> v1.WhatIf:
    """Plans again with one budget raised by `extra`.

    `budget` is a name from `plan.budgets`. By default it is the one that sets the lower bound.
    """
    return _core.what_if(fleet._native, plan.request or v1.PlanRequest(), budget, extra)


def verify(fleet: Fleet, plan: v1.Plan) -> v1.Verification:
    """Checks any plan against a fleet over time, with accounting of its own."""
    return _core.verify(fleet._native, plan)


def load_plan(path: Path) -> v1.Plan:
    """Reads what `save_plan` or `hostwave plan --out` wrote."""
    return _core.load_plan(check_path_exists(path))


def save_plan(plan: v1.Plan, path: Path) -> None:
    """Writes the whole plan for `hostwave run`, or leaves the file as it was."""
    _core.save_plan(plan, as_path(path))
