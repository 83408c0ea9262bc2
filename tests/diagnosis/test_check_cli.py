"""`hostwave check` on files."""

import json
import subprocess

import pytest


def check(cli, *files, status=0):
    return json.loads(
        cli("check", *(f"-f{path}" for path in files), "-o", "json", status=status).stdout
    )


@pytest.mark.parametrize(
    ("name", "nodes"),
    [("gke129-8xv100-32", 30), ("gke131-4xv100-1", 1), ("gke132-v100-8", 8)],
)
def test_real_untainted_nodes_are_one_finding(cli, real_files, name, nodes):
    result = check(cli, real_files / f"nodes-{name}.json")
    [finding] = result["findings"]
    assert finding["rule"] == "untainted-accelerators"
    assert finding["objects"][0] == "NodePool default-pool"
    assert len(finding["objects"]) == 1 + nodes
    assert "no pool without accelerators" in finding["fix"]
    assert "kubectl get pods -A -o json" in [it["command"] for it in result["unchecked"]]


def test_other_real_files_give_only_what_they_show(cli, real_files):
    found = {
        (path.name, finding["rule"])
        for pattern in ("p*", "cluster*")
        for path in real_files.glob(pattern)
        for finding in check(cli, path)["findings"]
    }
    assert found == {("pdb-k9s.json", "pdb-selects-nothing")}


def test_a_fix_keeps_an_odd_name_as_one_word(cli, tmp_path):
    pool = "it's $(odd)\n`name`"
    labels = {
        "cloud.google.com/gke-nodepool": pool,
        "cloud.google.com/gke-accelerator": "nvidia-l4",
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": labels}}
    (tmp_path / "node.json").write_text(json.dumps(node))
    [finding] = check(cli, tmp_path / "node.json")["findings"]
    script = "kubectl() { printf '%s|' \"$@\"; }\n" + finding["fix"]
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True)
    taint = "nvidia.com/gpu=present:NoSchedule"
    assert (
        done.stdout == f"taint|nodes|-l|cloud.google.com/gke-nodepool={pool}|{taint}|--overwrite|"
    )


def test_an_unknown_rule_cannot_be_silenced(cli, root):
    fleet = root / "examples/fleet.json"
    done = cli("check", "-f", fleet, "--policy", "-", input="silence: [no-such]", status=2)
    assert 'no rule "no-such"' in done.stderr


def test_the_well_run_example_has_no_findings(cli, root):
    done = cli("check", "-f", root / "examples/well-run.yaml", "--now", "2027-03-01T09:00Z")
    assert done.stdout == "No findings.\n"


def test_only_an_error_exits_with_1(cli, root, tmp_path):
    text = (root / "examples/well-run.yaml").read_text()
    for mutated, severity, status in (
        (text.replace("gracefulTermination: true", "gracefulTermination: false"), "WARNING", 0),
        (text.replace("maxUnavailable: 1", "maxUnavailable: 0"), "ERROR", 1),
    ):
        (tmp_path / "fleet.yaml").write_text(mutated)
        [finding] = check(cli, tmp_path / "fleet.yaml", status=status)["findings"]
        assert finding["severity"] == severity


@pytest.fixture
def check_regression(cli, root):
    """check_regression(name) gives the findings by rule, and the reasons for unchecked rules."""

    def run(name):
        path = root / f"tests/data/regressions/{name}.json"
        result = json.loads(cli("check", "-f", path, "--now=2027-03-01T09:00Z", "-ojson").stdout)
        findings = {finding["rule"]: finding for finding in result["findings"]}
        return findings, [entry["why"] for entry in result["unchecked"]]

    return run


def test_a_group_restart_limit_is_reported(check_regression):
    findings, _ = check_regression("lws-restart-limit")
    assert findings["group-restart-limit"]["objects"] == ["LeaderWorkerSet ml/m"]
    assert "maxGroupRestarts is 0" in findings["group-restart-limit"]["harm"]


def test_a_missing_leader_worker_set_is_listed_as_unchecked(cli, root, tmp_path):
    dump = json.loads((root / "tests/data/regressions/lws-restart-limit.json").read_text())
    dump["items"] = [item for item in dump["items"] if item["kind"] != "LeaderWorkerSet"]
    (tmp_path / "dump.json").write_text(json.dumps(dump))
    unchecked = {
        it["command"]: it["rules"] for it in check(cli, tmp_path / "dump.json")["unchecked"]
    }
    assert unchecked["kubectl get leaderworkersets -A -o json"] == ["group-restart-limit"]


def test_no_fix_changes_a_slurm_operators_pdb(check_regression):
    findings, _ = check_regression("slinky-busy")
    assert list(findings) == ["untainted-accelerators"]


def test_a_gpu_reservation_pod_is_ignored_and_its_sharers_use_a_gpu(check_regression):
    findings, _ = check_regression("kai-fraction")
    assert "gpu-reservation" not in json.dumps(findings)
    assert "cpu-pods-on-accelerators" not in findings and "serving-without-pdb" in findings


def test_a_dump_of_system_namespaces_lacks_pods(check_regression):
    _, reasons = check_regression("one-namespace-dump")
    assert "The input has pods of system namespaces only." in reasons
