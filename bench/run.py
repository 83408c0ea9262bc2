"""Measures hostwave against its peers, and prints one Markdown table.

usage: run.py [NAME...]

Each bench/NAME_bench.py has `def run() -> list[Row]`, and imports its helpers from here. With no
NAME all of them run, except those that set `OPT_IN = True`.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
BIN = ROOT / "build/release/bin"


@dataclass(frozen=True)
class Row:
    """One line of the table. Format figures with `seconds`, `megabytes` and `times`."""

    title: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    stdout: bytes


def seconds(value: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size:
            return f"{_format_three_digits(value / size)} {unit}"
    return f"{_format_three_digits(value * 1e9)} ns"


def megabytes(count: float) -> str:
    return f"{_format_three_digits(count / 1e6)} MB"


def times(ratio: float) -> str:
    return f"{_format_three_digits(ratio)}×"


def _format_three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def measure(
    command: Sequence[str | Path],
    repeats: int = 3,
    env: Mapping[str, str] | None = None,
    exit_codes: Sequence[int] = (0,),
) -> Measurement:
    """The fastest of some runs of a command, from start to exit, and its peak memory."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as usage:
            # A child of this process would start with this process's peak memory as its own.
            timed = ["/usr/bin/time", "-q", "-f", "%M", "-o", usage.name, *command]
            start = time.perf_counter()
            result = subprocess.run(timed, stdout=output, stderr=subprocess.PIPE, env=env)
            elapsed = time.perf_counter() - start
            if result.returncode not in exit_codes:
                raise RuntimeError(f"{command} exited {result.returncode}: {result.stderr!r}")
            output.seek(0)
            runs.append(Measurement(elapsed, int(usage.read()) * 1024, output.read()))
    return min(runs, key=lambda one: one.seconds)


def google_benchmark(program: str, *flags: str) -> dict[str, float]:
    """Seconds per iteration, by name, of the Google Benchmarks in bench/PROGRAM.cc."""
    output = subprocess.check_output([BIN / f"bench_{program}", "--benchmark_format=json", *flags])
    units = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
    results = json.loads(output)["benchmarks"]
    if failed := [one for one in results if one.get("error_occurred")]:
        raise RuntimeError(f"{program}: {failed}")
    return {one["name"]: one["real_time"] * units[one["time_unit"]] for one in results}


@contextmanager
def generated_dump(nodes: int, *flags: str) -> Iterator[Path]:
    """A temporary file from bench/generate.cc, which lists the flags."""
    with tempfile.NamedTemporaryFile(prefix="hostwave-dump-") as dump:
        subprocess.run(
            [BIN / "bench_generate", f"--nodes={nodes}", *flags], stdout=dump, check=True
        )
        # Or the kernel would write it out in the middle of a measurement.
        os.fsync(dump.fileno())
        yield Path(dump.name)


def main(names: list[str]) -> int:
    known = sorted(path.stem.removesuffix("_bench") for path in BENCH.glob("*_bench.py"))
    if not set(names) <= set(known):
        print(f"usage: run.py [{'|'.join(known)}]...", file=sys.stderr)
        return 2
    print("| Work | hostwave | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for name in names or known:
        module = importlib.import_module(f"{name}_bench")
        if names or not getattr(module, "OPT_IN", False):
            for row in module.run():
                cells = (row.title, row.ours, row.peer, row.ratio, row.target)
                print("|", " | ".join(cell.replace("|", "\\|") for cell in cells), "|", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
