"""Reading the live cluster, and each authentication method."""

import base64
import contextlib
import json
import select
import socket
import socketserver
import threading

import objects
import pytest


def names(cli, *flags, **options):
    return cli("nodes", "-o", "name", *flags, **options).stdout.split()


def test_a_snapshot_plans_as_the_live_cluster_does_and_holds_no_secret(api, gke, cli, tmp_path):
    gke.add_nodes(["a", "b", "c"])
    serving = objects.deployment("llama", 3, gpus=8)
    serving["metadata"]["annotations"] = {"note": "hunter2"}
    serving["spec"]["template"]["spec"]["containers"][0] |= {
        "env": [{"name": "KEY", "value": "hunter2"}],
        "command": ["serve", "--password=hunter2"],
    }
    api.create(serving, objects.pdb("llama", 1))
    gke.wait_for_pods(3)

    saved = tmp_path / "fleet.json"
    assert cli("snapshot", "--out", saved).stderr == ""
    assert "hunter2" not in saved.read_text() and api.token not in saved.read_text()
    live = json.loads(cli("plan", "-o", "json").stdout)
    again = cli("plan", "-f", saved, "--now", live["request"]["now"], "-o", "json")
    assert [wave["nodes"] for wave in json.loads(again.stdout)["waves"]] == [
        wave["nodes"] for wave in live["waves"]
    ]
    assert len(live["waves"]) == 3
    assert live["cluster"]["uid"] == api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]


def test_a_list_that_we_may_not_read_is_an_error(api, cli, tmp_path):
    unprivileged_config = api.write_kubeconfig(
        tmp_path / "config", {"token": api.token, "as": "nobody"}
    )
    done = cli("snapshot", "--kubeconfig", unprivileged_config, status=2)
    assert done.stdout == "" and "cannot list pods: HTTP 403" in done.stderr


def test_a_client_certificate_is_enough(api, cli, tmp_path):
    api.create(objects.node("a"))
    user = {
        "client-certificate": str(api.directory / "client.crt"),
        "client-key-data": base64.b64encode((api.directory / "client.key").read_bytes()).decode(),
    }
    assert names(cli, "--kubeconfig", api.write_kubeconfig(tmp_path / "config", user)) == ["a"]


@pytest.mark.parametrize(
    ("change", "trusted"),
    [
        ({"certificate-authority": None}, False),
        ({"certificate-authority": None, "insecure-skip-tls-verify": True}, True),
        ({"tls-server-name": "kubernetes.default"}, True),
        ({"tls-server-name": "other.invalid"}, False),
    ],
)
def test_the_servers_certificate_is_checked(api, cli, tmp_path, change, trusted):
    config = json.loads(api.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= change
    (tmp_path / "config").write_text(json.dumps(config))
    done = cli("snapshot", "--kubeconfig", tmp_path / "config", status=0 if trusted else 2)
    assert ("certificate" in done.stderr) != trusted


def test_with_no_file_and_no_kubeconfig_it_says_so(cli):
    assert "there is no kubeconfig at" in cli("nodes", status=2).stderr


class SocksHandler(socketserver.StreamRequestHandler):
    """Records each SOCKS5 destination name, and relays to the server's `api_port`."""

    rbufsize = 0

    def handle(self) -> None:
        _, method_count = self.rfile.read(2)
        self.rfile.read(method_count)
        self.wfile.write(b"\x05\x00")
        is_name = self.rfile.read(4)[3] == 3
        self.server.names.add(self.rfile.read(self.rfile.read(1)[0]) if is_name else None)
        self.request.recv(256)  # The rest of the request.
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        upstream = socket.create_connection(("127.0.0.1", self.server.api_port))
        peers = {self.request: upstream, upstream: self.request}
        with upstream, contextlib.suppress(ConnectionError):
            while True:
                source = select.select(list(peers), [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                peers[source].sendall(data)


@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
def test_a_socks5_proxy_resolves_the_host_name(api, cli, tmp_path, source):
    api.create(objects.node("a"))
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        proxy.names, proxy.api_port = set(), api.port
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        setting = {source: f"socks5://127.0.0.1:{proxy.server_address[1]}"}
        config = json.loads(api.kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        cluster["server"] = f"https://localhost:{api.port}"
        cluster["tls-server-name"] = "kubernetes.default"
        environment = {}
        (cluster if source == "proxy-url" else environment).update(setting)
        (tmp_path / "config").write_text(json.dumps(config))
        try:
            assert names(cli, "--kubeconfig", tmp_path / "config", env=environment) == ["a"]
        finally:
            proxy.shutdown()
    assert proxy.names == {b"localhost"}
