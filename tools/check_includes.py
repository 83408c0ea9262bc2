"""Checks the includes of lib/ and bindings/ against the layer table in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A table row: a directory of lib/, its job, and the directories that it uses.
LAYER_ROW = re.compile(r"^\| `lib/(\w+)/` \|.*\|([\w, ]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include "((\w+)/[^"]+)"', re.MULTILINE)


def read_allowed_directories(root: Path) -> dict[str, set[str]]:
    """Maps each directory of lib/ to those that it may include, directly or transitively."""
    allowed: dict[str, set[str]] = {}
    for directory, used in LAYER_ROW.findall((root / "docs/architecture.md").read_text()):
        # A row may name only earlier rows, which excludes cycles.
        allowed[directory] = {directory}.union(
            *(allowed[name] for name in re.findall(r"\w+", used))
        )
    return allowed


def find_violations(root: Path) -> Iterator[str]:
    """Yields one message for each include that the layer table does not allow."""
    allowed = read_allowed_directories(root)
    layers = {path.name for path in (root / "lib").iterdir() if path.is_dir()}
    for path in sorted(root.glob("lib/*/**/*")) + sorted(root.glob("bindings/**/*")):
        if path.suffix not in (".cc", ".h"):
            continue
        name = path.relative_to(root)
        directory = name.parts[1] if name.parts[0] == "lib" else "bindings"
        permitted = {"base"} if directory == "bindings" else allowed.get(directory, set())
        # The solver depends on no public type, and so on no proto.
        restricted = layers | {"hostwave"} if directory == "solver" else layers
        for header, prefix in INCLUDE.findall(path.read_text()):
            if prefix in restricted - permitted:
                yield f'{name}: includes "{header}", but {directory} may not use {prefix}'


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(Path(sys.argv[1]))) or None)
