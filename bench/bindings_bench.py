"""Python compared with json.load, and each call through Python and gRPC at four sizes."""

import json
import os
import subprocess
import sys
from pathlib import Path

from run import BENCH, BIN, ROOT, Row, generated_dump, measure, megabytes, seconds, times

ENVIRONMENT = {"PYTHONPATH": str(ROOT / "build/release/python")}

# Each prints the seconds that it took after its imports, and the names.
OURS = """
import sys, time, hostwave
start = time.perf_counter()
fleet = hostwave.load(sys.argv[1])
names = fleet.select(pending=True).names
print(time.perf_counter() - start, *names)
"""
PEER = """
import json, sys, time
start = time.perf_counter()
with open(sys.argv[1], "rb") as dump:
    items = json.load(dump)["items"]
names = sorted(
    item["metadata"]["name"] for item in items
    if item["kind"] == "Node"
    and "cloud.google.com/scheduled-maintenance-time" in item["metadata"]["labels"]
)
print(time.perf_counter() - start, *names)
"""


def measure_fastest(script: str, dump: Path) -> tuple[float, list[bytes]]:
    command = [sys.executable, "-c", script, str(dump)]
    runs = (subprocess.check_output(command, env=ENVIRONMENT).split() for _ in range(3))
    return min((float(elapsed), names) for elapsed, *names in runs)


def load_and_select() -> list[Row]:
    with generated_dump(15_000) as dump:
        size = megabytes(dump.stat().st_size)
        (ours, our_names), (peer, peer_names) = (
            measure_fastest(OURS, dump),
            measure_fastest(PEER, dump),
        )
    if our_names != peer_names:
        raise RuntimeError("hostwave and the comprehension select different nodes")
    started = measure([sys.executable, "-c", "import hostwave"], env=ENVIRONMENT)
    return [
        Row(
            f"load and select from a dump of {size}, Python",
            seconds(ours),
            f"`json.load` and a comprehension: {seconds(peer)}",
            times(peer / ours),
            "10×",
        ),
        Row("start Python and `import hostwave`", seconds(started.seconds)),
    ]


def calls(nodes: int, address: str) -> list[Row]:
    python = Path(os.environ["HOSTWAVE_TOOLS"], "python/bin/python")
    with generated_dump(nodes, "--pods=10", "--lean") as dump:
        output = subprocess.check_output(
            [python, BENCH / "calls.py", dump, address], env=ENVIRONMENT
        )
    notes = {"Python": "", "gRPC": ", each call reading its snapshot"}
    return [
        Row(
            f"{nodes:,} nodes through {interface}{notes[interface]}",
            ", ".join(f"{call} {seconds(elapsed)}" for call, elapsed in timings.items()),
        )
        for interface, timings in json.loads(output).items()
    ]


def run() -> list[Row]:
    rows = load_and_select()
    command = [str(BIN / "hostwave"), "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            address = server.stderr.readline().split()[-1]
            for nodes in 10, 1_000, 15_000, 65_000:
                rows += calls(nodes, address)
        finally:
            server.terminate()
    return rows
