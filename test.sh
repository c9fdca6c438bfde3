#!/usr/bin/env bash
# Runs the tests of every module. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")"

# The race detector needs a C compiler, and Go switches cgo off without one.
race=-race
if [[ $(go env CGO_ENABLED) != 1 ]]; then
  race=
  echo "No C compiler: testing without the race detector."
fi

for module in . bench; do
  (cd "$module" && go test $race "$@" ./...)
done

# Real Redis and etcd are used where they are installed, and stand-ins otherwise.
go test $race -count=1 -v -run ServersAnswer ./internal/teststore | grep -o 'store: .*'
