#!/bin/bash
# One shard of a campaign for each task of a Slurm job array. The flags after the folder go to `attest fuzz`:
#
#   job=$(sbatch --parsable --array=0-15 campaign.sbatch run --engine aiter:aiter/hsa --arch gfx950 --time 7h)
#   sbatch --dependency=afterany:$job --wrap 'attest merge run/shard-* --out run/all; attest report run/all'
#
# The array must count from 0 without gaps. A task that is preempted or requeued carries on where it stopped.
#SBATCH --job-name=attest
#SBATCH --cpus-per-task=8
#SBATCH --time=8:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

out=$1
shift
exec "${ATTEST:-attest}" fuzz "$@" --resume --jobs "${SLURM_CPUS_PER_TASK:-1}" \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --out "$out/shard-$SLURM_ARRAY_TASK_ID"
