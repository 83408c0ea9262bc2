"""`check`, its plan for the pending events included, compared with loading the same fleet."""

from run import Row, google_benchmark, seconds, times


def run() -> list[Row]:
    results = google_benchmark("check")
    check, load, small = (
        results[name] for name in ("CheckAll/15000", "Load/15000", "CheckAll/1500")
    )
    return [
        Row(
            "check 15,000 nodes with ten pods each",
            seconds(check),
            f"loading them from lean JSON in memory: {seconds(load)}",
            f"{times(check / load)} the time",
            "at most 2×",
        ),
        Row(
            "check, at ten times the size",
            seconds(check),
            f"1,500 nodes: {seconds(small)}",
            f"{times(check / small)} the time",
            "at most 15×",
        ),
    ]
