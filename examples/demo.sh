#!/usr/bin/env bash
# Plans and simulates the maintenance of the example fleet. It touches no cluster.
#   usage: examples/demo.sh [BINARY]
set -euo pipefail

binary=$(realpath "$(command -v "${1:-hostwave}")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")/fleet.json" "$scratch"
cd "$scratch"

show() {
  printf '\n$ hostwave %s\n' "$*"
  "$binary" "$@"
}

show nodes -f fleet.json --accelerators
# The fleet's maintenance is due in March 2027, so the demo sets the clock.
show plan -f fleet.json --now 2027-03-01T09:00Z --deadline 48h --out plan.json
show verify plan.json -f fleet.json
show simulate plan.json -f fleet.json
