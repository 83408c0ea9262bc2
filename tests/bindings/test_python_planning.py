"""Plans, the Ledger and findings in Python, and the results that they return."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from small_fleet import NOW, pod

import hostwave
from hostwave import v1


@pytest.fixture
def plan(fleet):
    return hostwave.plan(fleet, fleet.select(pool="serve"), deadline="48h", now=NOW)


def test_a_plan_holds_python_values(plan):
    assert [len(wave.nodes) for wave in plan.waves] == [2, 2, 2]
    assert plan.waves[0].start == datetime(2027, 3, 1, tzinfo=UTC)
    assert plan.request.policy.durations.maintenance == timedelta(hours=4)
    assert plan.tasks[0].kind is v1.Task.Kind.MAINTAIN
    assert plan.tasks[0].kind == "MAINTAIN"
    assert plan.sizing.maintenance_blocks == 12


def test_a_plan_prints_as_the_command_prints_it(plan, fleet_file, cli):
    command = ("plan", "-f", fleet_file, "--pool", "serve", "--deadline", "48h", "--now", NOW)
    assert f"{plan}\n" == cli(*command).stdout
    assert plan.to_json() == cli(*command, "-o", "json").stdout
    assert plan.to_html() == cli(*command, "-o", "html").stdout
    assert plan._repr_html_() in plan.to_html()


def test_a_repr_stays_short():
    wave = v1.Wave(nodes=list("abcdefgh"))
    assert repr(wave) == "Wave(nodes=['a', 'b', 'c', 'd', 'e', 'f', ... 2 more])"
    assert wave._repr_html_() is None


def test_results_compare_pickle_and_save(plan, fleet, tmp_path):
    assert pickle.loads(pickle.dumps(plan)) == plan
    assert v1.Plan.from_json(plan.to_json()) == plan
    hostwave.save_plan(plan, tmp_path / "plan.json")
    assert hostwave.load_plan(tmp_path / "plan.json") == plan
    assert plan != hostwave.plan(fleet, pool="serve", deadline="47h", now=NOW)
    with pytest.raises(hostwave.Error, match="version"):
        v1.Plan.from_json(dataclasses.replace(plan, format_version=2).to_json())


def test_the_protos_comments_are_the_classes_documentation():
    assert "lower_bound_waves: No plan of the same units has fewer waves." in v1.Plan.__doc__


def test_keywords_take_python_values(plan, fleet):
    now = datetime(2027, 3, 1, tzinfo=UTC)
    assert hostwave.plan(fleet, pool=["serve"], deadline=timedelta(days=2), now=now) == plan
    assert hostwave.plan(fleet, pool="serve", deadline=now + timedelta(days=2), now=now) == plan


def test_a_policy_is_a_class_a_dict_or_a_file(fleet, tmp_path):
    (tmp_path / "policy.yaml").write_text("caps: [{max_nodes: 1}]\ndurations: {margin: 2h}\n")
    margin = timedelta(hours=2)
    plans = [
        hostwave.plan(fleet, pool="serve", now=NOW, policy=policy)
        for policy in (
            v1.Policy(caps=[v1.Cap(max_nodes=1)], durations=v1.Durations(margin=margin)),
            {"caps": [{"max_nodes": 1}], "durations": {"margin": margin}},
            tmp_path / "policy.yaml",
            (tmp_path / "policy.yaml").read_bytes(),
        )
    ]
    assert len(plans[0].waves) == 6
    assert plans[0] == plans[1] == plans[2] == plans[3]


def test_a_plan_covers_exactly_the_set_that_it_is_given(fleet):
    some = fleet.select(pool="serve") - fleet.select(node="serve-0")
    planned = hostwave.plan(fleet, some, now=NOW)
    assert sorted(name for wave in planned.waves for name in wave.nodes) == some.names
    with pytest.raises(ValueError, match="empty"):
        hostwave.plan(fleet, some - some, now=NOW)
    with pytest.raises(TypeError, match="not both"):
        hostwave.plan(fleet, some, pool="train", now=NOW)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"deadline": "soon"}, hostwave.InputError, "soon"),
        ({"deadline": 48}, TypeError, "deadline cannot be 48"),
        ({"strategy": "fast"}, hostwave.InputError, "fast"),
        ({"policy": {"flors": []}}, hostwave.InputError, "flors"),
        ({"policy": v1.Policy(skip_nodes="serve-0")}, TypeError, "skip_nodes"),
        ({"policy": v1.Policy(caps=[v1.Floor()])}, TypeError, "Cap"),
        ({"policy": v1.Policy(strategy="FAST")}, ValueError, "FAST"),
    ],
)
def test_mistakes_name_their_cause(fleet, keywords, error, message):
    with pytest.raises(error, match=message):
        hostwave.plan(fleet, **keywords)


def test_what_if_raises_the_limiting_budget(plan, fleet):
    result = hostwave.what_if(fleet, plan)
    assert (result.budget, result.waves_before, result.waves) == ("PDB ml/llama", 3, 2)


def test_verify_sees_an_edited_plan(plan, fleet):
    assert hostwave.verify(fleet, plan).ok
    for task in plan.tasks:
        task.start, task.end = plan.tasks[0].start, plan.tasks[0].end
    kinds = {violation.kind for violation in hostwave.verify(fleet, plan).violations}
    assert v1.Violation.Kind.BUDGET_BROKEN in kinds


def test_the_ledger_admits_no_more_than_the_budget_from_many_threads(fleet):
    ledger = hostwave.Ledger(fleet)
    with ThreadPoolExecutor(6) as threads:
        admissions = list(threads.map(ledger.try_admit, fleet.select(pool="serve")))
    admitted = [result.nodes for result in admissions if result.admitted]
    refusal = next(result.refusal for result in admissions if not result.admitted)
    assert (len(admitted), refusal.reason) == (2, v1.Reason.BUDGET_SPENT)
    ledger.release(admitted[0])
    assert ledger.check(refusal.nodes).admitted


def test_a_negative_result_is_false(fleet, plan):
    ledger = hostwave.Ledger(fleet)
    assert [name for name in fleet.select(pool="serve") if ledger.try_admit(name)] == [
        "serve-0",
        "serve-1",
    ]
    assert plan and plan.waves[0] and hostwave.verify(fleet, plan)
    assert not hostwave.plan(fleet, deadline="1h", now=NOW)


def test_the_ledger_follows_changes(fleet):
    ledger = hostwave.Ledger(fleet)
    unready_pod = pod("llama-0", "serve-0", "llama", "ReplicaSet")
    unready_pod["status"]["conditions"][0]["status"] = "False"
    ledger.apply({"type": "MODIFIED", "object": unready_pod})
    assert {budget.name: budget.allowance for budget in ledger.budgets()}["PDB ml/llama"] == 1
    with pytest.raises(LookupError, match="serve-9"):
        ledger.check("serve-9")


def test_check_and_diagnose_agree_with_the_command(fleet, fleet_file, cli):
    common = ("-f", fleet_file, "--now", NOW, "-o", "json")
    result = hostwave.check(fleet, now=NOW)
    assert result.findings
    assert result.to_json() == cli("check", *common, status=None).stdout
    diagnosis = hostwave.diagnose(fleet, time=NOW, node="serve-0", now=NOW)
    assert diagnosis.verdict == v1.Diagnosis.Verdict.MAINTENANCE_COMING
    printed = cli("diagnose", *common, "--time", NOW, "--node", "serve-0", status=None).stdout
    assert diagnosis.to_json() == printed


def test_results_become_data_frames(full_python, fleet_file):
    script = f"""
import sys, hostwave
assert "pandas" not in sys.modules
fleet = hostwave.load(sys.argv[1])
plan = hostwave.plan(fleet, now="{NOW}")
assert fleet.nodes.to_pandas().groupby("pool").size().to_dict() == dict(serve=6, train=2)
assert plan.to_pandas()["start"].dt.year.tolist() == [2027] * 3
assert "PDB ml/llama" in plan.to_pandas("budgets")["name"].tolist()
assert plan.to_pandas("workloads")["replicas"].max() == 6
capped = dict(caps=[dict(max_nodes=plan.to_pandas("budgets")["allowance"].min() + 1)])
assert hostwave.plan(fleet, now="{NOW}", policy=capped).request.policy.caps[0].max_nodes > 1
assert "reason" in plan.to_pandas("blocked").columns
assert len(hostwave.check(fleet, now="{NOW}").to_pandas()["rule"]) > 0
"""
    full_python("-c", script, fleet_file)


def test_the_stubs_agree_with_the_module_and_current_mypy_accepts_both(full_python, root, tmp_path):
    config = root / "pyproject.toml"
    full_python("-m", "mypy", "--config-file", config, "-p", "hostwave", cwd=tmp_path)
    full_python("-m", "mypy.stubtest", "--mypy-config-file", config, "hostwave._core", cwd=tmp_path)
