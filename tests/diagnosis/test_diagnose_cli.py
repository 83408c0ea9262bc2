"""`hostwave diagnose` against a loopback Logging and Monitoring, and on their exports."""

import http.server
import json
import re
import subprocess
import threading
import urllib.parse
from datetime import UTC, datetime

import pytest

NOW = "2027-03-01T09:00:00Z"
TERMINATION_TIME = "2027-03-01T03:10:00Z"
EPOCH = int(datetime(2027, 3, 1, 3, 10, tzinfo=UTC).timestamp())
CLUSTER_FLAGS = ("--project", "acme", "--location", "us-central1", "--cluster", "prod")
LITERAL = re.compile(r'"(?:[^"\\]|\\.)*"')


class Services(http.server.BaseHTTPRequestHandler):
    """Logging gives an empty page first, as it may, and then one entry a page."""

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.filters.append(query["filter"])
        assert (self.path, query["resourceNames"]) == ("/v2/entries:list", ["projects/acme"])
        if self.server.refusals:
            code = self.server.refusals.pop(0)
            return self.reply({"error": {"code": code, "message": f"refused with {code}"}}, code)
        page = int(query.get("pageToken", 0))
        reply = {"entries": [self.server.entries[page - 1]]} if page else {}
        if page < len(self.server.entries):
            reply["nextPageToken"] = str(page + 1)
        self.reply(reply)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        assert path == "/v1/projects/acme/location/global/prometheus/api/v1/query_range"
        self.server.queries.append(urllib.parse.parse_qs(query)["query"][0])
        self.reply(matrix(self.server.series))

    def reply(self, body, code=200):
        assert self.headers["Authorization"] == "Bearer secret"
        text = json.dumps(body).encode()
        self.send_response(code)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *args):
        pass


@pytest.fixture
def google(monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Services) as server:
        vars(server).update(entries=[], series=[], refusals=[], filters=[], queries=[])
        for api in ("LOGGING", "MONITORING"):
            url = f"http://127.0.0.1:{server.server_port}/"
            monkeypatch.setenv(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api}", url)
        monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "secret")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def matrix(series):
    return {"status": "success", "data": {"resultType": "matrix", "result": series}}


def count(kind, reason):
    labels = {"cluster_name": "prod", "node_name": "gpu-a", "interruption_type": kind}
    return {"metric": labels | {"interruption_reason": reason}, "values": [[EPOCH + 60, "1"]]}


def audit(method, message=""):
    return {
        "timestamp": "2027-03-01T03:08:00.5Z",
        "logName": "projects/acme/logs/cloudaudit.googleapis.com%2Fsystem_event",
        "resource": {"type": "gce_instance"},
        "protoPayload": {
            "methodName": f"compute.instances.{method}",
            "resourceName": "projects/acme/zones/us-central1-a/instances/gpu-a",
            "status": {"message": message},
        },
    }


def gke_log(kind, **fields):
    labels = {"cluster_name": "prod", "node_name": "gpu-a", "nodepool_name": "gpu"}
    return {
        "timestamp": "2027-03-01T02:55:00Z",
        "resource": {"type": kind, "labels": labels},
    } | fields


def fleet(node="gpu-a", pool="gpu", pending=False, ended=None, spot=False):
    labels = {
        "cloud.google.com/gke-nodepool": pool,
        "cloud.google.com/gke-accelerator": "nvidia-l4",
    }
    if spot:
        labels["cloud.google.com/gke-spot"] = "true"
    if pending:
        labels["cloud.google.com/scheduled-maintenance-time"] = str(EPOCH + 7 * 86400)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "controller": True}
    pod = {
        "kind": "Pod",
        "metadata": {"namespace": "ml", "name": "train-0", "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "main"}]},
        "status": {"phase": "Failed"},
    }
    if ended:
        end = {"reason": ended[0], "exitCode": ended[1], "finishedAt": TERMINATION_TIME}
        pod["status"]["containerStatuses"] = [{"name": "main", "state": {"terminated": end}}]
    items = [{"kind": "Node", "metadata": {"name": node, "labels": labels}}, pod]
    return {"kind": "List", "items": [{"apiVersion": "v1"} | item for item in items]}


@pytest.fixture
def save(tmp_path):
    def write(name, value):
        (tmp_path / name).write_text(json.dumps(value))
        return tmp_path / name

    return write


@pytest.fixture
def diagnose(cli, save):
    def run(*flags, cluster=None, time=TERMINATION_TIME, status=0):
        dump = save("fleet.json", cluster or fleet())
        time_flags = ("--time", time, "--now", NOW, "-f", dump, "-o", "json")
        return json.loads(
            cli("diagnose", *CLUSTER_FLAGS, *time_flags, *flags, status=status).stdout
        )

    return run


MAINTENANCE = count("MaintenanceEvent", "HW/SW Maintenance")
STARTED = audit("upcomingMaintenance", "Maintenance window has started for this instance.")
ANNOUNCED = audit("upcomingMaintenance", "Maintenance is scheduled for this instance.")
EVENT = gke_log("k8s_node", jsonPayload={"reason": "TerminateOnHostMaintenance"})
UPGRADE = gke_log("gke_nodepool", protoPayload={"metadata": {"operationType": "UPGRADE_NODES"}})
CRASH = {"ended": ("Error", 1)}
SPOT = {"spot": True}
CAUSED = ("CAUSED_BY_MAINTENANCE", "HOST_MAINTENANCE")


@pytest.mark.parametrize(
    ("entries", "series", "cluster", "expected"),
    [
        ([STARTED, audit("terminateOnHostMaintenance")], [MAINTENANCE], CRASH, CAUSED),
        ([ANNOUNCED, STARTED], [], {}, CAUSED),
        ([EVENT], [], {}, CAUSED),
        ([], [MAINTENANCE], {}, CAUSED),
        ([ANNOUNCED], [], {"pending": True}, ("MAINTENANCE_COMING", "NONE")),
        ([audit("preempted")], [], CRASH | SPOT, ("ANOTHER_CAUSE", "PREEMPTION")),
        ([], [count("PreemptionEvent", "Eviction")], SPOT, ("ANOTHER_CAUSE", "PREEMPTION")),
        ([audit("hostError")], [], CRASH, ("ANOTHER_CAUSE", "HOST_ERROR")),
        ([], [count("TerminationEvent", "AutoRepair")], {}, ("ANOTHER_CAUSE", "AUTO_REPAIR")),
        ([UPGRADE], [MAINTENANCE], CRASH, ("ANOTHER_CAUSE", "UPGRADE")),
        ([], [], {"ended": ("OOMKilled", 137)}, ("ANOTHER_CAUSE", "OUT_OF_MEMORY")),
        ([], [], CRASH, ("ANOTHER_CAUSE", "APPLICATION")),
        ([], [count("TerminationEvent", "Defragmentation")], {}, ("ANOTHER_CAUSE", "OTHER")),
        ([audit("migrateOnHostMaintenance")], [], {}, ("RULED_OUT", "NONE")),
        ([], [], {}, ("RULED_OUT", "NONE")),
    ],
)
def test_services_and_their_exports_agree(
    diagnose, google, save, entries, series, cluster, expected
):
    google.entries, google.series = entries, series
    live = diagnose("--workload=ml/train", "--ask-google", cluster=fleet(**cluster))
    assert (live["verdict"], live["cause"]) == expected
    exports = [f"--evidence={save(*it)}" for it in (("log", entries), ("counts", matrix(series)))]
    offline = diagnose(
        "--workload=ml/train", "--exported-since=2d", *exports, cluster=fleet(**cluster)
    )
    del offline["request"]["exportedSince"]
    assert offline == live


def test_a_preemption_of_a_node_that_is_not_spot_cannot_tell(cli, root):
    inputs = root / "tests/data/regressions"
    done = cli(
        "diagnose",
        *("-f", inputs / "preempted-not-spot.json", "--node=tpu-0", "-ojson"),
        *("--evidence", inputs / "preempted-not-spot.log.json"),
        *("--time", TERMINATION_TIME, "--now", NOW, "--exported-since=2027-03-01T00:00Z"),
        status=1,
    )
    result = json.loads(done.stdout)
    assert result["verdict"] == "CANNOT_TELL"
    assert "not Spot" in result["summary"]


def test_refused_logging_cannot_tell(diagnose, google, save):
    google.refusals = [403]
    refusal = save("log", {"error": {"code": 403, "message": "refused with 403"}})
    exports = (f"--evidence={refusal}", f"--evidence={save('counts', matrix([]))}")
    for flags in (["--ask-google"], [*exports, "--exported-since=2d"]):
        result = diagnose(*flags, cluster=fleet(pending=True), status=1)
        assert result["verdict"] == "CANNOT_TELL"
        assert any("refused with 403" in gap["why"] for gap in result["gaps"])


def test_a_time_older_than_the_evidence_cannot_tell(diagnose, google, save):
    exports = [
        f"--evidence={save(*it)}" for it in (("log", [STARTED]), ("counts", matrix([MAINTENANCE])))
    ]
    for flags, time in (
        (["--ask-google"], "60d"),
        (exports, "1d"),
        ([*exports, "--exported-since=2d"], "3d"),
    ):
        result = diagnose(*flags, time=time, status=1)
        assert result["verdict"] == "CANNOT_TELL"
        assert any("reaches back only to" in gap["why"] for gap in result["gaps"])


def test_retries_after_an_exhausted_quota(diagnose, google):
    google.refusals = [429]
    assert diagnose("--ask-google")["verdict"] == "RULED_OUT"


def test_leaves_half_the_quota_and_says_that_it_stopped(diagnose, google):
    google.entries = [ANNOUNCED] * 100
    assert diagnose("--ask-google", status=1)["verdict"] == "CANNOT_TELL"
    assert len(google.filters) == 30


@pytest.mark.parametrize("subject", ["node", "pool"])
def test_a_name_stays_inside_its_literal(diagnose, google, subject):
    def get_query_shapes(name):
        cluster = fleet(**{subject: name}, pending=True)
        result = diagnose("--ask-google", f"--{subject}={name}", cluster=cluster)
        queries = [google.filters[-1], google.queries[-1], " ".join(result["queries"])]
        for query in queries:
            assert name in map(json.loads, LITERAL.findall(query))
        return [LITERAL.sub("_", query) for query in queries]

    assert get_query_shapes('a\\"} or up{b="\n") OR ("\\') == get_query_shapes("plain")


def test_the_export_commands_send_the_same_queries(diagnose, google):
    name = """it's "$(odd)" `name`"""
    diagnose("--ask-google", f"--node={name}", cluster=fleet(name))
    gaps = diagnose(f"--node={name}", cluster=fleet(name), status=1)["gaps"]
    commands = {gap["source"]: gap["command"] for gap in gaps}
    echo = 'gcloud() { printf \'%s\\n\' "$@"; }; curl() { gcloud "$@"; }; '
    words = {
        source: subprocess.check_output(
            ["sh", "-c", echo + commands[source]], text=True
        ).splitlines()
        for source in ("AUDIT_LOG", "METRICS")
    }
    assert google.filters[0] in words["AUDIT_LOG"]
    assert "query=" + google.queries[0] in words["METRICS"]


def test_names_all_missing_context_at_once(cli, google):
    done = cli("diagnose", "--location", "us-central1", status=2)
    assert "needs project, cluster, time" in done.stderr
    assert not google.filters


def test_takes_its_context_from_the_kubeconfig(cli, google, save):
    name = "gke_acme_us-central1_prod"
    config = {
        "current-context": "mine",
        "contexts": [{"name": "mine", "context": {"cluster": name}}],
        "clusters": [
            {"name": name, "cluster": {"server": f"http://127.0.0.1:{google.server_port}"}}
        ],
    }
    done = cli("diagnose", "--kubeconfig", save("kubeconfig", config), status=2)
    assert done.stderr.endswith("needs time\n")


def test_the_table_gives_the_three_protections_and_the_query(cli, save):
    exported = ("-f", save("fleet", fleet()), "--evidence", save("log", [STARTED]))
    text = cli("diagnose", "--time", TERMINATION_TIME, "--now", NOW, *exported).stdout
    assert text.startswith("Verdict: caused by maintenance\n")
    for part in ("graceful termination", "opportunistic maintenance", "PodDisruptionBudget"):
        assert f"] {part}." in text
    assert 'interruption_reason="HW/SW Maintenance"' in text
