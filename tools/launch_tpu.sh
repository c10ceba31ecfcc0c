#!/usr/bin/env bash
# Runs a qurious command on every worker of a Cloud TPU slice, on which Qurious and jax[tpu] are installed.
#
#   tools/launch_tpu.sh my-slice us-central2-b train --gin_file=... --gin.MODEL_DIR=gs://bucket/run
#
# QURIOUS names the program on the workers (default: qurious). After a preemption, run the same command again.
set -euo pipefail

if [[ $# -lt 3 ]]; then
  echo "usage: $0 TPU_NAME ZONE train|eval|infer ARGUMENT..." >&2
  exit 2
fi
name=$1 zone=$2
shift 2

# The workers' shell reads the command again, so each word is quoted for it.
exec gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all \
  --command="$(printf '%q ' "${QURIOUS:-qurious}" "$@")"
