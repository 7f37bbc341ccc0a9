#!/usr/bin/env bash
# Usage: run.sh KOURIER BACKEND ENVOY
# Serves this folder until Ctrl-C.
set -euo pipefail
examples=$(dirname "$0")

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
trap 'exit 0' INT TERM
"$2" &
"$1" standalone "$examples" --envoy "$3" &
kourier=$!

cat <<TEXT

The demo backend drops every third connection. In another terminal, see the 503s:

  for i in 1 2 3 4 5 6; do curl -s -o /dev/null -w '%{http_code}\n' -H 'Host: hello.example.com' http://127.0.0.1:8080/; done

Then set this line in $examples/config.yaml, and they stop:

  retry-on-upstream-transient-failures: "true"

Ctrl-C ends it all.

TEXT
wait "$kourier"
