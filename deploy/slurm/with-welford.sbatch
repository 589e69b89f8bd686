#!/bin/bash
# Runs a command with a Welford node on each of the job's hosts, and saves the final statistics as
# welford-JOBID.json. It needs no root rights: only welfordd, welford and mpirun on the PATH.
#
#   sbatch --nodes 4 --ntasks-per-node 8 with-welford.sbatch srun ./simulate
#
# Warn this script a minute before the time limit, so that the statistics are saved then too.
# Unlike USR1, URG cannot kill a shell that has yet to set its trap.
#SBATCH --signal=B:URG@60
#
# Backquotes are on purpose: bash 5.2 fails if a trap runs while it parses the newer form.
# shellcheck disable=SC2006
warned=false
trap 'warned=true' URG USR1
set -u
if [[ $# == 0 || -z ${SLURM_JOB_ID-} ]]; then
    echo "Usage: sbatch [OPTION]... with-welford.sbatch COMMAND [ARGUMENT]..." >&2
    exit 2
fi
program=`command -v welfordd`
program=`readlink -f "$program"`
libraries=${program%/*}/../lib/welford
if [[ ! -e $libraries/libwelford-ports.so ]]; then
    echo "The PATH has no welfordd with ../lib/welford/libwelford-ports.so beside it" >&2
    exit 2
fi

random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

# As wait, but a warning does not cut it short.
finish() {
    while kill -0 "$1" 2>/dev/null; do wait "$1"; done
    wait "$1"
}

# Runs on each host. It keeps the secrets from its input in the folder $1 until that input ends or
# the job is cancelled, and prints a line once they are there.
# shellcheck disable=SC2317
keep_secrets() {
    set -e
    umask 077
    folder=$1
    mkdir "$folder"
    trap 'rm -rf "$folder"' EXIT
    read -r token key signing
    echo "$token" >"$folder/token"
    echo "admin $token" >"$folder/tokens"
    echo "$key" >"$folder/tree.key"
    echo "$signing" >"$folder/mpi.key"
    echo kept
    while read -r; do :; done
}

# shellcheck disable=SC2317
clean_up() {
    if [[ $daemon ]]; then
        kill -USR1 "$daemon" 2>/dev/null # drains
        finish "$daemon"
    fi
    exec {to_keepers}>&-
    finish "$keepers"
}

# Each task pushes to its own host. The port and the name keep jobs that share a host apart.
secrets=/tmp/welford-$SLURM_JOB_ID-`random 8`
export WELFORD_SERVER=127.0.0.1:$((20000 + SLURM_JOB_ID % 10000))
export WELFORD_CLUSTER=job-$SLURM_JOB_ID WELFORD_TOKEN_FILE=$secrets/token
export SLURM_EXPORT_ENV=ALL # the tasks need those, also after sbatch --export=NONE
unset WELFORD_TLS WELFORD_TLS_CA # the clients' ports are on loopback
answer=welford-$SLURM_JOB_ID.json
hosts=$SLURM_JOB_NUM_NODES daemon=''

# This job step, and that of mpirun's helpers, must leave the CPUs and memory to the command's.
coproc srun --overlap --nodes "$hosts" --ntasks "$hosts" --ntasks-per-node 1 --kill-on-bad-exit \
    --input all bash -c "`declare -f keep_secrets`; keep_secrets \"\$0\"" "$secrets"
keepers=$! to_keepers=${COPROC[1]} from_keepers=${COPROC[0]}
trap clean_up EXIT
echo "`random 32` `random 32` `random 32`" >&"$to_keepers"
for ((host = 0; host < hosts; host++)); do
    if ! read -r <&"$from_keepers"; then
        echo "The job's token has not reached every host" >&2
        exit 1
    fi
done

# With the library, Open MPI's ports take only packets that are signed with the job's key. They lie
# above those of the service, whose filter would refuse them.
SLURM_OVERLAP=1 WELFORD_MPI_PORTS=62000-65535 WELFORD_MPI_KEY=$secrets/mpi.key \
    LD_PRELOAD=libwelford-ports.so${LD_PRELOAD:+:$LD_PRELOAD} \
    LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    mpirun --map-by ppr:1:node --bind-to none --mca pml ob1 --mca btl self,tcp \
    --mca btl_tcp_port_min_v4 0 --mca btl_tcp_port_range_v4 1 \
    --mca btl_tcp_port_min_v6 0 --mca btl_tcp_port_range_v6 1 \
    welfordd --listen "$WELFORD_SERVER" --cluster "$WELFORD_CLUSTER" --http off \
    --tokens "$secrets/tokens" --tree-key "$secrets/tree.key" </dev/null &
daemon=$!
welford status --wait 60s >/dev/null || exit

status=1
if $warned; then
    echo "The time limit is near: not starting $1" >&2
else
    "$@" &
    work=$! name=$1
    trap 'echo "The time limit is near: ending $name" >&2; kill $work' URG USR1
    if $warned; then kill -URG $$; fi # it came between the two looks
    finish $work
    status=$?
    trap : URG USR1
fi

# The query also exits 1 if nothing was pushed, with an answer that says so.
if welford query --fresh --json >"$answer.part" || [[ $? == 1 && -s $answer.part ]]; then
    mv "$answer.part" "$answer"
else
    rm -f "$answer.part"
    echo "The statistics were not saved" >&2
    ((status)) || status=1
fi
exit $status
