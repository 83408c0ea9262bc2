"""How few waves the planner needs, compared with first-fit and HiGHS. See docs/comparison.md."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

from planning_bench import read_metrics
from run import BIN, Row, seconds, times

# How many seeds are tried at each number of nodes.
SEEDS = {200: 20, 1_000: 12, 5_000: 5, 15_000: 2, 65_000: 1}
PLANTED_WAVES = 10
HIGHS_NODES = 5_000
HIGHS_SEEDS = range(1, 6)
HIGHS_SECONDS = 15


def pack(free_percent: int = 0, planted_waves: int = 0) -> list[dict[str, float]]:
    return [
        read_metrics("planning", "pack", nodes, seed, free_percent, planted_waves)
        for nodes, seeds in SEEDS.items()
        for seed in range(1, seeds + 1)
    ]


def make_waves_row(
    title: str, cases: list[dict[str, float]], bound: str, slack: int, target: str
) -> Row:
    def score(solver: str) -> str:
        met = sum(case[solver] <= case[bound] + slack for case in cases)
        return f"{met} of {len(cases)}, {mean(case[solver] for case in cases):.1f} waves on average"

    ratio = sum(case["first_fit"] for case in cases) / sum(case["waves"] for case in cases)
    return Row(title, score("waves"), f"first-fit: {score('first_fit')}", times(ratio), target)


def compare_with_highs(seed: int) -> list[Row]:
    full_plan, search = (
        read_metrics("planning", part, HIGHS_NODES, seed) for part in ("shared", "search")
    )
    ours = {
        f"plan {HIGHS_NODES:,} shared nodes, seed {seed}": full_plan["plan_seconds"],
        "its search alone, from the numbers that HiGHS is given": search["search_seconds"],
    }
    highs = Path(os.environ.get("HOSTWAVE_TOOLS", ""), "bench/bin/highs")
    if not highs.exists():
        missing = "HiGHS is missing: ./dev bench installs it"
        return [Row(title, seconds(time), missing) for title, time in ours.items()]
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "waves.lp")
        waves = int(max(full_plan["waves"], search["waves"]))
        arguments = map(str, ("model", HIGHS_NODES, seed, waves))
        model.write_bytes(subprocess.check_output([BIN / "bench_planning", *arguments]))
        command = [str(highs), "--time_limit", str(HIGHS_SECONDS), str(model)]
        log = subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, text=True).stdout
    report = re.search(r"Status\s+(Optimal|Time limit reached).*?Timing\s+([\d.]+)", log, re.DOTALL)
    if not report:
        raise RuntimeError(f"HiGHS neither solved the model nor ran out of time:\n{log}")
    solve = float(report[2])
    peer, over = f"HiGHS: {seconds(solve)}", ""
    if report[1] != "Optimal":
        peer, over = f"HiGHS: no plan when stopped at {seconds(solve)}", "over "
    return [
        Row(title, seconds(time), peer, over + times(solve / time), "100×")
        for title, time in ours.items()
    ]


def run() -> list[Row]:
    sizes = f"{min(SEEDS):,} to {max(SEEDS):,}"
    return [
        make_waves_row(f"plans at the lower bound, {sizes} full nodes", pack(), "bound", 0, "95%"),
        make_waves_row("the same with 10% of GPUs spare", pack(free_percent=10), "bound", 0, "95%"),
        make_waves_row(
            f"plans within one wave of a planted {PLANTED_WAVES}",
            pack(planted_waves=PLANTED_WAVES),
            "simple_bound",
            1,
            "all",
        ),
        *(row for seed in HIGHS_SEEDS for row in compare_with_highs(seed)),
    ]
