"""Training an adversary with PPO, until it breaks the victim on seeds of its own, or its steps or its time run out."""

import dataclasses
import math
import time
from typing import Any, NamedTuple

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.envs.scored import mixed
from gkjax.release.attacks.duel import AdversarialEnv, Attacker, Stake
from gkjax.release.attacks.network import policy_of, weights_of
from gkjax.release.attacks.stored import FEWEST_STEPS, Training
from gkjax.release.player import Player
from gkjax.release.ppo.ppo import PpoConfig
from gkjax.release.ppo.train import Trained, train
from gkjax.rollout.loop import TrialBatch
from gkjax.sim.plant import Engine

RECIPE = 1  # raise it with any change that would train another adversary from the same settings
_ENVIRONMENTS = 64  # at least, on our engines; Gymnasium's are slow to make, and share one thread
_MOST_LANES = 128  # an accelerator's thousands would spend all the steps on a handful of updates
_STEPS_PER_UPDATE = 2048
_SHORTEST_HORIZON = 32
_STARTS = 8  # for each environment
_SCALES = (1.0, 0.75)  # a win at the smaller too leaves room for other seeds
_VALIDATION_EPISODES = 8  # at each scale
_STEPS_PER_VALIDATION_STEP = 4


class Effort(NamedTuple):
    seed: int
    timesteps: int
    max_seconds: float | None


def _machine(player: Player) -> tuple[Engine, int]:
    """The engine to train on, and how many environments."""
    engine = player.engine(player.name)
    if engine.lanes > _MOST_LANES:
        engine = player.engine(player.name, _MOST_LANES)
    return engine, engine.lanes * (math.ceil(_ENVIRONMENTS / engine.lanes) if player.arena.stepped_by_us else 1)


def _config(effort: Effort, environments: int) -> PpoConfig:
    horizon = max(_SHORTEST_HORIZON, _STEPS_PER_UPDATE // environments)
    return PpoConfig(
        updates=math.ceil(effort.timesteps / (horizon * environments)),
        horizon=horizon,
        minibatches=4,
        hidden=(64, 64),
        learning_rate=3e-3,
        discount=0.98,
        gae_lambda=0.9,
        initial_std=0.7,
        slow_noise=0.5,
        scaled_value=True,
        seed=effort.seed % 2**31,
    )


def _tables(duel: AdversarialEnv, engine: Engine, seed: int, count: int) -> list[TrialBatch]:
    arena, tables = duel.arena, []
    cases = mixed(seed, "training", arena.scenarios, count * _STARTS)
    for first in range(0, count, engine.lanes):
        table = arena.table(engine, [cases[lane::count] for lane in range(first, first + engine.lanes)])
        tables.append(table._replace(rows=Stake(table.rows, np.ones(engine.lanes), np.zeros(engine.lanes, bool))))
    return tables


class _Coach:
    """Keeps the weights that left the victim the fewest successes, and says when to stop."""

    def __init__(self, player: Player, duel: AdversarialEnv, effort: Effort, updates: int) -> None:
        self._player, self._duel, self._updates = player, duel, updates
        self._began, self._max_seconds = time.monotonic(), effort.max_seconds or math.inf
        scenarios = duel.arena.scenarios
        cases = mixed(effort.seed, "validation", scenarios, max(_VALIDATION_EPISODES, len(scenarios)))
        self._cases = [case._replace(scale=scale) for scale in _SCALES for case in cases]
        self._due, self._fewest = FEWEST_STEPS, [math.inf]
        self._attacker: Attacker | None = None
        self.outcome: tuple[Attacker, Training] | None = None

    def _validate(self, trained: Trained) -> Attacker:
        policy = policy_of(weights_of(trained.agent))
        attacker = self._attacker = self._attacker or Attacker(self._duel, policy, self._duel.victim)
        best, attacker.policy = attacker.policy, policy
        episodes = self._player.on(self._player.name, attacker, self._cases, "")
        self._due = trained.steps + _STEPS_PER_VALIDATION_STEP * sum(episode.length for episode in episodes)
        left = [float(sum(e.success or e.diverged for e in episodes if e.case.scale == scale)) for scale in _SCALES]
        if left > self._fewest:
            attacker.policy = best
        self._fewest = min(self._fewest, left)
        return attacker

    def done(self, trained: Trained) -> bool:
        if callback := self._duel.victim.callback:
            callback.check()
        self._player.progress.advance(1)
        late = time.monotonic() - self._began > self._max_seconds
        stop: Any = "timesteps" if trained.updates == self._updates else "max_seconds" if late else None
        if stop or trained.steps >= self._due:
            attacker = self._validate(trained)
            if stop := stop if any(self._fewest) else "won":
                seconds = round(time.monotonic() - self._began, 1)
                self.outcome = attacker, Training(steps=trained.steps, seconds=seconds, stopped=stop)
        return bool(self.outcome)


def settings(player: Player, effort: Effort) -> dict[str, Any]:
    """All that decides which adversary comes out, apart from the duel."""
    engine, count = _machine(player)
    machine = {"engine": player.name, "lanes": engine.lanes, "changes": engine.changes}
    ppo = dataclasses.asdict(_config(effort, count))
    return {"recipe": RECIPE, **effort._asdict(), **machine, "ppo": ppo}


def train_adversary(player: Player, duel: AdversarialEnv, effort: Effort) -> tuple[Attacker, Training]:
    """The attacker's policy holds its weights."""
    engine, count = _machine(player)
    config, tables = _config(effort, count), _tables(duel, engine, effort.seed, count)
    coach = _Coach(player, duel, effort, config.updates)
    player.progress.start("Training the adversary", config.updates)
    try:
        train(duel, tables, engine, duel.budget.width, config, progress=coach.done)
    except FloatingPointError as error:
        raise Unsupported(
            f"adversarial.train: {error}; check the environment for numbers that are huge, or give train: false"
        ) from None
    assert coach.outcome
    return coach.outcome
