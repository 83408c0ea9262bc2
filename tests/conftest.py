"""What every Python test shares: the built command, and an isolated environment."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("HOSTWAVE_BINARY", ROOT / "build/release/bin/hostwave"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TOOLS = Path(os.environ.get("HOSTWAVE_TOOLS", CACHE / "hostwave"))
IN_CI = bool(os.environ.get("CI"))

# Programs that could reach a real cluster or project, and so are kept off PATH.
CLOUD_PROGRAMS = ("kubectl", "gcloud", "gke-gcloud-auth-plugin", "gsutil", "bq")
GOOGLE_APIS = ("COMPUTE", "CONTAINER", "LOGGING", "MONITORING")
KEPT_VARIABLES = ("CI", "TMPDIR", "ASAN_OPTIONS", "UBSAN_OPTIONS", "PYTEST_CURRENT_TEST")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Replaces os.environ with one from which no real cluster or cloud can be reached."""
    programs = tmp_path_factory.mktemp("path")
    found = {program.name: program for program in Path("/usr/bin").iterdir()}
    found["cmake"] = shutil.which("cmake")  # Debian's is too old.
    for name, program in found.items():
        if not name.startswith(CLOUD_PROGRAMS):
            (programs / name).symlink_to(program)

    # A port that is bound and never listens refuses every connection.
    with socket.socket() as unlistening_socket, pytest.MonkeyPatch.context() as patch:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening_socket.getsockname()[1]}"
        for name in os.environ.keys() - KEPT_VARIABLES:
            patch.delenv(name)
        variables = {
            "PATH": f"{BINARY.parent}:{programs}",
            "HOME": str(tmp_path_factory.mktemp("home")),
            "LANG": "C.UTF-8",
            "HOSTWAVE_TOOLS": str(TOOLS),
            "GCE_METADATA_HOST": address,
            "GCE_METADATA_IP": address,
            "GCE_METADATA_ROOT": address,
        }
        for api in GOOGLE_APIS:
            variables[f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api}"] = f"http://{address}/"
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def empty_home(isolated_environment, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def binary():
    assert BINARY.exists(), f"{BINARY} is missing: run ./dev build"
    return BINARY


@pytest.fixture(scope="session")
def cli(binary):
    """cli("plan", "-f", path, status=1) runs the command and checks its exit status.

    `status=None` accepts any, and `env` adds to the isolated environment.
    """

    def run(*args, status=0, env=None, timeout=120, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            [binary, *map(str, args)],
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
            timeout=timeout,
            **options,
        )
        assert status in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        )
        return done

    return run


@pytest.fixture(scope="session")
def conda_tool():
    """conda_tool("kubernetes", "etcd") is the path of a program that ./dev installs."""

    def find(tool_set, name):
        path = TOOLS / tool_set / "bin" / name
        if not path.exists():
            fail_or_skip = pytest.fail if IN_CI else pytest.skip
            fail_or_skip(f"{path} is missing: put micromamba or conda on PATH and run ./dev test")
        return path

    return find


@pytest.fixture(scope="session")
def real_files():
    """Published dumps of real clusters, which are not ours to distribute."""
    path = ROOT.parent / "shared/real-files"
    if not path.is_dir():
        pytest.skip(f"no dumps of real clusters in {path}")
    return path
