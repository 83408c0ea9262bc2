"""Runs the code of docs/python.md and docs/grpc.md."""

import os
import sys


def test_the_python_page(code, run, root):
    environment = {"PYTHONPATH": root / "build/release/python"}
    script = code("python.md", "python")
    printed = run(sys.executable, "-S", "-c", script, cwd=root / "examples", env=environment)
    assert "may go down" in printed
    assert "maintaining" in printed


def test_the_grpc_page(code, run, full_python, conda_tool, address, root, monkeypatch):
    monkeypatch.chdir(root / "examples")
    monkeypatch.setenv("address", address)
    monkeypatch.setenv("PATH", str(conda_tool("python", "grpcurl").parent), prepend=os.pathsep)
    assert "waves" in run("bash", "-eo", "pipefail", "-c", code("grpc.md", "sh"))
    assert full_python("-c", code("grpc.md", "python")).strip()
