#!/usr/bin/env bash
# A Slurm job that saves five minutes before its time limit, and puts itself back in the queue until it has finished.
# Ask for one task for each GPU:
#
#   sbatch --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 --time=4:00:00 tools/launch_slurm.sh train --gin_file=...
#
# QURIOUS names the program (default: qurious). Slurm itself requeues the job after preemption or a node's failure.
#SBATCH --job-name=qurious
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300
set -euo pipefail

out_of_time=false
# Without --batch or --full, scancel signals only the tasks.
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
trap : TERM # on preemption or scancel the tasks get their own, and need this script to outlive their save

srun --kill-on-bad-exit=1 "${QURIOUS:-qurious}" "$@" &
step=$!
while kill -0 "$step" 2>/dev/null; do wait "$step" || true; done # a signal interrupts `wait`
status=0
wait "$step" || status=$?

if $out_of_time && ((status != 0)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
