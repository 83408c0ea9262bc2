"""Accelerator-hours lost in the simulator, against other practices. See docs/comparison.md."""

from statistics import mean

from planning_bench import read_metrics
from run import Row, times

SEEDS = range(1, 4)
FLEETS = {
    "whole": "whole-node serving",
    "shared": "shared serving nodes",
    "unguarded": "shared, a third without a PDB",
}
PRACTICES = {
    "batches": "equal batches",
    "slots": "drain slots",
    "dates": "Google's dates",
    "split": "training at once, serving in equal batches",
    "floor": "the floor, each host away once",
}


def _compare(fleet: str) -> list[Row]:
    cases = [read_metrics("practices", fleet, seed) for seed in SEEDS]
    if not all(case["hostwave_ok"] for case in cases):
        raise RuntimeError("a simulated run of hostwave's plan failed")

    def average(name: str) -> float:
        return mean(case[name] for case in cases)

    def outcome(name: str) -> str:
        return (
            f"{average(f'{name}_hours'):,.0f} h, {average(f'{name}_broken'):.2g} budgets broken, "
            f"{average(f'{name}_killed'):.0f} pods killed"
        )

    return [
        Row(
            f"accelerator-hours lost, 240 mixed nodes, {FLEETS[fleet]}",
            outcome("hostwave"),
            f"{description}: {outcome(name)}",
            times(average(f"{name}_hours") / average("hostwave_hours")),
            "" if name in ("split", "floor") else "2×",
        )
        for name, description in PRACTICES.items()
    ]


def run() -> list[Row]:
    return [row for fleet in FLEETS for row in _compare(fleet)]
