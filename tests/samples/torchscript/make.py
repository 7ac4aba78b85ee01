"""Writes the small TorchScript policies in this folder, and PyTorch's own actions for them. Needs PyTorch."""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

HERE, OBS, ACTIONS = Path(__file__).parent, 6, 3


class Standardise(nn.Module):
    def __init__(self):
        super().__init__()
        self.eps, self.seen = 0.01, 0
        self.register_buffer("mean", torch.randn(1, OBS))
        self.register_buffer("std", torch.rand(1, OBS) + 0.2)

    def forward(self, x):
        if self.training:
            self.seen += 1
        return (x - self.mean) / (self.std + self.eps)


class Remembering(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.first, self.rnn, self.head = Standardise(), rnn, head(rnn.hidden_size, nn.ELU())
        self.register_buffer("h", torch.zeros(rnn.num_layers, 1, rnn.hidden_size))
        self.register_buffer("c", torch.zeros(rnn.num_layers, 1, rnn.hidden_size))


class WithLstm(Remembering):
    def forward(self, x):
        y, (h, c) = self.rnn(self.first(x).unsqueeze(0), (self.h, self.c))
        self.h[:] = h
        self.c[:] = c
        return self.head(y.squeeze(0))


class WithGru(Remembering):
    def forward(self, x):
        y, h = self.rnn(self.first(x).unsqueeze(0), self.h)
        self.h[:] = h
        return self.head(y.squeeze(0))


class Residual(nn.Module):
    """The activation overwrites `y`, which the sum then reads."""

    def __init__(self):
        super().__init__()
        self.first, self.rest = nn.Linear(OBS, ACTIONS), nn.Sequential(nn.ReLU(True), head(ACTIONS, nn.Tanh()))

    def forward(self, x):
        y = self.first(x.clamp(-1.0, 2.0))
        return 0.5 * self.rest(y) + y


class Looping(Residual):
    def forward(self, x):
        y = self.first(x)
        while y.abs().max() > 1:
            y = y / 2
        return y


class Estimating(nn.Module):
    """It estimates a latent from the whole history, and acts on that and the newest frame."""

    def __init__(self):
        super().__init__()
        self.estimator = nn.Linear(OBS, 7)
        self.actor = head(2 + 6, nn.ELU())

    def forward(self, x):
        parts = self.estimator(x)[:, 0:6]
        latent = nn.functional.normalize(parts[..., 2:], dim=-1)
        return self.actor(torch.cat((x[:, :2], parts[..., :2], latent), dim=1))


class Rebinding(nn.Module):
    """It keeps its own history in a plain attribute, which it replaces at each step."""

    def __init__(self):
        super().__init__()
        self.history = torch.zeros(1, 3, OBS)
        self.actor = head(3 * OBS, nn.ELU())

    def forward(self, x):
        self.history = torch.cat([self.history[:, 1:], x.unsqueeze(1)], dim=1)
        action = self.actor(self.history.flatten(1))
        return action, x.sum()


class Shifting(nn.Module):
    """It writes through views, into buffers that do not start from zero."""

    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.randn(3, OBS))
        self.register_buffer("clock", torch.tensor(0.25))
        self.actor = head(3 * OBS, nn.Tanh())

    def forward(self, x):
        oldest = self.history[0]
        self.history[:-1] = self.history[1:].clone()
        self.history[-1] = x[0]
        self.history[:, ::2] *= 0.5
        self.clock.add_(0.1)
        return self.actor(self.history.view(1, -1)) + oldest[:3] * torch.sin(self.clock)


class Windowed(nn.Module):
    """No layer takes the whole observation: it is cut into frames, and their order is changed."""

    def __init__(self):
        super().__init__()
        self.register_buffer("order", torch.tensor([1, 0]))
        self.rnn = nn.GRU(2, 4, batch_first=True)
        self.conv = nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.ELU(), nn.Flatten())
        self.experts = nn.ModuleList([nn.Linear(4 + 6, ACTIONS) for _ in range(2)])
        self.conv[1].running_mean.normal_()

    def forward(self, x):
        frames = x.view(x.size(0), -1, 2)[:, :, self.order].roll(1, 1)
        remembered = self.rnn(frames)[0][:, -1]
        features = torch.cat([remembered, self.conv(frames.permute(0, 2, 1))], -1)
        weights = torch.softmax(features.chunk(5, dim=1)[0], -1)
        actions = torch.stack([expert(features) for expert in self.experts], 1)
        return (actions * weights.unsqueeze(-1)).sum(1)


class Sliced(nn.Module):
    """Only its last slice says how wide the observation is."""

    def __init__(self):
        super().__init__()
        self.actor = nn.Linear(4, ACTIONS)

    def forward(self, x):
        action = torch.zeros(1, 3)
        for start in range(0, 3):
            action += self.actor(x[:, start : start + 4])
        return action


def head(width, *activations):
    layers = [layer for activation in activations for layer in (activation, nn.Linear(5, 5))]
    return nn.Sequential(nn.Linear(width, 5), *layers, nn.Linear(5, ACTIONS, bias=False))


def mixed():
    kinds = nn.SELU(), nn.LeakyReLU(0.2), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish()
    more = nn.Softplus(2.0), nn.CELU(2.0), nn.Sigmoid(), nn.Hardtanh(-0.1, 0.3), nn.Dropout(0.5)
    layers = [layer for kind in (*kinds, *more) for layer in (kind, nn.LayerNorm(5))]
    return nn.Sequential(nn.Linear(OBS, 5), *layers, nn.Linear(5, ACTIONS))


def save(module, name):
    """Without the debugging records, which hold the paths of the machine that made them."""
    torch.jit.save(module, stream := io.BytesIO())
    with zipfile.ZipFile(stream) as whole, zipfile.ZipFile(HERE / f"{name}.pt", "w", zipfile.ZIP_DEFLATED) as kept:
        for member in whole.namelist():
            if not member.endswith(".debug_pkl"):
                kept.writestr(zipfile.ZipInfo(member), whole.read(member), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    torch.manual_seed(0)
    values = {"obs": 2 * torch.randn(12, OBS)}
    modules = {
        "mlp": nn.Sequential(Standardise(), head(OBS, nn.ELU(0.7), nn.ReLU())),
        "lstm": WithLstm(nn.LSTM(OBS, 4, 2)),
        "gru": WithGru(nn.GRU(OBS, 4, 2)),
        "mixed": mixed(),
        "residual": Residual(),
        "looping": Looping(),
    }
    scripts = {name: torch.jit.script(module.eval()) for name, module in modules.items()}
    scripts["traced"] = torch.jit.trace(modules["mlp"], values["obs"][:1])
    for kind in (Estimating, Rebinding, Shifting, Windowed, Sliced):
        scripts[kind.__name__.lower()] = torch.jit.script(kind().eval())
    for kind in (Estimating, Windowed):
        scripts[f"{kind.__name__.lower()}_traced"] = torch.jit.trace(kind().eval(), values["obs"][:1])
    with torch.no_grad():
        for name, script in scripts.items():
            save(script, name)
            results = [script(row[None]) for row in values["obs"]]
            values[name] = torch.cat([result[0] if isinstance(result, tuple) else result for result in results])
    np.savez(HERE / "values.npz", **values)
