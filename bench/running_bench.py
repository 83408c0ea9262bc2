"""The runner against the simulator: without barriers, at scale, and under faults."""

import subprocess

from run import BIN, Row, seconds, times

RUNS = 10_000
UPGRADE_RUNS = 40_000
# No seed from this one on was used to find a bug.
UNSEEN_SEEDS = 80_000_000


def _run_bench(*arguments: str) -> str:
    return subprocess.run(
        [BIN / "bench_running", *arguments], capture_output=True, text=True, check=True
    ).stdout


def _read_metrics(*arguments: str) -> list[float]:
    return [float(token) for token in _run_bench(*arguments).split()]


def _measure_faults(start: str, first: int, what: str, target: str) -> Row:
    runs, crashes, failed_count, by_gke, awaited, stalled = _read_metrics(
        "faults", start, str(first), str(first + RUNS)
    )
    return Row(
        f"{runs:,.0f} runs with faults and {crashes:,.0f} crashes: {what}",
        f"{failed_count:.0f} broke a rule; in {by_gke:.0f} GKE broke a budget after a long gap; "
        f"{awaited - stalled:.0f} ended only after a job had; "
        f"{stalled:.0f} stopped with a no",
        target=target,
    )


def _measure_outcomes(first_seed: int) -> Row:
    yes_count, below_floor_count, no_count, false_yes_count = _read_metrics(
        "verdicts", str(first_seed), str(first_seed + RUNS)
    )
    return Row(
        f"{RUNS:,} random fleets with no upgrade and no fault",
        f"of {yes_count:,.0f} YES plans, {below_floor_count:.0f} fell below a floor and "
        f"{no_count:.0f} simulated as NO; {false_yes_count:.0f} simulations said YES below a floor",
        target="none",
    )


def _measure_upgrades(mode: str, description: str, run_count: int) -> Row:
    output = _run_bench("upgrades", mode, str(UNSEEN_SEEDS), str(UNSEEN_SEEDS + run_count))
    sums = {name: int(value) for name, value in map(str.split, output.splitlines())}
    planned, simulated = (
        sums[f"fault_free_{kind}_hours"] / sums["fault_free_completed"]
        for kind in ("planned", "simulated")
    )
    return Row(
        f"{run_count:,} upgrades with faults and {sums['crashes']:,} crashes: {description}",
        f"{sums['broken_by_runner']} broke a rule; "
        f"GKE broke a budget in {sums['broken_by_gke_short_gap']} with short gaps, and in "
        f"{sums['broken_by_gke_long_gap']} of {sums['long_gap_runs']:,} with long gaps; "
        f"{sums['used_credit']} used the credit; {sums['incomplete']} did not complete; "
        f"{sums['leftovers']} left something behind; "
        f"{sums['plans_no'] / run_count:.1%} of plans said NO; "
        f"without faults {planned:.1f} h planned and {simulated:.1f} h simulated",
        target="none broken with short gaps",
    )


def run() -> list[Row]:
    free, waves = _read_metrics("barrier")
    small, large = (_read_metrics("scale", str(nodes))[0] for nodes in (1_500, 15_000))
    return [
        Row(
            "simulated run of 100 serving nodes, hosts away 35 min to 5 h",
            f"{free:.1f} h",
            f"wave by wave: {waves:.1f} h",
            times(waves / free),
            "over 1×",
        ),
        Row(
            "simulate 15,000 nodes with ten pods each",
            seconds(large),
            f"1,500 nodes: {seconds(small)}",
            times(large / small),
            "at most 15×",
        ),
        _measure_outcomes(UNSEEN_SEEDS),
        _measure_faults("sound", 0, "sound fleets", "none wrong, all end"),
        _measure_faults("sound", UNSEEN_SEEDS, "the same on other seeds", "none wrong, all end"),
        _measure_faults("any", 0, "any fleets", "none wrong"),
        _measure_upgrades("stepped", "stepped surge", UPGRADE_RUNS),
        *(
            _measure_upgrades(mode, f"per node, the list {mode}", RUNS)
            for mode in ("honored", "refused", "ignored")
        ),
    ]
