#!/usr/bin/env bash
# Usage: fresh-seeds.sh DURATION
# Runs the property tests on random seeds, round after round, for a time such as 90s or 10m.
set -euo pipefail
cd "$(dirname "$0")/.."
sleep "$1" &
clock=$!
trap 'kill $clock 2>/dev/null || true' EXIT

while kill -0 $clock 2>/dev/null; do
  go test -count=1 ./internal/xds -run TestModel -rapid.seed=0 -rapid.checks=3000
  go test -count=1 ./internal/controller -run 'TestLeaderEquals|TestReplicasAgree' -rapid.seed=0 -rapid.checks=300
done
