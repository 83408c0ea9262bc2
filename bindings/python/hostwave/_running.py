"""Simulates and runs plans."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from datetime import datetime

from hostwave import _core, v1
from hostwave._executors import Adapter, Executor, Observation, Scenario, describe
from hostwave._fleet import Fleet
from hostwave._inputs import Path, as_path, check_path_exists

OnEvent = Callable[[v1.RunEvent], object]


@dataclasses.dataclass(frozen=True)
class HookCall:
    """A unit's call for a hook. After a crash the same call may come again, with the same id.

    Attributes:
        jobs: The jobs that the unit is about to stop, or has stopped: "Job research/train".
    """

    id: str
    run: str
    unit: str
    nodes: list[str]
    jobs: list[str] = dataclasses.field(default_factory=list)


Hook = Callable[[HookCall], object]


def _wrap_hook(hook: Hook | None) -> Callable[..., str | None] | None:
    """The hook as the extension calls it: it returns why it failed."""
    if hook is None:
        return None
    user_hook = hook

    def call(id: str, run: str, unit: str, nodes: list[str], jobs: list[str]) -> str | None:
        try:
            user_hook(HookCall(id, run, unit, nodes, jobs))
        except Exception as error:
            return describe(error)
        return None

    return call


def simulate(
    fleet: Fleet,
    plan: v1.Plan,
    scenario: Scenario | None = None,
    *,
    on_event: OnEvent | None = None,
) -> v1.RunReport:
    """Simulates a plan: the real runner against a simulated cluster."""
    return _core.simulate(fleet._native, plan, scenario or Scenario(), on_event)


def commands(fleet: Fleet, plan: v1.Plan, scenario: Scenario | None = None) -> str:
    """The actions of a simulation, as the kubectl and gcloud commands that do the same."""
    events: list[v1.RunEvent] = []
    simulate(fleet, plan, scenario, on_event=events.append)
    return _core.to_commands(events, fleet._native, plan)


def run(
    plan: v1.Plan,
    executor: Executor | None = None,
    *,
    journal: Path = "",
    kubeconfig: Path = "",
    context: str = "",
    allow_recreate: bool = False,
    allow_unlisted_jobs: bool = False,
    allow_missing_hooks: bool = False,
    before_drain: Hook | None = None,
    after_return: Hook | None = None,
    hook_threads: int = 0,
    metrics: str = "",
    on_event: OnEvent | None = None,
) -> v1.RunReport:
    """Runs a plan, with no confirmation prompt, and blocks until it ends. The same call resumes.

    A run that fails is a result. Ctrl-C stops the run where it is, and it can be resumed.
    If the cluster differs from the plan, a warning lists the differences first.

    Args:
        executor: Replaces the kubeconfig's cluster. It needs a `journal`.
        journal: The file that keeps the run's progress. By default each cluster has its own.
        allow_recreate: Without it, a plan that re-creates a pool is refused.
        allow_unlisted_jobs: Without it, a new run is refused if it would stop a job that the
            plan does not list.
        allow_missing_hooks: Without it, a resume is refused if it lacks a hook that the run had.
        before_drain: Called for each unit once it is cordoned. An exception fails the unit.
        after_return: The same, before the unit is released.
        hook_threads: How many hooks may run at once. With 0, the whole run waits for each.
        metrics: HOST:PORT, to serve Prometheus metrics at.
    """
    return _core.drive(
        plan,
        None if executor is None else Adapter(executor),
        as_path(journal),
        as_path(kubeconfig),
        context,
        on_event,
        allow_recreate,
        _wrap_hook(before_drain),
        _wrap_hook(after_return),
        hook_threads,
        metrics,
        allow_missing_hooks,
        allow_unlisted_jobs,
    )


def abort(
    executor: Executor | None = None,
    *,
    journal: Path = "",
    kubeconfig: Path = "",
    context: str = "",
    on_event: OnEvent | None = None,
) -> v1.RunReport:
    """Releases what a run that has stopped still owns, as `hostwave abort` does."""
    adapter = None if executor is None else Adapter(executor)
    location = as_path(journal), as_path(kubeconfig), context
    return _core.drive(None, adapter, *location, on_event, False, None, None, 0, "", False, False)


def _journal(journal: Path, kubeconfig: Path, context: str) -> str:
    return (
        check_path_exists(journal) if journal else _core.find_journal(as_path(kubeconfig), context)
    )


def status(*, journal: Path = "", kubeconfig: Path = "", context: str = "") -> v1.RunReport:
    """Where a run stands, in this process or another. By default, the cluster's last run."""
    return _core.status(_journal(journal, kubeconfig, context))


def pause(
    paused: bool = True, *, journal: Path = "", kubeconfig: Path = "", context: str = ""
) -> None:
    """While a run is paused no unit starts, and those in flight continue."""
    _core.set_paused(_journal(journal, kubeconfig, context), paused)


@dataclasses.dataclass(frozen=True)
class Step:
    """The output of one `Runner.step`.

    Attributes:
        changes: Store these, or `Runner.progress()`, durably before doing any action.
        actions: Answer each in a later step; its unit waits until then.
        wake: Step again by this time, and whenever there are changes or answers.
    """

    changes: v1.Progress
    actions: list[v1.Action]
    events: list[v1.RunEvent]
    wake: datetime | None
    finished: bool


class Runner:
    """Every decision of a run, for a scheduler that has a loop and a store of its own.

    It reads no clock and does nothing itself. `progress` is what an earlier Runner left. It
    calls no hook, so it refuses the progress of a run that had one, unless `allow_missing_hooks`.
    """

    def __init__(
        self,
        plan: v1.Plan,
        progress: v1.Progress | None = None,
        *,
        allow_recreate: bool = False,
        allow_missing_hooks: bool = False,
    ) -> None:
        self._native = _core.Runner(
            plan, progress or v1.Progress(), allow_recreate, allow_missing_hooks
        )

    def step(
        self, observation: Observation, answers: Mapping[str, v1.ActionResult] | None = None
    ) -> Step:
        """The first observation must be a resync. `answers` are by the id of their action."""
        return Step(*self._native.step(observation._to_tuple(), list((answers or {}).items())))

    def pause(self, paused: bool = True) -> None:
        """While it is paused no unit starts, and those in flight continue."""
        self._native.set_paused(paused)

    def abort(self) -> None:
        """Makes the following steps release what the run owns."""
        self._native.abort()

    def progress(self) -> v1.Progress:
        """All that the run must remember."""
        return self._native.progress()

    def report(self) -> v1.RunReport:
        """Where the run stands."""
        return self._native.report()
