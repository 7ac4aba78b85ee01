"""Isaac Lab's env.yaml, which a training run leaves in its params folder."""

from gkjax.contract.formats.isaac_lab.env import read, recognises

__all__ = ["read", "recognises"]
