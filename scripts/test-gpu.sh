#!/usr/bin/env bash
# Tests `ringmedic bench` on real NCCL. One GPU is enough, as the ranks share it.
#
# usage: scripts/test-gpu.sh RINGMEDIC [values|modes|checker|faults]...
set -uo pipefail

ringmedic=${1:?usage: $0 RINGMEDIC [values|modes|checker|faults]...}
shift
log=$(mktemp)
trap 'rm -f "$log"' EXIT
failures=0

bench() {
  timeout 300 "$ringmedic" bench "$@" --backend nccl >"$log" 2>&1
}

# verdict NAME STATUS WANTED_STATUS PATTERN...: the last run must have printed every pattern.
verdict() {
  local name=$1 status=$2 wanted=$3 pattern problem=
  shift 3
  ((status == wanted)) || problem="exit status $status, not $wanted"
  for pattern; do
    grep -Eq -- "$pattern" "$log" || problem="nothing matches '$pattern'"
  done
  if [[ -z $problem ]]; then
    echo "ok    $name"
  else
    echo "FAIL  $name: $problem"
    tail -n 25 "$log"
    failures=$((failures + 1))
  fi
}

# validates ROWS ARGUMENT...: the run must print that many checked rows, with nothing wrong.
validates() {
  local rows=$1 status
  shift
  bench "$@"
  status=$?
  echo "checked rows: $(awk '$1 ~ /^[0-9]+$/ && $(NF == 12 ? 8 : 9) == "0"' "$log" | wc -l)" >>"$log"
  verdict "$* ($rows rows)" $status 0 'Out of bounds values : 0 OK' "^checked rows: $rows$"
}

# Every collective, type and operator, at two sizes that NCCL sends in different ways.
values() {
  local collective types=12 flags=(--share-gpu -d all -b 1000 -e 5M -f 4099 -n 1 -w 0)
  # FP8 needs Hopper.
  (($(nvidia-smi -i 0 --query-gpu=compute_cap --format=csv,noheader | cut -d. -f1) >= 9)) || types=10
  for collective in all_reduce reduce_scatter reduce; do
    validates $((types * 6 * 2)) $collective --np 4 -o all -r 2 "${flags[@]}"
  done
  for collective in all_gather broadcast alltoall alltoallv gather scatter sendrecv hypercube; do
    validates $((types * 2)) $collective --np 4 -r 1 "${flags[@]}"
  done
  # 1/3 is inexact.
  validates $((types * 2)) all_reduce --np 3 -o avg "${flags[@]}"
}

modes() {
  local mode
  for mode in '-G 2 -m 2' '-R 1 -u 3 -p 1 -z 1' '-R 2 -y 1 -I 1' '-z 3 -I 1 -C 1' '--duration 1s --check-timed'; do
    # shellcheck disable=SC2086 # A mode is several words.
    validates 1 all_reduce --np 2 --share-gpu -b 1M -e 1M -n 3 $mode
  done
}

checker() {
  bench all_reduce --np 4 --share-gpu -b 4M -e 4M -n 1 --plant-wrong 2:777777
  verdict 'one planted element is caught' $? 7 'Out of bounds values : 2 FAILED' \
    '^ +4194304 .* 1 .* 1$' '[Rr]ank 2' 777777 'bit 2'
}

# fault SIGNAL STATUS: signals rank 2 in mid-run, and expects it to be named.
fault() {
  local job victim status
  : >"$log"
  bench all_reduce --np 4 --share-gpu -b 1M -e 1M -n 5 -N 0 -T 10 &
  job=$!
  until grep -Eq '^ +1048576 ' "$log" || ! kill -0 $job 2>/dev/null; do sleep 0.2; done
  victim=$(awk '$2 == "Rank" && $3 == 2 { print $7 }' "$log")
  kill "-$1" "$victim"
  wait $job
  status=$?
  # Leave only the findings, so that the list of devices cannot match.
  sed -i '/^#  Rank/d' "$log"
  kill -0 "$victim" 2>/dev/null || echo 'the victim is gone' >>"$log"
  verdict "the rank sent SIG$1 is named" $status "$2" "[Rr]ank 2\b.*$3" '^ +1048576 ' 'the victim is gone'
}

faults() {
  fault STOP 4 '(froze|stopped)'
  fault KILL 3 '(died|killed)'
}

(($#)) || set -- values modes checker faults
for part; do
  case $part in
    values) values ;;
    modes) modes ;;
    checker) checker ;;
    faults) faults ;;
    *) echo "$0: no part is called $part" >&2 && exit 2 ;;
  esac
done
echo "$failures failed"
((failures == 0))
