"""tools/check_includes.py, on small source trees."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("source", "header", "is_allowed"),
    [
        ("lib/planner/a.cc", "budget/a.h", True),
        ("lib/runner/workflows/a.cc", "runner/a.h", True),
        ("bindings/cli/a.cc", "hostwave/plan.h", True),
        ("lib/verifier/a.cc", "budget/a.h", False),
        ("lib/simulator/a.h", "runner/a.h", False),
        ("lib/solver/a.h", "hostwave/v1/plan.pb.h", False),
        ("lib/unlisted/a.cc", "budget/a.h", False),
        ("bindings/cli/a.cc", "runner/a.h", False),
    ],
)
def test_include_is_checked_against_the_layer_table(tmp_path, source, header, is_allowed):
    for directory in ("lib/budget", "lib/runner", Path(source).parent):
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    (tmp_path / source).write_text(f'#include "{header}"\n')

    result = subprocess.run(
        [sys.executable, ROOT / "tools/check_includes.py", tmp_path], capture_output=True, text=True
    )

    assert (result.returncode == 0) == is_allowed
    assert (f'{source}: includes "{header}"' in result.stderr) != is_allowed
