#!/usr/bin/env bash
# Checks that a PyTorch profiler trace of 1 GB is diagnosed in at most 256 MiB.
# Needs GNU time, and 2 GB of room in TMPDIR.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly limit_mib=256
readonly release=${CARGO_TARGET_DIR:-target}/release
cargo build --release --quiet --package ringmedic --bin ringmedic --example make_trace

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Two ranks, since the time and memory of comparing them count too.
measure() {
    local label=$1 status=0 seconds kib
    shift
    for rank in 0 1; do
        "$release/examples/make_trace" "$rank" 1000 "$@" >"$scratch/rank$rank.json"
    done
    command time --quiet --format '%e %M' --output "$scratch/usage" \
        "$release/ringmedic" diagnose "$scratch"/rank*.json >"$scratch/report" || status=$?
    read -r seconds kib <"$scratch/usage"
    echo "two traces of 1 GB, $label: $seconds s, $((kib / 1024)) MiB"
    if ((status != 1)) || ! grep --quiet 'Rank 1 is late' "$scratch/report"; then
        echo "the slow rank was not found" >&2
        exit 1
    fi
    if ((kib > limit_mib * 1024)); then
        echo "that is more than $limit_mib MiB" >&2
        exit 1
    fi
}

measure "three CPU events to a kernel"
measure "nothing but kernels" --only-kernels
