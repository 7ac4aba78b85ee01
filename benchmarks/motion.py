"""Motion trackers: their errors against the published ones, doctor, planted mistakes, and the fragility map.

    python -m benchmarks.motion tracking|doctor|verify|repair|fragility [--seed N]

It needs the third-party files in GKJAX_DATA.
"""

import argparse
import dataclasses
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gkjax
from gkjax.contract import Contract, load_contract
from gkjax.contract.edit import with_shorthands
from gkjax.core import stats
from gkjax.core.files import data_dir
from gkjax.envs.legged.tracking import Following
from gkjax.envs.trial import Trial
from gkjax.sim.scene import load_scene
from gkjax.studies.fragility import pushed_trial
from gkjax.studies.motion import NO_COMMAND
from tests.motion.plain_tracker import PlainTracker, Table, table_of_csv, table_of_export
from tests.support import Alone, open_evaluator

FIELD = data_dir() / "field"
G1 = data_dir() / "g1_unitree_mujoco/scene_29dof.xml"
DANCE_102 = FIELD / "rl_sar/g1/whole_body_tracking/dance_102"
MISTAKES = ("rate", "quaternion", "joints", "anchor", "heading", "clip")
PATTERNS = dict(zip(MISTAKES, ("rate", "quaternion", "permutation", "anchor", "heading", "other_clip")))
EDITS = dict(zip(MISTAKES, ("fps", "quaternion", "joints", "anchor", "heading", "file")))
CLUES = dict(zip(MISTAKES, ("frame rate", "quaternion order", "joint order", "the anchor is", "heading", "another")))


@dataclasses.dataclass(frozen=True)
class Tracker:
    """A public tracker, with the seconds and the mean joint error of its reference run."""

    files: tuple[Path, Path, Path]
    seconds: float
    joint_error: float
    csv: Path | None = None
    fps: float = 50.0
    is_named: bool = True  # whether its files name the clip and its rate
    anchor: str = "torso_link"

    @property
    def keys(self) -> dict[str, Any]:
        return {} if self.is_named else {"motion": self.csv, "motion_fps": self.fps}

    def table(self) -> Table:
        return table_of_csv(self.csv, self.fps) if self.csv else table_of_export(self.files[0], self.files[2])

    def contract(self) -> Contract:
        return load_contract(self.files[1], load_scene(self.files[2]).naming())

    def plain(self, table: Table, **mistakes: Any) -> PlainTracker:
        keys = {"anchor": self.anchor} | mistakes
        return PlainTracker(self.files[0], self.contract(), self.files[2], table, **keys)


def _export(policy: Path, scene: Path) -> tuple[Path, Path, Path]:
    return policy, policy, scene


TRACKERS = {
    "mjlab_dance": Tracker(
        (FIELD / "mjlab_dance/policy.onnx", FIELD / "mjlab_dance/deploy.yaml", G1),
        *(30, 0.090, FIELD / "mjlab_dance/dance1_subject2.csv", 30.0, False),
    ),
    "dance_102": Tracker(
        (DANCE_102 / "policy.pt", DANCE_102 / "config.yaml", G1), 30, 0.066, DANCE_102 / "G1_Take_102.bvh_60hz.csv"
    ),
    "spinkick": Tracker(_export(FIELD / "spinkick/spinkick_safe.onnx", G1), 4.6, 0.133),
    "holosoma": Tracker(
        _export(
            FIELD / "holosoma/fastsac_g1_29dof_dancing.onnx", FIELD / "holosoma/scenes/scene_g1_29dof_wbt_plane.xml"
        ),
        *(29, 0.102),
    ),
}
# holosoma's clip is the same dance as mjlab's, so neither stands for another policy's.
OTHER_CLIP = {"mjlab_dance": "dance_102", "dance_102": "mjlab_dance", "spinkick": "dance_102", "holosoma": "spinkick"}


def tracking(seed: int) -> None:
    for name, tracker in TRACKERS.items():
        changes = with_shorthands(None, None, tracker.keys.get("motion"), tracker.keys.get("motion_fps"))
        evaluator = open_evaluator(*tracker.files, changes=changes)
        trial = Trial(seed=seed, noiseless=True, seconds=tracker.seconds, schedule=NO_COMMAND)
        trials = [trial.but(params={"approach_deg": yaw}) for yaw in range(-135, 181, 45)]
        for engine in ("native", "simd"):
            outcomes = Alone(evaluator, engine).run(trials)
            errors = [Following.within(outcome.observed).mean.joint for outcome in outcomes]
            print(
                f"{name} on {engine}: {sum(not outcome.upright for outcome in outcomes)} falls, "
                f"{min(errors):.4f} to {max(errors):.4f} rad against {tracker.joint_error}",
                flush=True,
            )


def doctor(seed: int) -> None:
    for name, tracker in TRACKERS.items():
        result = gkjax.doctor(*tracker.files, seed=seed, **tracker.keys)
        print(f"{name}: exit {result.exit_code} in {result.manifest['wall_s']:.0f} s: {result.headline}", flush=True)
        if not result.exit_code:
            continue
        table = tracker.table()
        seconds = min((len(table.rows) - 1) / table.fps, 60)
        lowest = [tracker.plain(table).run(seconds, yaw)[2] for yaw in np.linspace(-3, 3, 10)]
        print(f"  a plain loop falls from {np.sum(np.array(lowest) < 0.5)} of {len(lowest)} headings", flush=True)


def plants(seed: int, count: int) -> Iterator[tuple[str, str, np.random.Generator]]:
    """Yield a tracker's name, a kind of mistake, and random numbers for its details. The kinds take turns."""
    rng = np.random.default_rng(seed)
    names = list(TRACKERS)
    for index in range(count):
        yield names[(index + index // 12 + seed) % len(names)], MISTAKES[index // 2 % len(MISTAKES)], rng


def wrong_order(tracker: Tracker, rng: np.random.Generator) -> list[int]:
    """Return the clip's columns in the policy's or breadth-first order, mirrored, or with two limbs swapped."""
    joints = load_scene(tracker.files[2]).driven_joints()
    breadth_first = [joints.index(joint) for joint in TRACKERS["dance_102"].contract().joints]
    mirrored = [joints.index(j.replace("left", "?").replace("right", "left").replace("?", "right")) for j in joints]
    arms = [mirrored[index] if index >= 15 else index for index in range(len(joints))]
    return [breadth_first, np.argsort(breadth_first).tolist(), mirrored, arms][rng.integers(4)]


def planted_table(name: str, mistake: str, rng: np.random.Generator) -> Table:
    tracker = TRACKERS[name]
    table = tracker.table()
    if mistake == "rate":
        rates = [rate for rate in (25, 30, 50, 60, 100, 120) if rate != table.fps]
        return dataclasses.replace(table, fps=float(rng.choice(rates)))
    if mistake == "quaternion":
        return table.with_w_first()
    if mistake == "joints":
        return table.with_columns(wrong_order(tracker, rng))
    if mistake == "clip":
        return dataclasses.replace(TRACKERS[OTHER_CLIP[name]].table(), fps=table.fps, velocities=None)
    return table


def _count(verdicts: list[str]) -> None:
    print({word: verdicts.count(word) for word in dict.fromkeys(verdicts)})


def verify(seed: int) -> None:
    """Record each mistake with the plain loop, and check its trace against the files as shipped."""
    verdicts = []
    for name, mistake, rng in plants(seed, 40):
        tracker = TRACKERS[name]
        keys = {"align": mistake != "heading", "blend": bool(rng.integers(4))}
        if mistake == "anchor":
            keys |= {"anchor": "pelvis", "clip_anchor": rng.choice(["pelvis", "torso_link"])}
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder) / "trace.npz"
            tracker.plain(planted_table(name, mistake, rng), **keys).run(4.4, rng.uniform(-np.pi, np.pi), trace)
            policy, contract, scene = tracker.files
            given = {"scene": scene} if rng.integers(2) else {}
            result = gkjax.verify(trace, policy=policy, contract=contract, **given, **tracker.keys)
        patterns = {cause.pattern for cause in result.causes} - {"unexplained"}
        verdicts.append("named" if patterns == {PATTERNS[mistake]} else "misnamed" if patterns else "missed")
        print(name, mistake, verdicts[-1], [cause.message[:150] for cause in result.causes], flush=True)
    _count(verdicts)


def repair(seed: int) -> None:
    """Plant each mistake in the clip's file or in the keys. A clue counts only where the robot needs no edit."""
    verdicts = []
    for name, mistake, rng in plants(seed, 40):
        tracker = TRACKERS[name]
        keys = dict(tracker.keys)
        with tempfile.TemporaryDirectory() as folder:
            table = planted_table(name, mistake, rng)
            if mistake == "anchor":
                keys["set"] = {"motion.anchor": str(rng.choice(["pelvis", "left_ankle_roll_link", "right_elbow_link"]))}
            elif mistake == "heading":
                keys["set"] = {"motion.align": False}
            else:
                keys |= {"motion": table.write_csv(Path(folder) / "clip.csv"), "motion_fps": table.fps}
            result = gkjax.repair(*tracker.files, seed=seed, budget_s=90, **keys)
        summary = result.summary
        edited = {edit["term"] for edit in summary["edits"]}
        clued = any(CLUES[mistake] in clue for clue in summary["clues"])
        if edited:
            verdict = "named" if edited == {f"motion_{EDITS[mistake]}"} else f"misnamed as {summary['status']}"
        else:
            verdict = "named" if clued else "harmless" if summary["status"] == "not_needed" else "missed"
        verdicts.append(verdict)
        print(name, mistake, table.fps, keys.get("set", ""), verdict, f"{result.manifest['wall_s']:.0f} s", end=": ")
        print(result.headline, summary["clues"], flush=True)
    _count(verdicts)


def fragility(seed: int) -> None:
    tracker = TRACKERS["dance_102"]
    began = time.monotonic()
    result = gkjax.fragility(*tracker.files, seed=seed, threads=2)
    print(f"{time.monotonic() - began:.0f} s for {result.summary['trials']} trials: {result.headline}")
    evaluator = open_evaluator(*tracker.files)
    moments = result.summary["moments"]
    falls = []
    for moment in (moments[0], moments[-1]):
        span = (moment["start_s"], moment["end_s"])
        seeds = range(10**9 + 1000 * seed, 10**9 + 1000 * seed + 300)
        trials = [pushed_trial(evaluator.env.reference, span, result.summary["push_n"], own) for own in seeds]
        falls.append(np.array([outcome.fell for outcome in evaluator.run(trials, "Confirming")]))
    weak, strong = falls
    p_value = stats.sign_test(int((weak & ~strong).sum()), int((strong & ~weak).sum()))
    print(f"Fresh native trials: {weak.sum()} against {strong.sum()} falls of {len(weak)}, p = {p_value:.1g}")


def main() -> None:
    parts = {part.__name__: part for part in (tracking, doctor, verify, repair, fragility)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    parts[args.part](args.seed)


if __name__ == "__main__":
    main()
