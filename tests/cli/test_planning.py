"""From a dump to a verified plan and a simulated run."""

import json
import subprocess
from datetime import datetime, timedelta

import pytest
from dumps import NOW, RESERVED, node, service, write

VERSION = "1.34.1-gke.2037001"


def unwrap_stdout(done):
    """Returns standard output with its line wrapping removed."""
    return " ".join(done.stdout.split())


@pytest.fixture
def example(root):
    return root / "examples/fleet.json"


@pytest.fixture
def plan(cli):
    def make(fleet, *flags, status=0):
        done = cli("plan", "-f", fleet, "--now", NOW, "-o", "json", *flags, status=status)
        return json.loads(done.stdout)

    return make


@pytest.fixture
def hundred_nodes(tmp_path):
    return write(tmp_path / "nodes.json", [node(f"n{i:03}") for i in range(100)])


def test_demo_plans_verifies_and_simulates(root, binary):
    done = subprocess.run([root / "examples/demo.sh", binary], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    _, nodes, planned, verified, simulated = done.stdout.split("\n$ hostwave ")
    assert "system-1" not in nodes
    for result in planned, verified, simulated:
        assert result.splitlines()[1].startswith("YES")
    for pool in "train (4)", "serve (", "tpu-a (2)", "tpu-b (2)":
        assert pool in planned
    assert "0 budgets broken, 0 pods killed" in simulated


def test_example_splits_neither_slices_nor_the_training_job(plan, example):
    waves = [set(wave["nodes"]) for wave in plan(example)["waves"]]
    wave_of = {name: i for i, wave in enumerate(waves) for name in wave}
    assert len({wave_of[f"train-{i}"] for i in range(1, 5)}) == 1
    assert wave_of["tpu-a-1"] == wave_of["tpu-a-2"] != wave_of["tpu-b-1"] == wave_of["tpu-b-2"]
    assert "embed-3" not in wave_of


@pytest.mark.parametrize(
    "name, count", [("nodes-gke132-v100-8.json", 8), ("nodes-gke129-8xv100-32.json", 30)]
)
def test_real_dumps_plan_verify_and_simulate(cli, real_files, tmp_path, name, count):
    dump, saved = real_files / name, tmp_path / "plan.json"
    names = cli("nodes", "-f", dump, "--accelerators", "-o", "name").stdout.split()
    assert len(names) == count and names == sorted(names)

    empty_output = unwrap_stdout(cli("plan", "-f", dump))
    assert "pending" in empty_output and "--assume-pending" in empty_output

    cli("plan", "-f", dump, "--assume-pending", "--out", saved)
    cli("verify", saved, "-f", dump)
    report = json.loads(cli("simulate", saved, "-f", dump, "-o", "json").stdout)
    assert report["state"] == "RUN_SUCCEEDED"
    assert sorted(n["name"] for unit in report["units"] for n in unit["nodes"]) == names


def test_hundred_nodes_in_48_hours(cli, plan, hundred_nodes):
    flags = "--strategy", "rolling", "--deadline", "48h"
    result = plan(hundred_nodes, *flags)
    assert result["sizing"]["maintenanceBlocks"] == 12
    assert result["sizing"]["minBatchSize"] == 9
    sizes = [len(wave["nodes"]) for wave in result["waves"]]
    assert len(sizes) == 9 and max(sizes) <= 12 and sum(sizes) == 100
    last_start = datetime.fromisoformat(result["waves"][-1]["start"])
    assert last_start + timedelta(hours=5) <= datetime.fromisoformat(NOW) + timedelta(hours=48)

    table = unwrap_stdout(cli("plan", "-f", hundred_nodes, "--now", NOW, *flags))
    assert "12 blocks of 4 h, so batches of at least 9" in table
    assert "9 waves, so batches of at least 12" in table
    assert "Wed 2027-03-03 09:00 UTC holds" in table


def test_hundred_nodes_in_6_hours_is_not_ok(cli, plan, hundred_nodes, tmp_path):
    flags = "--strategy", "rolling", "--deadline", "6h"
    result = plan(hundred_nodes, *flags, "--out", tmp_path / "plan.json", status=1)
    assert max(len(wave["nodes"]) for wave in result["waves"]) <= 25
    table = unwrap_stdout(cli("plan", "-f", hundred_nodes, "--now", NOW, *flags, status=1))
    assert table.startswith("NO") and "is missed by" in table and "Fix:" in table
    assert cli("verify", tmp_path / "plan.json", "-f", hundred_nodes, status=1).stdout.startswith(
        "NO"
    )


@pytest.mark.parametrize(
    "per_zone, labels, method",
    [
        ((20, 20, 20), RESERVED, "SURGE"),
        ((21, 20, 20), RESERVED, "RECREATE"),
        ((21, 20, 20), None, "SURGE"),
    ],
)
def test_upgrade_method(plan, tmp_path, per_zone, labels, method):
    nodes = [
        node(f"{zone}{i}", zone=f"us-central1-{zone}", labels=labels)
        for zone, count in zip("abc", per_zone, strict=True)
        for i in range(count)
    ]
    dump = write(tmp_path / "nodes.json", nodes)
    [upgrade] = plan(dump, "--strategy", "parallel", "--upgrade-to", VERSION)["upgrades"]
    assert (upgrade["pool"], upgrade["method"]) == ("gpu", method)
    if method == "SURGE":
        assert upgrade["maxUnavailable"] == (20 if labels else 0)


def test_a_blocked_node_is_not_ok_and_has_a_fix(cli, tmp_path):
    items = service("lone", 1, minAvailable=1) + service("many", 4, maxUnavailable=2)
    dump = write(tmp_path / "fleet.json", items)
    table = unwrap_stdout(cli("plan", "-f", dump, "--now", NOW, status=1))
    assert "gpu (2)" in table
    assert "PDB serving/lone" in table.split("Blocked")[1] and "Fix:" in table

    pods = json.loads(cli("pods", "-f", dump, "-o", "json").stdout)["pods"]
    assert [pod["name"] for pod in pods if not pod["evictable"]] == ["lone-0"]
    assert "1 of 5 pods would stop a drain" in cli("pods", "-f", dump).stdout


def test_the_table_names_a_single_replica_that_will_be_out(cli, tmp_path):
    dump = write(tmp_path / "fleet.json", service("lone", 1, maxUnavailable=1))
    table = unwrap_stdout(cli("plan", "-f", dump, "--now", NOW))
    assert "with no second replica: StatefulSet serving/lone" in table


def test_what_if_raises_one_budget(cli, plan, tmp_path):
    dump = write(tmp_path / "fleet.json", service("llama", 6, maxUnavailable=1))
    answer = plan(dump, "--what-if", "limit")
    assert (answer["budget"], answer["wavesBefore"], answer["waves"]) == ("PDB serving/llama", 6, 3)
    assert plan(dump, "--what-if", "PDB serving/llama", "--raise-by", 2)["waves"] == 2
    assert "PDB nope" in cli("plan", "-f", dump, "--what-if", "PDB nope", status=2).stderr


def test_flags_override_the_policy_file(plan, hundred_nodes, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("strategy: rolling\nbatch_size: 50\ndurations: {margin: 2h}\n")
    result = plan(hundred_nodes, "--policy", policy, "--batch-size", 20)
    assert [len(wave["nodes"]) for wave in result["waves"]] == [20] * 5
    assert result["request"]["policy"]["durations"]["margin"] == "7200s"


def test_a_saved_plan_is_the_printed_one_and_reads_from_a_pipe(cli, example, tmp_path):
    saved = tmp_path / "plan.json"
    printed = cli("plan", "-f", example, "--now", NOW, "--out", saved, "-o=json").stdout
    assert saved.read_text() == printed
    cli("verify", "-f", example, "-", input=printed)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(cli, root, example, tmp_path, encoding):
    def resaved(text):
        (tmp_path / "saved").write_text(text, encoding=encoding, newline="\r\n")
        return tmp_path / "saved"

    policy = root / "examples/policy.yaml"
    command = "plan", "-f", example, "--now", NOW, "-o", "json", "--policy"
    clean = cli(*command, policy).stdout
    assert cli(*command, resaved(policy.read_text())).stdout == clean
    cli("verify", resaved(clean), "-f", example)


@pytest.mark.parametrize("with_pdb", [False, True])
@pytest.mark.parametrize("part, key", [("status", "conditions"), ("spec", "containers")])
def test_trimmed_pods_keep_their_budget(cli, tmp_path, part, key, with_pdb):
    items = service("llama", 8, maxUnavailable=2)
    for item in items:
        if item["kind"] == "Pod":
            del item[part][key]
    dump = write(tmp_path / "trimmed.json", items if with_pdb else items[:-1])
    plan = json.loads(cli("plan", "-f", dump, "--now", NOW, "-o", "json").stdout)
    assert [len(wave["nodes"]) for wave in plan["waves"]] == [2, 2, 2, 2]


def test_verify_rejects_a_plan_that_the_fleet_no_longer_allows(cli, tmp_path):
    saved = tmp_path / "plan.json"
    before = write(tmp_path / "before.json", service("llama", 4, maxUnavailable=2))
    after = write(tmp_path / "after.json", service("llama", 4, maxUnavailable=1))
    cli("plan", "-f", before, "--now", NOW, "--out", saved)
    assert "PDB serving/llama" in unwrap_stdout(cli("verify", saved, "-f", after, status=1))


def test_the_seed_alone_decides_a_simulation(cli, example, tmp_path):
    saved = tmp_path / "plan.json"
    cli("plan", "-f", example, "--now", NOW, "--out", saved)
    first, again, other = (
        cli("simulate", saved, "-f", example, "-o", "json", "--seed", seed).stdout
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert "kubectl" in cli("simulate", saved, "-f", example, "-o", "commands").stdout


def test_simulate_shows_how_a_stale_plan_differs(cli, root):
    data = root / "tests/data/regressions"
    stderr = cli("simulate", data / "stale.plan.json", "-f", data / "stale.json").stderr
    assert "ceo-demo" in stderr and "train-2" in stderr


def test_fits_keeps_the_nodes_that_admit_a_pod(cli, example, tmp_path):
    manifest = tmp_path / "pod.yaml"
    manifest.write_text("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: []}\n")
    command = "nodes", "-f", example, "--fits", manifest, "-o", "name"
    assert cli(*command, "--pool", "embed,serve").stdout == "embed-1\nembed-2\nembed-3\n"
    assert "admit the pod" in cli(*command, "--pool", "serve").stderr


def test_a_stored_plan_of_format_1_opens(cli, root):
    cli("verify", root / "tests/data/format-v1/plan.json", "-f", root / "examples/fleet.json")
