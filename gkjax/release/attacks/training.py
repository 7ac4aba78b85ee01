"""Getting a learned adversary: from the zoo where it holds one, and otherwise by training it with PPO.

Training stops when the adversary breaks the victim on seeds of its own, or when its steps or its time run out.
"""

import dataclasses
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from gkjax.core.errors import GkjaxError, Unsupported
from gkjax.core.findings.release import ZOO_ENTRY_REPLACED, ZOO_NEEDS_A_FILE, ZOO_NOT_WRITABLE
from gkjax.core.result import Finding
from gkjax.envs.env import TrialBatch
from gkjax.envs.scored import ScoredEnv, draw_mixed
from gkjax.envs.trial import Trial
from gkjax.policy import Policy
from gkjax.release.attacks.adversarial_env import AdversarialEnv, Attacker, AttackRow
from gkjax.release.attacks.stored import FEWEST_STEPS, Adversary, Description, TrainingRecord, Weights, checksum
from gkjax.release.attacks.zoo import Zoo, zoo_key
from gkjax.release.ppo.networks import ActorCritic, Mlp, RunningMoments
from gkjax.release.ppo.train import Trained, train
from gkjax.release.ppo.update import PpoConfig
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.engines import Engine, EngineKind

RECIPE = 1  # raise it with any change that would train another adversary from the same settings
_ENVIRONMENTS = 64  # at least, on gkjax's engines; Gymnasium's own are slow to make, and share one thread
_MOST_LANES = 128  # an accelerator's thousands would spend all the steps on a handful of updates
_STEPS_PER_UPDATE = 2048
_SHORTEST_HORIZON = 32
_STARTS = 8  # for each environment
_VALIDATION_SCALES = (1.0, 0.75)  # a win at the smaller too leaves room for other seeds
_VALIDATION_EPISODES = 8  # at each scale
_STEPS_PER_VALIDATION_STEP = 4
_BOLDNESS = 2.0  # exploration reached the edge of the budget, where the mean action alone falls short


class Effort(NamedTuple):
    """How much training an adversary gets."""

    seed: int
    timesteps: int
    max_seconds: float | None


def weights_of(model: ActorCritic) -> Weights:
    """Return the actor's weights and its normaliser, as an adversary's file holds them."""
    layers = model.weights["actor"]["params"]
    named = {f"{part}{i}": layers[f"Dense_{i}"][part] for i in range(len(layers)) for part in ("kernel", "bias")}
    named |= {"mean": model.obs.mean, "var": model.obs.var}
    return {name: np.asarray(array) for name, array in named.items()}


def policy_of(weights: Weights) -> Policy:
    """Return the policy that an adversary's weights stand for."""
    count = len(weights) // 2 - 1
    actor = Mlp(tuple(len(weights[f"bias{i}"]) for i in range(count)))

    def apply(own: Any, carry: Any, features: jax.Array) -> tuple[Any, Any]:
        layers = {f"Dense_{i}": {part: own[f"{part}{i}"] for part in ("kernel", "bias")} for i in range(count)}
        moments = RunningMoments(own["var"][0], own["mean"], own["var"])
        mean: Any = actor.apply({"params": layers}, moments.normalise(features))
        return carry, _BOLDNESS * mean

    return Policy(apply, dict(weights), (), len(weights["mean"]), actor.widths[-1])


def learned_attacker(attack: AdversarialEnv, weights: Weights) -> Attacker:
    """Return the attack that these weights make."""
    return Attacker(attack, policy_of(weights), checksum(weights))


class _Plan(NamedTuple):
    """Where and how an adversary is trained."""

    kind: EngineKind
    engine: Engine
    environments: int
    config: PpoConfig


def _plan(evaluator: Evaluator[ScoredEnv], effort: Effort) -> _Plan:
    env = evaluator.env
    kind, engine = evaluator.engine_for(Trial(scenario=env.scenarios[0]), _MOST_LANES)
    environments = engine.lanes if env.own_engine else engine.lanes * math.ceil(_ENVIRONMENTS / engine.lanes)
    horizon = max(_SHORTEST_HORIZON, _STEPS_PER_UPDATE // environments)
    config = PpoConfig(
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
    return _Plan(kind, engine, environments, config)


def _training_batches(env: ScoredEnv, plan: _Plan, seed: int) -> list[TrialBatch]:
    lanes = plan.engine.lanes
    trials = draw_mixed(seed, "training", env.scenarios, plan.environments * _STARTS)
    batches = []
    for first in range(0, plan.environments, lanes):
        batch = env.training_batch([trials[lane :: plan.environments] for lane in range(first, first + lanes)])
        batches.append(batch._replace(rows=AttackRow(batch.rows, np.ones(lanes), np.zeros(lanes, bool))))
    return batches


class _Validation:
    """Tries the adversary now and then, keeps the weights that left the fewest successes, and says when to stop."""

    def __init__(self, evaluator: Evaluator[ScoredEnv], attack: AdversarialEnv, effort: Effort, updates: int) -> None:
        scenarios = attack.env.scenarios
        trials = draw_mixed(effort.seed, "validation", scenarios, max(_VALIDATION_EPISODES, len(scenarios)))
        self._trials = [trial.but(attack_scale=scale) for scale in _VALIDATION_SCALES for trial in trials]
        self._evaluator = evaluator
        self._attack = attack
        self._updates = updates
        self._began = time.monotonic()
        self._max_seconds = effort.max_seconds or math.inf
        self._due = FEWEST_STEPS
        self._fewest_left = [math.inf]  # successes at each scale, under the best weights
        self.loops: dict[Any, Any] = {}  # compiled once, since only the weights change
        self.best: Weights = {}
        self.record: TrainingRecord | None = None

    def _validate(self, trained: Trained) -> None:
        weights = weights_of(trained.model)
        attacker = Attacker(self._attack, policy_of(weights), None)
        attacker.loops = self.loops
        episodes = self._evaluator.run(self._trials, "", agent=attacker)
        self._due = trained.steps + _STEPS_PER_VALIDATION_STEP * sum(episode.length for episode in episodes)
        unbroken = [episode.trial.attack_scale for episode in episodes if episode.success or episode.diverged]
        left = [float(unbroken.count(scale)) for scale in _VALIDATION_SCALES]
        if left <= self._fewest_left:
            self.best = weights
            self._fewest_left = left

    def should_stop(self, trained: Trained) -> bool:
        if self._attack.victim.callback:
            self._attack.victim.callback.check()
        self._evaluator.progress.advance(1)
        stopped: Any = None
        if trained.updates == self._updates:
            stopped = "timesteps"
        elif time.monotonic() - self._began > self._max_seconds:
            stopped = "max_seconds"
        if stopped or trained.steps >= self._due:
            self._validate(trained)
            if not any(self._fewest_left):
                stopped = "won"
        if stopped:
            seconds = round(time.monotonic() - self._began, 1)
            self.record = TrainingRecord(steps=trained.steps, seconds=seconds, stopped=stopped)
        return bool(stopped)


def train_adversary(
    evaluator: Evaluator[ScoredEnv], attack: AdversarialEnv, effort: Effort
) -> tuple[Attacker, TrainingRecord]:
    """Train an adversary. The attacker's policy holds its weights."""
    plan = _plan(evaluator, effort)
    batches = _training_batches(attack.env, plan, effort.seed)
    validation = _Validation(evaluator, attack, effort, plan.config.updates)
    evaluator.progress.start("Training the adversary", plan.config.updates)
    try:
        train(attack, batches, plan.engine, attack.budget.width, plan.config, progress=validation.should_stop)
    except FloatingPointError as error:
        raise Unsupported(
            f"adversarial.train: {error}; check the environment for numbers that are huge, or give train: false"
        ) from None
    assert validation.record
    attacker = learned_attacker(attack, validation.best)
    attacker.loops = validation.loops
    return attacker, validation.record


class LearnedAttack(NamedTuple):
    """An adversary that is ready to run."""

    attacker: Attacker
    adversary: Adversary
    reused: bool  # whether it came from the zoo
    findings: list[Finding]


def _key(evaluator: Evaluator[ScoredEnv], attack: AdversarialEnv, effort: Effort) -> str | None:
    """Return the hash of all that decides which adversary comes out, or None where the victim has no hash."""
    if not attack.victim.digest:
        return None
    plan = _plan(evaluator, effort)
    trained_for = {
        "arena": attack.env.description,
        "success": attack.env.success.model_dump(),
        "victim": attack.victim.digest,
        "budgets": attack.budget.sizes,
        "recipe": RECIPE,
        **effort._asdict(),
        "engine": plan.kind.name,
        "lanes": plan.engine.lanes,
        "changes": plan.engine.changes,
        "ppo": dataclasses.asdict(plan.config),
    }
    return zoo_key(trained_for)


def get_adversary(
    evaluator: Evaluator[ScoredEnv], attack: AdversarialEnv, effort: Effort, zoo: Zoo | None
) -> LearnedAttack:
    """Take the adversary from the zoo, or train it and put it there."""
    key = _key(evaluator, attack, effort)
    findings = []
    if zoo and not key:
        findings.append(ZOO_NEEDS_A_FILE())
    try:
        kept = zoo.get(key) if zoo and key else None
        if kept:
            return LearnedAttack(learned_attacker(attack, kept.weights), kept, True, [])
    except GkjaxError as error:
        findings.append(ZOO_ENTRY_REPLACED(error=error))
    attacker, record = train_adversary(evaluator, attack, effort)
    about = Description(
        arena=attack.env.name,
        victim=Path(attack.victim.policy.name).name,
        budgets=dict(attack.budget.sizes),
        key=key,
        training=record,
    )
    adversary = Adversary(attacker.policy.params, about)
    try:
        if zoo and key and not record.cut_short:
            zoo.put(adversary)
    except GkjaxError as error:
        findings.append(ZOO_NOT_WRITABLE(error=error))
    return LearnedAttack(attacker, adversary, False, findings)
