#!/usr/bin/env bash
# Usage: fresh-seeds.sh DURATION
# Runs the property tests on random seeds, round after round, for a time such as 90s or 1h30m.
set -euo pipefail
cd "$(dirname "$0")/.."
if ! [[ $1 =~ ^(([0-9]+)h)?(([0-9]+)m)?(([0-9]+)s)?$ && -n $1 ]]; then
  echo "$1 is not a duration such as 90s or 1h30m" >&2
  exit 1
fi
seconds=$((${BASH_REMATCH[2]:-0} * 3600 + ${BASH_REMATCH[4]:-0} * 60 + ${BASH_REMATCH[6]:-0}))

while ((SECONDS < seconds)); do
  go test -count=1 ./internal/xds -run TestModel -rapid.seed=0 -rapid.checks=3000
  go test -count=1 ./internal/controller -run 'TestLeaderEquals|TestReplicasAgree' -rapid.seed=0 -rapid.checks=300
done
