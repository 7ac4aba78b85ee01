"""The config formats that gkjax reads, with one module for each.

A format's module defines `FORMAT`, a `ConfigFormat` that holds its reader and, if `repair` can edit its files, its
writer. To add a format, write such a module and add its `FORMAT` to one of the two tuples below.
"""

from typing import Any

from gkjax.contract.formats import (
    booster_gym,
    gaitkeeper,
    holosoma,
    isaac_lab,
    limx,
    mjlab,
    onnx_metadata,
    own,
    rl_sar,
    unitree_deploy,
    unitree_gym,
)
from gkjax.contract.formats.common import ConfigFormat

# In each tuple, the first format that recognises a file reads it.
YAML_FORMATS = (
    own.FORMAT,
    unitree_deploy.FORMAT,
    gaitkeeper.FORMAT,
    booster_gym.DEPLOY_FORMAT,
    booster_gym.TRAINING_FORMAT,
    isaac_lab.FORMAT,
    unitree_gym.FORMAT,
    rl_sar.FORMAT,
    limx.FORMAT,
)
METADATA_FORMATS = (mjlab.FORMAT, holosoma.FORMAT, onnx_metadata.FORMAT)


def yaml_format(data: Any) -> ConfigFormat | None:
    """Return the format of the data in a YAML file, or None if it is in no known format."""
    if not isinstance(data, dict):
        return None
    return next((known for known in YAML_FORMATS if known.recognises(data)), None)


def metadata_format(entries: dict[str, str]) -> ConfigFormat:
    """Return the format of a policy's metadata. Metadata in no known format gets one that reads nothing from it."""
    return next(known for known in METADATA_FORMATS if known.recognises(entries))
