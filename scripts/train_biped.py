"""Train one of the bundled biped's policies, and write it with its contract.

    python scripts/train_biped.py --out outputs/biped
    python scripts/train_biped.py --out outputs/biped --dance --updates 700
    python scripts/train_biped.py --out outputs/biped --climb --updates 350

Copy the files into gkjax/example/ to ship them.
"""

import argparse
import dataclasses
import shutil
import time
from pathlib import Path

import jax
import numpy as np
import onnx
from biped_task import ClimbTask, DanceTask, WalkTask

from gkjax import example
from gkjax.contract import Contract, load_contract
from gkjax.core.files import replacing
from gkjax.core.threads import usable_cores
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.trial import Push, Trial
from gkjax.policy import Policy
from gkjax.release.ppo.networks import ActorCritic, RunningMoments
from gkjax.release.ppo.train import Trained, train
from gkjax.release.ppo.update import PpoConfig
from gkjax.sim.engines import EngineOptions, choices, resolve_engine
from gkjax.sim.robot import find_robot
from gkjax.sim.scene import load_scene
from scripts.onnx_export import to_onnx

CHUNKS = 2
SAVE_EVERY = 25
COURSES = [("stairs_up_m", 0.08)] * 4 + [("stairs_down_m", 0.08), ("blocks_m", 0.06), ("ramp_deg", 15)]


def environment(contract: Contract, seed: int) -> Trial:
    """One environment's hardware and timing. The task draws its commands and kicks at each reset."""
    rng = np.random.default_rng(seed)
    ranges = {
        "friction": contract.training.floor_friction,
        "payload_kg": (0, 1.5),
        "com_x_m": (-0.015, 0.015),
        "kp_scale": (0.85, 1.15),
        "kd_scale": (0.85, 1.15),
        "action_latency_ms": (0, 10),
        "sensor_noise": (0, 0.5),
    }
    return Trial(
        seed=seed,
        seconds=rng.uniform(8, 10),
        schedule=tuple((t, 0, 0, 0) for t in (0, rng.uniform(2, 4), rng.uniform(5, 7))),
        pushes=(Push(at=rng.uniform(1.5, 4)), Push(at=rng.uniform(5, 7.5))),
        contacts=True,
        params={name: rng.uniform(*bounds) for name, bounds in ranges.items()},
    )


def on_terrain(trial: Trial) -> Trial:
    """Put an environment on a course. One in eight stays level, and its turn keeps it from being steered."""
    rng = trial.rng("course")
    number = trial.seed // CHUNKS % (len(COURSES) + 1)
    if number == len(COURSES):
        return trial.but(
            params=trial.params | {"stairs_up_m": 0}, schedule=tuple((*row[:3], 1) for row in trial.schedule)
        )
    axis, hardest = COURSES[number]
    course = {axis: rng.uniform(0.1, 1) * hardest, "approach_deg": rng.uniform(-25, 25)}
    return trial.but(params=trial.params | course, ends_across=True)


def from_the_walk(model: ActorCritic) -> ActorCritic:
    """Start the actor from the bundled walk, with no weight yet on the height scan, which it observes last."""
    walk = {own.name: onnx.numpy_helper.to_array(own) for own in onnx.load(example.POLICY).graph.initializer}
    added = len(model.obs.mean) - len(walk["mean"])
    walk["weight0"] = np.pad(walk["weight0"], ((0, 0), (0, added)))
    layers = {f"Dense_{i}": {"kernel": walk[f"weight{i}"].T, "bias": walk[f"bias{i}"]} for i in range(3)}
    spread = np.pad(walk["std"] - 0.01, (0, added), constant_values=0.2)
    moments = RunningMoments(np.float32(1e8), np.pad(walk["mean"], (0, added)), spread**2)
    warm = model._replace(weights=model.weights | {"actor": {"params": layers}}, obs=moments)
    return jax.tree.map(jax.numpy.asarray, warm)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/biped"))
    parser.add_argument("--updates", type=int, default=600)
    parser.add_argument("--envs", type=int, default=512)
    parser.add_argument("--engine", default="auto", choices=choices())
    parser.add_argument("--seed", type=int, default=0)
    other = parser.add_mutually_exclusive_group()
    other.add_argument("--climb", action="store_true", help="teach the walk to cross terrain with a height scan")
    other.add_argument("--dance", action="store_true", help="train the motion tracker, and not the walk")
    args = parser.parse_args()

    policy_file, contract_file = example.POLICY, example.CONTRACT
    if args.dance:
        policy_file, contract_file = example.DANCE_POLICY, example.DANCE_CONTRACT
    if args.climb:
        policy_file, contract_file = example.CLIMB_POLICY, example.CLIMB_CONTRACT
    contract = load_contract(contract_file)
    lanes = args.envs // CHUNKS
    began = time.monotonic()
    robot = find_robot(load_scene(example.SCENE), contract.joints, contract.default_pose)
    untrained = Policy(
        lambda _, carry, obs: (carry, obs[: len(contract.joints)] * 0), (), (), contract.obs_width, len(contract.joints)
    )
    env = LeggedEnv(PolicySetup(untrained, contract, robot))
    trials = [environment(contract, seed) for seed in range(CHUNKS * lanes)]
    if args.climb:
        trials = list(map(on_terrain, trials))
    shape = env.shape(trials[0])
    engine = env.make_engine(resolve_engine(args.engine), shape, EngineOptions(usable_cores(), lanes))
    tables = [env.batch(shape, trials[part::CHUNKS]) for part in range(CHUNKS)]
    walking = ClimbTask if args.climb else WalkTask
    task = DanceTask.of(env, shape) if args.dance else walking(env.task(shape), contract)

    def report(trained: Trained) -> None:
        if trained.updates % SAVE_EVERY == 0 or trained.updates == args.updates:
            with replacing(args.out / policy_file.name) as scratch:
                scratch.write_bytes(to_onnx(trained.model))
            shutil.copyfile(contract_file, args.out / contract_file.name)
            print(
                f"update {trained.updates}: {trained.steps:,} steps in {time.monotonic() - began:.0f} s, "
                f"reward {trained.reward:.4f}, {trained.failure_rate / contract.policy_dt:.3f} falls per second",
                flush=True,
            )

    config = PpoConfig(args.updates, discount=0.97, entropy_bonus=0.002, initial_std=0.6, seed=args.seed)
    warm_start = None
    if args.climb:
        config = dataclasses.replace(config, discount=0.98, initial_std=0.35, learning_rate=6e-4)
        warm_start = from_the_walk
    train(task, tables, engine, len(contract.joints), config, view=task.view, progress=report, warm_start=warm_start)


if __name__ == "__main__":
    main()
