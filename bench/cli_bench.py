"""The command line from start to exit: start-up, and each command as the fleet grows."""

import os
import tempfile
from pathlib import Path

from run import BIN, Measurement, Row, generated_dump, measure, megabytes, seconds, times

HOSTWAVE = BIN / "hostwave"
NOW = "2027-03-01T00:00:00Z"
SIZES = (10, 1_000, 6_500, 15_000, 65_000)


def measure_startup(scratch: Path) -> Row:
    kubectl = Path(os.environ["HOSTWAVE_TOOLS"]) / "kubernetes/bin/kubectl"
    env = {"HOME": str(scratch)}
    title = "Plan 10 real-sized nodes with 10 pods each, start to exit"
    with generated_dump(10, "--pods=10") as dump:
        ours = measure([HOSTWAVE, "plan", "-f", dump, "--now", NOW], repeats=40, env=env).seconds
    if not kubectl.exists():
        return Row(title, seconds(ours), f"not measured: {kubectl} is missing")
    peer = measure([kubectl, "version", "--client"], repeats=40, env=env).seconds
    peer_text = f"`kubectl version --client`, {seconds(peer)}"
    return Row(title, seconds(ours), peer_text, f"{times(peer / ours)} faster", "2×")


def commands(nodes: int, scratch: Path) -> dict[str, Measurement]:
    plan = scratch / "plan.json"
    with generated_dump(nodes, "--pods=2", "--lean", "--compact") as dump:
        arguments: dict[str, list[str | Path]] = {
            "plan --out": ["plan", "--now", NOW, "--out", plan],
            "plan -o html": ["plan", "--now", NOW, "-o", "html"],
            "verify": ["verify", plan],
            "simulate": ["simulate", plan],
        }
        return {
            name: measure([HOSTWAVE, *argv, "-f", dump], repeats=1 if nodes > 10_000 else 3)
            for name, argv in arguments.items()
        }


def measure_growth(name: str, by_size: dict[int, Measurement]) -> Row:
    small, large = by_size[6_500], by_size[65_000]
    sizes = " / ".join(f"{nodes:,}" for nodes in SIZES)
    return Row(
        f"`{name}`, {sizes} trimmed nodes with 2 pods each",
        " / ".join(seconds(by_size[nodes].seconds) for nodes in SIZES)
        + f"; at most {megabytes(large.peak_bytes)}",
        "itself, at a tenth of the largest",
        f"{times(large.seconds / small.seconds)} the time, "
        f"{times(large.peak_bytes / small.peak_bytes)} the memory",
        "at most 15× and 12×",
    )


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as directory:
        rows = [measure_startup(Path(directory))]
        results = {nodes: commands(nodes, Path(directory)) for nodes in SIZES}
    for name in results[SIZES[0]]:
        rows.append(measure_growth(name, {nodes: results[nodes][name] for nodes in SIZES}))
    return rows
