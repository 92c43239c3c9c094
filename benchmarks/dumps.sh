#!/usr/bin/env bash
# Times `ringmedic diagnose` on the flight recorder dumps of a hung job, beside Python merely
# loading them. Needs python3, and about 2 GB under TMPDIR.
#
# usage: benchmarks/dumps.sh [RANKS [ENTRIES [FRAMES]]]
set -euo pipefail

ranks=${1:-4096}
entries=${2:-2000}
frames=${3:-20}

cd "$(dirname "$0")/.."
cargo build --quiet --release --package ringmedic --bin ringmedic --example make_dumps
built=${CARGO_TARGET_DIR:-target}/release
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

culprit=$("$built/examples/make_dumps" "$scratch/dumps" "$ranks" "$entries" "$frames")
echo "$ranks dumps of $entries entries and $frames frames each: $(du -sh "$scratch/dumps" | cut -f1)"

# Prints the seconds and the peak MiB of the fastest of three runs, and keeps the output.
measure() {
    for _ in 1 2 3; do
        python3 -c '
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"))
print(f"{time.perf_counter() - start:.2f}", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
' "$scratch/output" "$@"
    done | sort -n | sed -n 1p
}

read -r seconds mebibytes < <(measure "$built/ringmedic" diagnose --format json "$scratch/dumps")
blamed=$(python3 -c 'import json, sys; print(*json.load(sys.stdin)["findings"][0]["blame"]["ranks"])' <"$scratch/output")
if [[ $blamed != "$culprit" ]]; then
    echo "ringmedic blamed '$blamed', but rank $culprit stopped" >&2
    exit 1
fi
echo "ringmedic diagnose: $seconds s, $mebibytes MiB, and it names rank $culprit"

# Each dump is dropped before the next is loaded, which is Python's fastest way.
read -r python_seconds _ < <(measure python3 -c '
import pickle, sys
for path in sys.argv[1:]:
    with open(path, "rb") as dump: pickle.load(dump)
' "$scratch"/dumps/*)
ratio=$(awk "BEGIN { printf \"%.1f\", $python_seconds / $seconds }")
echo "pickle.load ($(python3 --version)): $python_seconds s, $ratio times as long"
