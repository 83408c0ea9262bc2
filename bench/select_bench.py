"""Queries on a loaded fleet, compared with a plain scan of label maps."""

from run import Row, google_benchmark, seconds, times


def run() -> list[Row]:
    timings = google_benchmark("select", "--benchmark_min_time=0.2")
    rows = []
    for nodes in (100, 6500, 65000):
        ours, scan = timings[f"Query/{nodes}"], timings[f"Scan/{nodes}"]
        rows.append(
            Row(
                f"one query, {nodes:,} loaded nodes",
                seconds(ours),
                f"scan of label maps: {seconds(scan)}",
                times(scan / ours),
                "200×" if nodes == 65000 else "",
            )
        )
    for title, name, target in (
        ("parse and run a selection", "Selection/{}", "at most 15×"),
        ("first query on a label unique to each node", "FirstQuery/{}/iterations:3", "at most 15×"),
        ("update one node", "UpdateNode/{}", "no growth"),
    ):
        large, small = timings[name.format(65000)], timings[name.format(6500)]
        peer = f"6,500 nodes: {seconds(small)}"
        rows.append(Row(f"{title}, 65,000", seconds(large), peer, times(large / small), target))
    return rows
