"""A real Kubernetes control plane on loopback, with no kubelets, and a small client for it."""

import http.client
import json
import secrets
import socket
import ssl
import subprocess
import threading
import time

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,disruption"
# Owners come before what they own, so that nothing is re-created.
OWNERS_FIRST = (
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/statefulsets",
    "/apis/apps/v1/daemonsets",
    "/apis/batch/v1/jobs",
    "/apis/policy/v1/poddisruptionbudgets",
    "/api/v1/pods",
    "/api/v1/events",
)


def wait_until(condition, description, timeout=60):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {description}"
        time.sleep(0.02)
    return value


class ApiError(Exception):
    def __init__(self, code, text):
        super().__init__(f"{code}: {text}")
        self.code = code


def get_collection_path(resource):
    """The path that an object is created at."""
    version = resource["apiVersion"]
    namespace = resource["metadata"].get("namespace")
    return "".join(
        [
            f"/apis/{version}" if "/" in version else f"/api/{version}",
            f"/namespaces/{namespace}" if namespace else "",
            f"/{resource['kind'].lower()}s",
        ]
    )


class ControlPlane:
    """Its methods authenticate as an administrator, and are thread-safe."""

    def __init__(self, programs, directory):
        self.programs, self.directory = programs, directory
        self.token = secrets.token_hex(16)
        self.ca = directory / "certs/apiserver.crt"
        self.processes = {}
        self.local = threading.local()
        held = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
        self.etcd_port, self.peer_port, self.port = (s.getsockname()[1] for s in held)
        for listener in held:
            listener.close()
        self.kubeconfig = self.write_kubeconfig(directory / "kubeconfig", {"token": self.token})

    def start(self):
        self.start_etcd()
        self.start_api_server()
        self.start_controllers()

    def start_etcd(self):
        for command in (
            "openssl ecparam -genkey -name prime256v1 -noout -out sa.key",
            # An administrator's certificate, which is its own authority.
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes "
            "-subj /O=system:masters/CN=admin -keyout client.key -out client.crt",
        ):
            subprocess.run(command.split(), cwd=self.directory, check=True, capture_output=True)
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self.peer_port))
        self._spawn(
            "etcd",
            "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=50",
            f"--listen-client-urls={etcd} --advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        health = [self.programs / "etcdctl", "--endpoints", etcd, "endpoint", "health"]
        wait_until(lambda: subprocess.run(health, capture_output=True).returncode == 0, "etcd")

    def restart_api_server(self):
        """Kills the API server. The new one takes a new `expiring_token`, and rejects the old."""
        self.kill("kube-apiserver")
        self.start_api_server()

    def start_api_server(self):
        self.expiring_token = secrets.token_hex(16)
        users = (f"{token},admin,1,system:masters\n" for token in (self.token, self.expiring_token))
        (self.directory / "tokens.csv").write_text("".join(users))
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port} --cert-dir=certs",
            f"--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={self.port}",
            "--endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16",
            "--token-auth-file=tokens.csv --client-ca-file=client.crt --authorization-mode=RBAC",
            "--service-account-issuer=https://localhost --service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )
        wait_until(self._is_ready, "the API server")

    def start_controllers(self):
        common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0"
        limits = "--kube-api-qps=500 --kube-api-burst=1000"
        self._spawn("kube-controller-manager", common, limits, f"--controllers={CONTROLLERS}")
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "kubeconfig", "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
        }
        (self.directory / "scheduler.json").write_text(json.dumps(config))
        self._spawn("kube-scheduler", "--config=scheduler.json --secure-port=0")

    def kill(self, *programs):
        """Kills the named processes, or with no names all of them."""
        for program in programs or list(self.processes):
            process = self.processes.pop(program)
            process.kill()
            process.wait()

    def write_kubeconfig(self, path, user):
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.ca),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "user"}}],
            "users": [{"name": "user", "user": user}],
            "clusters": [{"name": "local", "cluster": cluster}],
        }
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *args):
        command = [self.programs / "kubectl", "--kubeconfig", self.kubeconfig, *args]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    def request(self, method, path, body=None):
        """Raises ApiError for a refusal, and OSError or HTTPException for no response."""
        for kept in (True, False):
            if not kept or not hasattr(self.local, "connection"):
                self.local.connection = self._connect()
            try:
                reply = self._send(self.local.connection, method, path, body)
                text = reply.read()
                break
            except (OSError, http.client.HTTPException):
                self.local.connection.close()
                if not kept:
                    raise
        if reply.status >= 300:
            raise ApiError(reply.status, text.decode())
        return json.loads(text)

    def get(self, path):
        return self.request("GET", path)

    def items(self, path):
        return self.get(path)["items"]

    def patch(self, path, body):
        return self.request("PATCH", path, body)

    def delete(self, path):
        """Deletes with no grace period. A missing object is not an error."""
        try:
            self.request(
                "DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            )
        except ApiError as error:
            if error.code != 404:
                raise

    def create(self, *resources):
        return [self.request("POST", get_collection_path(each), each) for each in resources]

    def watch(self, path, version):
        """The open connection, to shut down from another thread, and its reply."""
        connection = self._connect(timeout=None)
        query = f"?watch=true&resourceVersion={version}"
        return connection, self._send(connection, "GET", path + query, None)

    def clear(self):
        """Removes the nodes, and the workloads of the namespace `default`."""
        paths = ["/namespaces/default/".join(path.rsplit("/", 1)) for path in OWNERS_FIRST]

        def is_cleared():
            full = [path for path in ("/api/v1/nodes", *paths) if self.items(path + "?limit=1")]
            for path in full:
                self.delete(path)
            return not full

        wait_until(is_cleared, "an empty cluster")

    def _spawn(self, program, *flags):
        with open(self.directory / f"{program}.log", "ab") as log:
            self.processes[program] = subprocess.Popen(
                [self.programs / program, *" ".join(flags).split()],
                cwd=self.directory,
                stdout=log,
                stderr=log,
            )

    def _is_ready(self):
        for program, process in self.processes.items():
            assert process.poll() is None, (self.directory / f"{program}.log").read_text()[-2000:]
        time.sleep(0.1)
        try:
            connection = self._connect()
            with connection.sock:
                return self._send(connection, "GET", "/readyz", None).status == 200
        except (OSError, http.client.HTTPException):
            return False

    def _connect(self, timeout=60):
        ssl_context = ssl.create_default_context(cafile=self.ca)
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=ssl_context, timeout=timeout
        )
        connection.connect()
        return connection

    def _send(self, connection, method, path, body):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{kind}"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection.getresponse()
