"""`hostwave nodes` on dumps as large as real ones, against the jq line of Google's runbook."""

from run import BIN, Measurement, Row, generated_dump, measure, megabytes, seconds, times

JQ = (
    '.items[] | select(.spec.taints[]? | select(.key=="nvidia.com/gpu" or .key=="google.com/tpu"))'
    " | .metadata.name"
)
SELECT = (str(BIN / "hostwave"), "nodes", "--accelerators", "-o", "name", "-f")


def compare_with_jq(nodes: int) -> list[Row]:
    with generated_dump(nodes) as dump:
        size = dump.stat().st_size
        ours = measure([*SELECT, dump], repeats=7)
        jq = measure(["jq", "-r", JQ, dump], repeats=2)
    if ours.stdout.split() != sorted(jq.stdout.split()):
        raise RuntimeError("hostwave and jq select different nodes")
    title = f"select from a dump of {nodes:,} nodes ({megabytes(size)}), CLI"
    ratio = times(jq.seconds / ours.seconds)
    if nodes != 15000:
        return [Row(title, seconds(ours.seconds), f"jq: {seconds(jq.seconds)}", ratio)]
    return [
        Row(title, seconds(ours.seconds), f"jq: {seconds(jq.seconds)}", ratio, "30×"),
        Row(
            "its peak memory",
            megabytes(ours.peak_bytes),
            f"the file: {megabytes(size)}; jq: {megabytes(jq.peak_bytes)}",
            f"{times(ours.peak_bytes / size)} the file",
            "at most 1.5×",
        ),
    ]


def measure_growth(what: str, nodes: int, *flags: str) -> Row:
    """Loading `nodes`, compared with loading a tenth as many."""

    def load(count: int) -> tuple[Measurement, int]:
        with generated_dump(count, *flags) as dump:
            return measure([*SELECT, dump], repeats=2), dump.stat().st_size

    (small, _), (large, size) = load(nodes // 10), load(nodes)
    return Row(
        f"load {nodes:,} {what} ({megabytes(size)})",
        f"{seconds(large.seconds)}, {megabytes(large.peak_bytes)}",
        f"{nodes // 10:,}: {seconds(small.seconds)}, {megabytes(small.peak_bytes)}",
        f"{times(large.seconds / small.seconds)}, {times(large.peak_bytes / small.peak_bytes)}",
        "at most 15×, 12×",
    )


def run() -> list[Row]:
    return [
        *compare_with_jq(100),
        *compare_with_jq(1000),
        *compare_with_jq(15000),
        measure_growth("nodes", 65000),
        measure_growth("lean nodes, 20 unique labels each", 65000, "--lean", "--unique-labels=20"),
        measure_growth("nodes, 10 pods each", 5000, "--pods=10"),
        measure_growth("nodes as YAML", 5000, "--yaml"),
    ]
