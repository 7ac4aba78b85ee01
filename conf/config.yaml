# `command_keys` is the structured config of the command being run; `gkjax COMMAND --help` lists it.
defaults:
  - command_keys
  - setup: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

# gkjax writes to `out` itself, so Hydra leaves no folders or logs of its own.
hydra:
  output_subdir: null
  run:
    dir: .
  job:
    name: gkjax
    chdir: false
