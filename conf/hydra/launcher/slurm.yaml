# gkjax run -m hydra/launcher=slurm ...; change a value with hydra.launcher.KEY=VALUE. It needs the slurm extra.
defaults:
  - submitit_slurm

name: gkjax
cpus_per_task: 4
mem_gb: 8
timeout_min: 60
# A job that runs out of time is queued again, and goes on from its finished chunks.
max_num_timeout: 3
# partition: null
# gpus_per_node: 1
