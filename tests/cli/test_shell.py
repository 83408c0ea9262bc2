"""Completion, and the kubectl plug-in."""

import subprocess

import pytest

COMPLETE_IN_BASH = """
source <(hostwave completion bash)
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_hostwave "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}"
"""

# zsh completes only in its line editor, so this sends keystrokes to one and runs the line.
COMPLETE_IN_ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f
zpty -w shell 'autoload compinit; compinit -u -D; source <(hostwave completion zsh)'
zpty -w shell 'hostwave() { print -r -- "$*" > line; exit }'
zpty -w shell "$1"$'\t'
while zpty -r shell > /dev/null; do; done
cat line
"""

CASES = [
    ("sim", "simulate"),
    ("plan --dead", "--deadline"),
    ("plan --strategy r", "rolling"),
    ("nodes -o n", "name"),
    ("plan -f fl", "fleet.json"),
    ("verify fl", "fleet.json"),
    ("verify --out", "--output"),
    ("completion z", "zsh"),
]


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("typed, completed", CASES)
def test_completion(tmp_path, shell, typed, completed):
    (tmp_path / "fleet.json").touch()
    if shell == "bash":
        command = ["bash", "-c", COMPLETE_IN_BASH, "bash", "hostwave", *typed.split()]
        expected = [completed]
    else:
        command = ["zsh", "-f", "-c", COMPLETE_IN_ZSH, "zsh", f"hostwave {typed}"]
        expected = [*typed.split()[:-1], completed]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=30)
    assert printed.split() == expected


def test_kubectl_finds_the_plug_in(conda_tool, root):
    kubectl = [conda_tool("kubernetes", "kubectl"), "hostwave"]
    nodes = ["nodes", "-f", root / "examples/fleet.json", "--pool", "tpu-a", "-o", "name"]
    assert subprocess.check_output(kubectl + nodes, text=True) == "tpu-a-1\ntpu-a-2\n"
    assert "Usage: kubectl hostwave" in subprocess.check_output([*kubectl, "--help"], text=True)
