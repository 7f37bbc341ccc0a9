#!/usr/bin/env bash
# Usage: apidiff.sh APIDIFF RELEASED_CHECKOUT
# Fails if a program that is written against the release's pkg/ might not compile against ours.
set -euo pipefail
apidiff=$(realpath "$1")
exported=$(mktemp)
trap 'rm -f "$exported"' EXIT

status=0
for package in $(cd "$2" && go list ./pkg/...); do
  (cd "$2" && "$apidiff" -w "$exported" "$package")
  # apidiff itself succeeds whatever it finds.
  breaks=$("$apidiff" -incompatible "$exported" "$package")
  if [ -n "$breaks" ]; then
    printf '%s has changed incompatibly since the release:\n%s\n' "$package" "$breaks" >&2
    status=1
  fi
done
exit $status
