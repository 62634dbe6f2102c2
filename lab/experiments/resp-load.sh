#!/bin/sh
# The load of resp-backends.toml: 50 connections, no pipelining, 64-byte values.
set -eu
client=$1 port=$2 reads_per_write=$3 requests=$4 keys=$5

if [ "$client" = memtier_benchmark ]; then
    # Its JSON goes to standard output, and its tables to standard error.
    exec memtier_benchmark --server 127.0.0.1 --port "$port" --threads 1 --clients 50 \
        --ratio "1:$reads_per_write" --requests $((requests / 50)) --key-maximum "$keys" \
        --data-size 64 --hide-histogram --out-file /dev/stderr --json-out-file /dev/stdout
fi

# valkey-benchmark can mix commands only by pipelining them, so the writes go first. Two
# runs have no joint percentiles, so p99 takes reads_per_write=0.
writes=$((requests / (reads_per_write + 1)))
"$client" -p "$port" -c 50 -d 64 -r "$keys" -t set -n "$writes"
[ "$writes" = "$requests" ] ||
    "$client" -p "$port" -c 50 -d 64 -r "$keys" -t get -n $((requests - writes))
