#!/usr/bin/env bash
# Runs a qurious command as N processes on this machine. With GPUs, each process takes one.
#
#   tools/launch_local.sh 2 train --gin_file=models/tiny.gin ...
#
# QURIOUS names the program (default: qurious), and PORT the coordinator's port (default: a free one).
set -euo pipefail

if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 PROCESSES train|eval|infer ARGUMENT..." >&2
  exit 2
fi
count=$1
shift
port=${PORT:-$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')}

pids=()
# Each process has a group of its own, and Ctrl-C reaches it as SIGTERM, on which a run saves and exits.
trap 'kill -TERM "${pids[@]}" 2>/dev/null || true' INT TERM
set -m
for ((index = 0; index < count; index++)); do
  JAX_LOCAL_DEVICE_IDS=$index "${QURIOUS:-qurious}" "$@" </dev/null \
    --coordinator_address="127.0.0.1:$port" --process_count="$count" --process_index="$index" &
  pids+=($!)
done
set +m

status=0
for pid in "${pids[@]}"; do
  # A signal interrupts `wait` while the process is still saving.
  while kill -0 "$pid" 2>/dev/null; do wait "$pid" || true; done
  wait "$pid" || status=$?
done
exit "$status"
