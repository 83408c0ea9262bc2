"""The commands in the README, in docs/ and in --help.

Each must use only flags that exist. Those that read the example fleet, as fleet.json or
examples/fleet.json, and need no cluster are run, page by page and in order.
"""

import functools
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from dumps import NOW

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
OFFLINE = {"nodes", "pods", "plan", "verify", "simulate", "check", "diagnose"}
COMMAND = re.compile(r"^\s*(?:\$ )?(?:build/release/bin/)?(hostwave [a-z]+\b.*)", re.MULTILINE)


@functools.cache
def get_help(*command):
    return subprocess.check_output(["hostwave", *command, "--help"], text=True)


@pytest.fixture
def scratch(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").mkdir()
    for name in "fleet.json", "policy.yaml":
        for directory in ".", "examples":
            shutil.copy(ROOT / "examples" / name, directory)
    cli("plan", "-f", "fleet.json", "--now", NOW, "--out", "plan.json")


def try_commands(text):
    """Returns how many were run."""
    count = 0
    for line in COMMAND.findall(text.replace("\\\n", " ")):
        arguments = shlex.split(line.split(" | ")[0], comments=True)
        assert f"Usage: hostwave {arguments[1]} " in get_help(arguments[1]), (
            f"no such command: {line}"
        )
        known = re.findall(r"--[a-z-]+", get_help(arguments[1]).split("Examples:")[0])
        for flag in re.findall(r"(?:^|\n)(--[a-z-]+)", "\n".join(arguments)):
            assert flag in known, line
        files = [argument for argument in arguments if re.search(r"\.(json|yaml|db)$", argument)]
        made = [
            arguments[i + 1] for i, argument in enumerate(arguments) if argument in (">", "--out")
        ]
        absent = [name for name in files if name not in made and not Path(name).exists()]
        if arguments[1] in OFFLINE and "-f" in arguments and "-" not in arguments and not absent:
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", line],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert done.returncode in (0, 1), f"{line}\n{done.stderr}"
            count += 1
    return count


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_in_the_manual(scratch, page):
    blocks = re.findall(r"^```(?:sh|bash|shell|console)\n(.*?)^```", page.read_text(), re.S | re.M)
    count = try_commands("\n".join(blocks))
    assert count > 0 or page.name not in ("README.md", "cli.md")


def test_commands_in_help(scratch):
    listed = get_help().split("Subcommands:")[1].split("Example:")[0]
    names = re.findall(r"^  ([a-z]+) ", listed, re.MULTILINE)
    count = sum(try_commands(get_help(name).split("Examples:")[1]) for name in names)
    assert count >= 12
