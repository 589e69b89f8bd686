#!/bin/bash
# Runs a command with a Welford node on each of the job's hosts, and saves the final statistics as
# welford-JOBID.json. It needs no root rights: only welfordd, welford and mpirun on the PATH.
#
#   sbatch --nodes 4 --ntasks-per-node 8 with-welford.sbatch srun ./simulate
#
# Warn this script a minute before the time limit, so that the statistics are saved then too.
#SBATCH --signal=B:USR1@60
set -u
if [[ $# == 0 || -z ${SLURM_JOB_ID-} ]]; then
    echo "Usage: sbatch [OPTION]... with-welford.sbatch COMMAND [ARGUMENT]..." >&2
    exit 2
fi

# Each task pushes to its own host. The port and the name keep jobs that share a host apart.
export WELFORD_SERVER=127.0.0.1:$((20000 + SLURM_JOB_ID % 10000))
export WELFORD_CLUSTER=job-$SLURM_JOB_ID
unset WELFORD_TLS WELFORD_TLS_CA WELFORD_TOKEN_FILE # these nodes use neither TLS nor tokens
answer=welford-$SLURM_JOB_ID.json

# mpirun starts its helpers as a job step, which must leave the CPUs and memory to the command's.
SLURM_OVERLAP=1 mpirun --map-by ppr:1:node --bind-to none \
    welfordd --listen "$WELFORD_SERVER" --cluster "$WELFORD_CLUSTER" --http off </dev/null &
daemon=$!
trap 'kill -USR1 $daemon; wait $daemon' EXIT # drains
welford status --wait 60s >/dev/null || exit

"$@" &
work=$!
trap 'echo "The time limit is near: ending $1" >&2; kill $work; wait $work' USR1
wait $work
status=$?

# The query also exits 1 if nothing was pushed, with an answer that says so.
if welford query --fresh --json >"$answer.part" || [[ $? == 1 && -s $answer.part ]]; then
    mv "$answer.part" "$answer"
else
    rm -f "$answer.part"
    echo "The statistics were not saved" >&2
    ((status)) || status=1
fi
exit $status
