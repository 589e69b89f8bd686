#!/bin/bash
# Runs heat.c until the largest change on every rank is below a tolerance.
# It needs `heat` and `welford` on the PATH, and a cluster at $WELFORD_SERVER.
# Usage: heat-job.sh [RANKS [TOLERANCE [TIMEOUT]]]
set -u
ranks=${1:-4} tolerance=${2:-1e-6} timeout=${3:-1h}
job=heat-$$-$(date +%s)

mpirun --oversubscribe -n "$ranks" heat "$job" &
simulation=$!
welford wait heat.change -t "job=$job" --until "last < $tolerance" --min-series "$ranks" \
    --timeout "$timeout" &
waiter=$!

wait -n -p first "$simulation" "$waiter"
status=$?
if [[ ${first-} != "$waiter" ]]; then
    echo "heat-job.sh: the simulation ended before it converged" >&2
    kill "$waiter"
    exit 1
fi
kill -USR1 "$simulation" # mpirun passes it to every rank
wait "$simulation" && exit "$status"
