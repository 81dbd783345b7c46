#!/bin/sh
# Runs the quick self-check under each of compute-sanitizer's tools, side by side, and fails on any
# finding. Arguments are passed on to the check: --only REGEX, --device cuda:1.
set -u

# Every buffer is then an allocation of its own size, which nothing has written to.
export GPURED_MEMORY=exact

logs=$(mktemp -d)
trap 'rm -r "$logs"' EXIT
tools="memcheck racecheck initcheck synccheck"
for tool in $tools; do
    # Without padding, an overrun could land in the next allocation and pass for a valid access.
    [ "$tool" = memcheck ] && options="--padding 256" || options=""
    compute-sanitizer --tool "$tool" $options --error-exitcode 1 --print-limit 10 \
        "${PYTHON:-python}" -m gpured check --quick --device cuda "$@" >"$logs/$tool" 2>&1 ||
        touch "$logs/failed" &
done
wait

for tool in $tools; do
    echo "--- $tool"
    cat "$logs/$tool"
done
[ ! -e "$logs/failed" ]
