"""PyTorch's own actions for TorchScript files and for fresh rsl_rl exports. Runs where PyTorch and rsl_rl are."""

import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from rsl_rl.models import MLPModel, RNNModel
from tensordict import TensorDict

OBS, ACTIONS, STEPS = 48, 12, 200


def export(kind: str, path: Path) -> None:
    """An untrained actor of the usual size, whose normaliser has seen some data."""
    seen = TensorDict({"policy": 2 * torch.randn(256, OBS) + 1}, [256])
    shared = {"obs_normalization": True, "distribution_cfg": {"class_name": "GaussianDistribution"}}
    sizes = seen, {"actor": ["policy"]}, "actor", ACTIONS
    actor = MLPModel(*sizes, **shared) if kind == "mlp" else RNNModel(*sizes, rnn_type=kind, rnn_num_layers=2, **shared)
    actor.update_normalization(seen)
    torch.jit.script(actor.eval().as_jit()).save(path)


def save_actions(path: Path) -> None:
    module = torch.jit.load(path).eval()
    first = [value for name, value in module.named_parameters() if name.endswith("weight_ih_l0")]
    obs = torch.randn(STEPS, (first or list(module.parameters()))[0].shape[1])
    with torch.no_grad():
        np.savez(path.with_suffix(".npz"), obs=obs, actions=torch.cat([module(row[None]) for row in obs]))


if __name__ == "__main__":
    torch.manual_seed(0)
    folder, *files = map(Path, sys.argv[1:])
    for kind in ("mlp", "lstm", "gru"):
        export(kind, folder / f"rsl_rl_{kind}.pt")
    for file in files:
        shutil.copy(file, folder / f"{file.parent.name}.pt")
    for path in sorted(folder.glob("*.pt")):
        save_actions(path)
