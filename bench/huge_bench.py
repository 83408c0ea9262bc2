"""A dump of over 4 GiB, which is more than simdjson takes as one document.

It needs 8 GB of disk, and measures that disk unless the file also fits in the page cache.
"""

from load_bench import measure_growth
from run import Row

OPT_IN = True


def run() -> list[Row]:
    return [measure_growth("nodes, 10 pods each", 65000, "--pods=10")]
