"""How the planner, the verifier and the Ledger scale. docs/comparison.md has the method."""

import subprocess

from run import BIN, Row, generated_dump, seconds, times

SMALL, LARGE = 6_500, 65_000
# So few nodes that what the Ledger reads of them stays in the processor's cache.
FEW = 200
SHAPES = {
    "shared": "shared nodes",
    "spare": "shared nodes with spare room",
    "pdbs": "nodes with a PDB for every four pods, in one namespace",
    "gang": "nodes of one gang",
    "upgrade": "shared nodes with an upgrade",
}


def read_metrics(program: str, *arguments: object) -> dict[str, float]:
    """The "name value" lines that bench/PROGRAM.cc prints."""
    output = subprocess.check_output([BIN / f"bench_{program}", *map(str, arguments)], text=True)
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def measure_growth(title: str, small: float, large: float, target: str = "at most 15×") -> Row:
    return Row(
        title, seconds(large), f"{SMALL:,} nodes: {seconds(small)}", times(large / small), target
    )


def compare_with_loading(title: str, source: str, *arguments: object) -> Row:
    measured = read_metrics("planning", *arguments)
    plan, load = measured["plan_seconds"], measured["load_seconds"]
    peer = f"loading their {source}: {seconds(load)}"
    return Row(title, seconds(plan), peer, times(load / plan), "at least 1×")


def measure_ledger(visited: int, description: str) -> list[Row]:
    small, large = (read_metrics("planning", "ledger", nodes, visited) for nodes in (SMALL, LARGE))
    calls = {"check_seconds": "Ledger::Check", "update_seconds": "one pod's update"}
    return [
        measure_growth(
            f"{call}, on {description} of {LARGE:,} nodes",
            small[name],
            large[name],
            "does not grow",
        )
        for name, call in calls.items()
    ]


def run() -> list[Row]:
    with generated_dump(LARGE, "--pods=2") as dump:
        rows = [compare_with_loading(f"plan {LARGE:,} mixed nodes", "kubectl dump", "dump", dump)]
    for shape, description in SHAPES.items():
        title = f"plan {LARGE:,} {description}"
        small, large = (read_metrics("planning", shape, nodes) for nodes in (SMALL, LARGE))
        rows.append(measure_growth(title, small["plan_seconds"], large["plan_seconds"]))
        if shape == "shared":
            rows.append(compare_with_loading(title, "trimmed snapshot", "snapshot", LARGE))
            rows.append(
                measure_growth("verify that plan", small["verify_seconds"], large["verify_seconds"])
            )
    return rows + measure_ledger(LARGE, "any") + measure_ledger(FEW, f"the same {FEW}")
