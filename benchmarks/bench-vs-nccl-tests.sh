#!/usr/bin/env bash
# Compares `ringmedic bench` with nccl-tests on one GPU: five alternating, validated sweeps each.
# Out-of-place medians must agree within 3% or 1 us, and our sweep must take less wall time.
# Both must load the same NCCL, so put it on LD_LIBRARY_PATH. Flags go to both.
#
# usage: benchmarks/bench-vs-nccl-tests.sh RINGMEDIC ALL_REDUCE_PERF [FLAG]...
set -euo pipefail

usage="usage: $0 RINGMEDIC ALL_REDUCE_PERF [FLAG]..."
ringmedic=${1:?$usage} peer=${2:?$usage}
shift 2

# sweep NAME COMMAND...: prints "NAME SIZE MICROSECONDS" for each row, and the wall time.
sweep() {
  local name=$1 start=$EPOCHREALTIME table
  shift
  table=$("$@" -b 8 -e 8G -f 2)
  awk -v name="$name" -v start="$start" -v end="$EPOCHREALTIME" '
    $1 ~ /^[0-9]+$/ { print name, $1, $6 }
    END { print name, "wall", end - start }' <<<"$table"
}

for _ in 1 2 3 4 5; do
  sweep peer "$peer" "$@"
  sweep ours "$ringmedic" bench all_reduce --backend nccl --np 1 "$@"
done | awk "$(<"$(dirname "$0")/median.awk")"'
  !($2 in seen) { seen[$2]; keys[++count] = $2 }
  { samples[$1, $2] = samples[$1, $2] " " $3 }
  END {
    printf "%12s %12s %12s %8s\n", "bytes", "nccl-tests", "ringmedic", "change"
    for (i = 1; i <= count; i++) {
      peer = median(samples["peer", keys[i]]); ours = median(samples["ours", keys[i]])
      gap = ours > peer ? ours - peer : peer - ours
      met = keys[i] == "wall" ? ours < peer : gap <= 1 || gap <= 0.03 * peer
      printf "%12s %12.2f %12.2f %+7.1f%% %s\n", keys[i], peer, ours, 100 * (ours / peer - 1), met ? "" : "MISSED"
      missed += !met
    }
    exit missed > 0
  }'
