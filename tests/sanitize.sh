#!/usr/bin/env bash
# Runs the quick self-check under each of compute-sanitizer's tools, side by side, and fails on any
# finding. Arguments are passed on to the check: --only REGEX, --device cuda:1.
set -uo pipefail

# Every buffer is then an allocation of its own size, which nothing has written to.
export GPURED_MEMORY=exact
check=("${PYTHON:-python}" -m gpured check --quick --device cuda "$@")

# With no compiler, the check would pass over the compiled kernels.
if "${PYTHON:-python}" -m gpured info | grep '^no compiler'; then exit 1; fi

sanitize() {
    compute-sanitizer --tool "$@" --target-processes application-only --error-exitcode 1 \
        --print-limit 10 "${check[@]}" 2>&1 | sed --unbuffered "s/^/$1: /"
}

# Without padding, an overrun could land in the next allocation and pass for a valid access.
sanitize memcheck --padding 256 &
pids=($!)
for tool in racecheck initcheck synccheck; do
    sanitize $tool &
    pids+=($!)
done

status=0
for pid in "${pids[@]}"; do wait "$pid" || status=1; done
exit $status
