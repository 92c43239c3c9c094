#!/usr/bin/env bash
# Compares the tcp back end with Open MPI's MPI_Allreduce over TCP: two ranks on a core each, over
# loopback, in alternating runs. Our median may be at most the given fraction of theirs.
#
# usage: benchmarks/bench-vs-open-mpi.sh RINGMEDIC MPIRUN MPICC [RUNS]
set -euo pipefail

usage="usage: $0 RINGMEDIC MPIRUN MPICC [RUNS]"
ringmedic=${1:?$usage} mpirun=${2:?$usage} mpicc=${3:?$usage} runs=${4:-9}
here=$(dirname "$0")
peer=$(mktemp)
trap 'rm -f "$peer"' EXIT
"$mpicc" -O2 -o "$peer" "$here/mpi-allreduce.c"

launch() {
  "$mpirun" --allow-run-as-root -np 2 --bind-to core --mca pml ob1 --mca btl tcp,self \
    --mca btl_tcp_if_include lo -x NCCL_SOCKET_IFNAME=lo "$@"
}

# compare BYTES ITERATIONS MOST_RATIO
compare() {
  local warm_ups=$(($2 / 4))
  for _ in $(seq "$runs"); do
    launch "$peer" "$1" $warm_ups "$2"
    launch "$ringmedic" bench all_reduce --backend tcp -b "$1" -e "$1" -w $warm_ups -n "$2" |
      awk '$1 ~ /^[0-9]+$/ { print $6 }'
  done | awk -v bytes="$1" -v most="$3" "$(<"$here/median.awk")"'
    NR % 2 { peer = peer " " $1; next }
    { ours = ours " " $1 }
    END {
      ratio = median(ours) / median(peer)
      printf "%10d %12.1f %12.1f %6.2f %8.2f %s\n", bytes, median(peer), median(ours), ratio, most, ratio <= most ? "" : "MISSED"
      exit ratio > most
    }'
}

printf '%10s %12s %12s %6s %8s\n' bytes 'Open MPI us' 'ringmedic us' ratio 'at most'
status=0
compare 8 10000 1.0 || status=1
compare $((512 << 10)) 800 0.9 || status=1
compare $((64 << 20)) 8 0.6 || status=1
exit $status
