#!/usr/bin/env bash
# On the login node: submit.sh experiment.isc --nodes=2 --gpus-per-node=8 --time=12:00:00
# The data is cached before the job is submitted, so no GPU waits for a download.
set -euo pipefail
launch_file=$(realpath "$1")
shift

silo stage "$launch_file"

# Slurm stores a job's environment, and this job needs no token.
env -u SILO_TOKEN -u SILO_CLUSTER_TOKEN sbatch --ntasks-per-node=1 --requeue "$@" <<END
#!/usr/bin/env bash
export SILO_RUN_ID=slurm-\$SLURM_JOB_ID
srun silo run --offline $(printf %q "$launch_file")
END
