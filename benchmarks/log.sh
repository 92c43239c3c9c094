#!/usr/bin/env bash
# Times `diagnose` beside ripgrep on the log of a hung job of 8,192 ranks, and on one ten times
# its size. Needs rg, hyperfine, GNU time, and 6 GB in TMPDIR.
# Usage: [RUNS=5] log.sh [HOSTS...]
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --quiet --release --package ringmedic --bin ringmedic --example make_log
release=${CARGO_TARGET_DIR:-target}/release
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
log=$scratch/job.log

[ $# -gt 0 ] || set -- 1024 10240
for count; do
  odd=$("$release/examples/make_log" "$count" 2>&1 >"$log")
  env time --quiet --format %M --output "$scratch/kib" "$release/ringmedic" diagnose "$log" >"$scratch/report" || true
  grep --quiet "^Culprit: $odd\b" "$scratch/report" || { echo "$odd was not named:"; cat "$scratch/report"; exit 1; }
  hyperfine --shell none --style none --ignore-failure --warmup 1 --runs "${RUNS:-5}" --export-csv "$scratch/times" \
    "$release/ringmedic diagnose $log" "rg -c 'NCCL (INFO|WARN)' $log" 2>/dev/null
  awk -F, -v ranks=$((count * 8)) -v bytes="$(stat -c %s "$log")" -v kib="$(cat "$scratch/kib")" '
    NR == 2 { ours = $4 }
    NR == 3 { printf "%d ranks, %.0f MB: diagnose %.2f s in %.0f MiB, rg %.2f s, ratio %.2f\n", ranks, bytes / 1e6, ours, kib / 1024, $4, ours / $4 }
  ' "$scratch/times"
done
