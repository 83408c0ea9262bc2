"""A small fleet, and the tools, for the tests of the bindings."""

import contextlib
import json
import os
import re
import subprocess

import pytest
from small_fleet import small_fleet


@pytest.fixture
def objects():
    return small_fleet()


@pytest.fixture(scope="session")
def fleet_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("fleet") / "fleet.json"
    path.write_text(json.dumps(small_fleet()))
    return path


@pytest.fixture(scope="session")
def fleet(fleet_file):
    import hostwave

    return hostwave.load(fleet_file)


@pytest.fixture(scope="session")
def run():
    """run(program, argument...) returns standard output, and fails unless the program succeeds."""

    def call(*command, env=None, **options):
        done = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            text=True,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            **options,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        return done.stdout

    return call


@pytest.fixture(scope="session")
def full_python(conda_tool, run, root):
    """Runs a Python that has current pandas, protobuf, grpcio and Kubernetes client."""
    python = conda_tool("python", "python")

    def call(*arguments, **options):
        return run(python, *arguments, env={"PYTHONPATH": root / "build/release/python"}, **options)

    return call


@pytest.fixture(scope="session")
def serving(binary):
    """`with serving(flag...) as address` runs `hostwave serve`."""

    @contextlib.contextmanager
    def serve(*flags):
        command = [binary, "serve", "--listen", "127.0.0.1:0", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                announcement = server.stderr.readline()
                assert announcement.startswith("Serving on 127.0.0.1:")
                yield announcement.split()[-1]
            finally:
                server.terminate()
        assert server.returncode == 0

    return serve


@pytest.fixture(scope="module")
def address(serving):
    with serving() as address:
        yield address


@pytest.fixture(scope="session")
def code(root):
    """code("python.md", "python") joins that page's blocks in that language."""

    def blocks(page, language):
        text = (root / "docs" / page).read_text()
        return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))

    return blocks
