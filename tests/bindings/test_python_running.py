"""Simulating and running from Python, with executors and hooks written in it."""

import pickle
import warnings
from datetime import timedelta

import pytest
from small_fleet import NOW

import hostwave
from hostwave import v1


@pytest.fixture(scope="module")
def plan(fleet):
    return hostwave.plan(fleet, now=NOW)


class Faulty(hostwave.Simulator):
    """Raises `error` at the first request to maintain serve-0."""

    error = None

    def apply(self, action):
        if self.error and action.start_maintenance and "serve-0" in action.start_maintenance.nodes:
            error, self.error = self.error, None
            raise error
        return super().apply(action)


@pytest.fixture
def cluster(fleet, plan):
    """Its outages are short, since a run polls once in each simulated second."""
    outage = timedelta(minutes=2)
    return Faulty(fleet, plan, hostwave.Scenario(shortest_outage=outage, longest_outage=outage))


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


def test_a_simulation_agrees_with_the_command(fleet, plan, fleet_file, cli):
    report = hostwave.simulate(fleet, plan)
    command = ("simulate", "-", "-f", fleet_file, "-o", "json")
    assert report.ok
    assert report.to_json() == cli(*command, input=plan.to_json()).stdout
    printed = cli(*command[:-1], "commands", input=plan.to_json()).stdout
    assert hostwave.commands(fleet, plan) == printed
    assert pickle.loads(pickle.dumps(report)) == report
    assert report.summary.split()[0] in report._repr_html_()


def test_a_scenario_brings_faults(fleet, plan):
    assert not hostwave.simulate(fleet, plan, hostwave.Scenario(dead_host=1)).ok


def test_an_exception_in_a_callback_reaches_the_caller(fleet, plan):
    with pytest.raises(ZeroDivisionError):
        hostwave.simulate(fleet, plan, on_event=lambda event: 1 / 0)


def test_a_python_executor_runs_a_plan(plan, cluster, journal):
    drained = []
    report = hostwave.run(
        plan, cluster, journal=journal, before_drain=lambda call: drained.extend(call.nodes)
    )
    assert report.ok, report
    assert sorted(drained) == cluster.fleet().nodes.names
    assert not cluster.fleet().select(pending=True)
    assert cluster.audit().violations == []
    assert hostwave.status(journal=journal).state == v1.RunState.RUN_SUCCEEDED


def test_an_executors_exception_fails_only_its_unit(plan, cluster, journal):
    cluster.error = RuntimeError("the rack is locked")
    report = hostwave.run(plan, cluster, journal=journal)
    (failed,) = [unit for unit in report.units if unit.outcome == v1.Unit.Outcome.FAILED]
    assert [node.name for node in failed.nodes] == ["serve-0"]
    assert "RuntimeError: the rack is locked" in failed.message
    assert report.units_done == len(report.units) - 1

    cluster.resync()
    assert hostwave.abort(cluster, journal=journal).state == v1.RunState.RUN_ABORTED


def test_a_hooks_exception_holds_its_unit(plan, cluster, journal):
    def test_gpus(call):
        assert "serve-0" not in call.nodes, "NCCL is slow"

    report = hostwave.run(plan, cluster, journal=journal, after_return=test_gpus)
    assert report.held.cordoned_nodes == ["serve-0"]
    assert any("NCCL is slow" in unit.message for unit in report.units)


def test_a_resume_without_its_hook_needs_allow_missing_hooks(plan, cluster, journal):
    def fail_burn_in(call):
        raise RuntimeError("NCCL is slow")

    assert not hostwave.run(plan, cluster, journal=journal, after_return=fail_burn_in).ok
    cluster.resync()
    with pytest.raises(hostwave.Error, match="after-return"):
        hostwave.run(plan, cluster, journal=journal)
    assert hostwave.run(plan, cluster, journal=journal, allow_missing_hooks=True).ok

    progress = v1.Progress(before_drain_hook=True)
    with pytest.raises(hostwave.Error, match="before-drain"):
        hostwave.Runner(plan, progress)
    assert hostwave.Runner(plan, progress, allow_missing_hooks=True).report().units_waiting > 0


def test_a_stale_plan_warns_and_needs_allow_unlisted_jobs(root, journal):
    directory = root / "tests/data/regressions"
    plan = hostwave.load_plan(directory / "stale.plan.json")
    outage = timedelta(minutes=2)
    scenario = hostwave.Scenario(shortest_outage=outage, longest_outage=outage)
    cluster = hostwave.Simulator(hostwave.load(directory / "stale.json"), plan, scenario)
    with (
        pytest.warns(UserWarning, match="train-2"),
        pytest.raises(hostwave.Error, match="would stop Job default/ceo-demo"),
    ):
        hostwave.run(plan, cluster, journal=journal)
    assert not journal.exists()

    cluster.resync()
    calls = []
    with pytest.warns(UserWarning, match="Job default/ceo-demo"):
        hostwave.run(
            plan,
            cluster,
            journal=journal,
            allow_unlisted_jobs=True,
            before_drain=calls.append,
            after_return=calls.append,
        )
    assert [call.jobs for call in calls] == [["Job default/ceo-demo"]] * 2


def test_ctrl_c_stops_a_run_that_the_same_call_resumes(plan, cluster, journal):
    cluster.error = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        hostwave.run(plan, cluster, journal=journal)
    assert hostwave.status(journal=journal).state == v1.RunState.RUN_UNFINISHED
    cluster.resync()
    assert hostwave.run(plan, cluster, journal=journal).ok
    assert cluster.audit().violations == []


def test_resuming_a_paused_run_warns(plan, cluster, journal):
    cluster.error = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        hostwave.run(plan, cluster, journal=journal)
    hostwave.pause(journal=journal)
    cluster.resync()
    with pytest.raises(UserWarning, match="paused"), warnings.catch_warnings(action="error"):
        hostwave.run(plan, cluster, journal=journal)


def test_a_scheduler_can_drive_the_runner_and_keep_its_progress(plan, cluster):
    runner, until, answers = hostwave.Runner(plan), plan.start, {}
    for steps in range(1000):
        if steps == 10:  # It restarts.
            runner, answers = (
                hostwave.Runner(plan, pickle.loads(pickle.dumps(runner.progress()))),
                {},
            )
            cluster.resync()
        seen = cluster.observe(until)
        step = runner.step(seen, answers)
        answers = {action.id: cluster.apply(action) for action in step.actions}
        until = seen.now if answers else step.wake
        if step.finished:
            break
    assert steps > 10
    assert runner.report().ok
    assert cluster.audit().violations == []


def test_the_conformance_suite_rejects_an_executor_that_skips_actions(fleet, plan, cluster):
    class Lazy(hostwave.Simulator):
        def apply(self, action):
            return v1.ActionResult(outcome=v1.ActionResult.Outcome.DONE)

    assert hostwave.check_executor(cluster) == []
    assert hostwave.check_executor(Lazy(fleet, plan))


def test_the_live_cluster_is_the_kubeconfigs(plan, tmp_path):
    for call in hostwave.snapshot, hostwave.status, lambda **options: hostwave.run(plan, **options):
        with pytest.raises(hostwave.Error, match="absent"):
            call(kubeconfig=tmp_path / "absent")
