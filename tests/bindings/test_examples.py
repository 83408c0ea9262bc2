"""The programs and the notebook under examples/."""

import json


def test_the_scheduler_maintains_its_machines(run, binary):
    printed = run(binary.with_name("scheduler"))
    assert "3 waves" in printed


def test_the_schedulers_executor_is_short_and_conformant(run, binary, root):
    assert len((root / "examples/scheduler/executor.h").read_text().splitlines()) < 100
    assert run(binary.with_name("scheduler"), "--check") == "The executor keeps the contract.\n"


def test_the_notebook_runs_from_top_to_bottom_and_draws_its_results(full_python, root):
    script = """
import nbclient, nbformat
notebook = nbformat.read("explore.ipynb", as_version=4)
manager = nbclient.NotebookClient(notebook)
manager.execute()
print(nbformat.writes(notebook))
"""
    cells = json.loads(full_python("-c", script, cwd=root / "examples"))["cells"]
    results = [cell["outputs"][-1]["data"] for cell in cells if cell["cell_type"] == "code"]
    svg_results = [result for result in results if "<svg" in "".join(result.get("text/html", ""))]
    assert len(svg_results) >= 2  # The plan and the simulation.
    assert "text/html" in results[-1]
