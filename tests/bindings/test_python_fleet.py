"""Loading and selecting in Python."""

import json
import os
import pickle
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from small_fleet import NOW, node, pod

import hostwave

SERVE = [f"serve-{i}" for i in range(6)]


def test_every_kind_of_source_gives_the_same_fleet(fleet, fleet_file, objects):
    items = objects["items"]
    assert hostwave.load(str(fleet_file)) == fleet
    assert hostwave.load(fleet_file.read_bytes()) == fleet
    assert hostwave.load(yaml.safe_dump(objects).encode()) == fleet
    assert hostwave.load(bytearray(fleet_file.read_bytes())) == fleet
    for mode in "r", "rb":
        with fleet_file.open(mode) as opened:
            assert hostwave.load(opened) == fleet
    assert hostwave.load(objects) == fleet
    assert hostwave.load(items[:3], iter(items[3:])) == fleet
    assert hostwave.load(items[1:]) != fleet


def test_objects_in_memory_override_files(fleet_file):
    moved = hostwave.load(node("serve-0", "train"), fleet_file)
    assert "serve-0" in moved.select(pool="train")


def test_a_tilde_is_the_home_directory(fleet, fleet_file, monkeypatch):
    monkeypatch.setenv("HOME", str(fleet_file.parent))
    assert hostwave.load("~/fleet.json") == fleet


def test_text_for_a_path_and_paths_for_objects_say_what_to_pass(fleet, fleet_file):
    for call in hostwave.load, fleet.updated:
        with pytest.raises(TypeError, match="encode"):
            call(fleet_file.read_text())
    with pytest.raises(TypeError, match=r"load\(\*paths\)"):
        hostwave.load([str(fleet_file)])


def test_every_source_must_be_a_complete_dump_of_the_same_cluster(fleet_file):
    def page(name, more):
        items = [pod(name, "serve-0", "llama", "ReplicaSet")]
        return {"kind": "PodList", "metadata": {"continue": more}, "items": items}

    def cluster(uid):
        return {"kind": "Namespace", "metadata": {"name": "kube-system", "uid": uid}}

    assert len(hostwave.load(fleet_file, page("a", "more"), page("b", "")).pods().pods) == 10
    for sources, cause in [
        ([b""], "empty"),
        ([page("a", "more")], "one page"),
        ([page("a", "more"), node("new", "serve")], "one page"),
        ([cluster("a"), cluster("b")], "two clusters"),
    ]:
        with pytest.raises(hostwave.InputError, match=cause):
            hostwave.load(fleet_file, *sources)


def test_bad_sources_raise_what_python_would(tmp_path):
    with pytest.raises(FileNotFoundError):
        hostwave.load(tmp_path / "absent.json")
    (tmp_path / "cut.json").write_text('{"kind": "List", "items": [{"kind"')
    with pytest.raises(hostwave.InputError, match="cut.json"):
        hostwave.load(tmp_path / "cut.json")
    with pytest.raises(TypeError, match="not a Kubernetes object"):
        hostwave.load(object())
    with pytest.raises(TypeError, match="needs a source"):
        hostwave.load()


def test_select_agrees_with_the_command(fleet, fleet_file, cli):
    nodes = fleet.select("topology.kubernetes.io/zone", pool="serve", pending=True)
    assert list(nodes) == SERVE
    printed = cli("nodes", "-f", fleet_file, "--pool", "serve", "-o", "json").stdout
    assert nodes.describe().to_json() == printed
    assert f"{nodes}\n" == cli("nodes", "-f", fleet_file, "--pool", "serve").stdout


def test_times_may_be_datetimes_and_timedeltas(fleet):
    now = datetime(2027, 3, 1, tzinfo=UTC)
    assert len(fleet.select(due_within=timedelta(days=20), now=now)) == 8
    assert not fleet.select(due_within=timedelta(days=18), now=NOW)
    with pytest.raises(ValueError, match="no time zone"):
        fleet.select(due_within="1d", now=datetime(2027, 3, 1))


def test_fits_takes_a_file_or_an_object(fleet, tmp_path):
    pod_manifest = pod("new", "", "new", "Job")
    pod_manifest["spec"]["nodeSelector"] = {"cloud.google.com/gke-nodepool": "train"}
    (tmp_path / "pod.json").write_text(json.dumps(pod_manifest))
    assert fleet.select(fits=pod_manifest).names == ["train-0", "train-1"]
    assert fleet.select(fits=tmp_path / "pod.json") == fleet.select(pool="train")


def test_mistaken_filters_are_errors(fleet):
    with pytest.raises(hostwave.Error, match="sevre"):
        fleet.select(pool="sevre")
    with pytest.raises(ValueError, match="a in"):
        fleet.select("a in")
    with pytest.raises(ValueError, match="empty list"):
        fleet.select(pool=[])


def test_sets_combine_by_name_even_across_fleets(fleet, objects):
    backwards = hostwave.load(objects["items"][::-1])
    serve, first = fleet.select(pool="serve"), backwards.select(node=["serve-0", "train-0"])
    assert (serve & first).names == ["serve-0"]
    assert (serve - first).names == SERVE[1:]
    assert (serve | first).names == [*SERVE, "train-0"]


def test_updated_leaves_the_fleet_as_it_was(fleet):
    smaller = fleet.updated({"type": "DELETED", "object": node("train-1", "train")})
    assert ("train-1" in smaller.nodes, "train-1" in fleet.nodes) == (False, True)


def test_fleets_and_sets_pickle(fleet):
    for value in fleet, fleet.select(pool="serve"), fleet.nodes - fleet.nodes:
        assert pickle.loads(pickle.dumps(value)) == value
    assert repr(fleet) == "<Fleet: nodes 8, pods 8, PDBs 1>"


def test_pods_agree_with_the_command(fleet, fleet_file, cli):
    printed = cli("pods", "-f", fleet_file, "--pool", "train", "-o", "json", status=None).stdout
    assert fleet.pods(fleet.select(pool="train")).to_json() == printed
    assert len(fleet.pods().pods) == 8


def test_a_long_call_releases_the_gil_and_handles_ctrl_c(root, tmp_path):
    os.mkfifo(tmp_path / "endless.json")
    script = """
import hostwave, threading
def feed():  # Opening waits for the reader, so this goes on only if the GIL is free.
    global pipe
    pipe = open("endless.json", "w")
    print("reading", flush=True)
threading.Thread(target=feed).start()
try:
    hostwave.load("endless.json")
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(root / "build/release/python")},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert child.stdout.readline() == "reading\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "interrupted\n"
    assert child.returncode == 0


def test_the_official_clients_objects_load(full_python, fleet_file):
    script = """
import json, sys, types, hostwave
from kubernetes import client
items = json.load(open(sys.argv[1]))["items"]
def listed(kind):  # As the API server lists them: the items have no kind.
    found = [item | {"kind": None, "apiVersion": None} for item in items if item["kind"] == kind]
    reply = types.SimpleNamespace(data=json.dumps({"kind": kind + "List", "items": found}))
    return client.ApiClient().deserialize(reply, f"V1{kind}List")
nodes, pods, pdbs = map(listed, ["Node", "Pod", "PodDisruptionBudget"])
assert hostwave.load(nodes, pods.items, pdbs.items[0]) == hostwave.load(sys.argv[1])
try:
    hostwave.load(pods.to_dict())
except hostwave.InputError as error:
    print(error)
"""
    assert "to_dict()" in full_python("-c", script, fleet_file)
