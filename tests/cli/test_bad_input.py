"""Bad input and usage, and output that cannot be written."""

import json
import os
import resource
import signal
import subprocess

import pytest
from dumps import NOW, node, pod, service, write


@pytest.fixture
def files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet = write(tmp_path / "fleet.json", service("llama", 4, maxUnavailable=1))
    cli("plan", "-f", fleet, "--now", NOW, "--out", "plan.json")
    plan = (tmp_path / "plan.json").read_text()
    invalid_node = node("bad-node") | {"spec": {"taints": "none"}}
    write(tmp_path / "wrong.json", [invalid_node])
    write(tmp_path / "other.json", [node("stranger")])
    texts = {
        "cut.json": fleet.read_text()[:700],
        "pod.json": json.dumps(pod("a", "b", "c")),
        "cut-plan.json": plan[: len(plan) // 2],
        "empty.json": "",
        "kind.yaml": "kind: poddisruptionbudget\nmetadata: {name: a}",
        "above.yaml": "spec: {nodeSelector: {a: b}, template: {spec: {containers: [{}]}}}",
        "snake.yaml": "spec: {node_selector: {a: b}, containers: [{}]}",
        "loose.yaml": "spec: {nodeAffinity: {}, containers: [{}]}",
        "date.yaml": "deadline: 2027-03-05",
        "mark.yaml": "\ufeff",
        "joined.yaml": "apiVersion: v1\nitems: []\nkind: List\n" * 2,
        "warned.json": 'Warning: deprecated\n{\n  "items": []\n}\n',
        "newer.json": json.dumps({"addedLater": 1} | json.loads(plan) | {"formatVersion": 2}),
        "zone.yaml": "windows: {days: Sat, time_zone: Mars/Olympus}",
        "typo.yaml": "floors:\n- {labels: [model], kep: 2}\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    "command, expected_fragments",
    [
        ("nodes -f cut.json", ["cut.json"]),
        ("nodes -f wrong.json", ["wrong.json", "bad-node", "taints"]),
        ("nodes -f joined.yaml", ["joined.yaml", "line 4", "---"]),
        ("nodes -f warned.json", ["warned.json", "warning"]),
        ("nodes -f kind.yaml", ["kind.yaml", "spelt PodDisruptionBudget"]),
        ("nodes -f fleet.json --fits above.yaml", ["spec.nodeSelector", "beside `containers`"]),
        ("nodes -f fleet.json --fits snake.yaml", ["snake.yaml", "spelt nodeSelector"]),
        ("nodes -f fleet.json --fits loose.yaml", ["spec.nodeAffinity", "under `affinity`"]),
        ("nodes -f absent.json", ["absent.json", "No such file"]),
        ("nodes -f fleet.json -l a=(", ["a=("]),
        ("nodes -f fleet.json --due-within 14", ["due-within", "14d"]),
        ("plan -f fleet.json --pool nope", ["nope", "gpu"]),
        ("plan -f fleet.json --pool gpu,", ["empty name"]),
        ("plan -f fleet.json --deadline friday", ["deadline", "friday"]),
        ("plan -f fleet.json --now 2027-03-01T09:00", ["now", "offset"]),
        ("plan -f fleet.json --batch-size 0", ["batch-size", "less than 1"]),
        ("plan -f fleet.json --strategy fast", ["fast", "rolling"]),
        ("plan -f fleet.json --policy typo.yaml", ["typo.yaml", "floors[0]", "mean keep?"]),
        ("plan -f fleet.json --policy zone.yaml", ["zone.yaml", "windows[0]", "Mars/Olympus"]),
        ("plan -f fleet.json --policy empty.json", ["empty.json", "is empty"]),
        ("plan -f fleet.json --policy mark.yaml", ["mark.yaml", "is empty"]),
        ("plan -f fleet.json --policy date.yaml", ["date.yaml", "deadline", "offset"]),
        ("plan -f fleet.json --out fleet.json", ["overwrite", "fleet.json"]),
        ("plan -f fleet.json --out absent/plan.json", ["absent/plan.json"]),
        ("plan -f fleet.json --dedline 4h", ["--dedline", "plan --help"]),
        ("verify pod.json -f fleet.json", ["pod.json", "not a plan", "Kubernetes object"]),
        ("verify empty.json -f fleet.json", ["empty.json", "not a plan"]),
        ("verify cut-plan.json -f fleet.json", ["cut-plan.json", "line "]),
        ("verify newer.json -f fleet.json", ["newer.json", "format version 2"]),
        ("verify -f fleet.json", ["PLAN"]),
        ("simulate pod.json -f fleet.json", ["pod.json", "not a plan"]),
        ("simulate plan.json -f other.json", ["plan.json", "llama-"]),
        ("frobnicate", ["unknown command: frobnicate"]),
        ("", ["Usage"]),
    ],
)
def test_exit_2_names_the_cause(cli, files, command, expected_fragments):
    done = cli(*command.split(), status=2)
    assert done.stdout == ""
    assert all(fragment in done.stderr for fragment in expected_fragments), done.stderr


@pytest.mark.parametrize("flag", ["--policy", "--pool", "--deadline", "--out"])
def test_an_unset_shell_variable_is_not_taken_for_no_flag(cli, files, flag):
    assert flag in cli("plan", "-f", "fleet.json", flag, "", status=2).stderr


@pytest.mark.parametrize("command", ["nodes", "pods", "plan"])
def test_an_empty_selection_says_why(cli, files, command):
    assert "team=none" in cli(command, "-f", "fleet.json", "-l", "team=none").stderr


def test_input_puts_no_control_character_on_the_terminal(cli, tmp_path):
    dump = write(tmp_path / "fleet.json", service("a\x1b[2J", 1, pool="b\x07", minAvailable=1))
    for command in ["nodes"], ["nodes", "-o", "name"], ["pods"], ["plan"], ["plan", "--pool", "x"]:
        done = cli(*command, "-f", dump, status=None)
        printed = done.stdout + done.stderr
        assert "\\x" in printed and printed.replace("\n", "").isprintable(), printed


def test_a_closed_pipe_ends_quietly_and_the_plan_is_still_saved(binary, files):
    reader, writer = os.pipe()
    os.close(reader)
    command = [binary, "plan", "-f", "fleet.json", "--now", NOW, "--out", "again.json"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    assert (files / "again.json").read_text() == (files / "plan.json").read_text()


def test_a_full_disk_under_standard_output_is_an_error(binary, files):
    with open("/dev/full", "w") as full:
        command = [binary, "plan", "-f", "fleet.json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "No space left" in done.stderr


def test_a_write_that_fails_half_way_keeps_the_old_plan(cli, files):
    def allow_small_files_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    before = {path: path.read_bytes() for path in files.iterdir()}
    command = "plan", "-f", "fleet.json", "--out", "plan.json"
    assert "plan.json" in cli(*command, status=2, preexec_fn=allow_small_files_only).stderr
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_running_out_of_memory_is_an_error_and_no_crash(cli, files):
    def allow_little_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))

    done = cli("verify", "/dev/zero", "-f", "fleet.json", status=2, preexec_fn=allow_little_memory)
    assert "out of memory" in done.stderr
