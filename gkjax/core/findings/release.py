"""Findings of a battery: its keys, its baseline, its attacks and the zoo of adversaries."""

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.simulation import KEY_FOR_ANOTHER_ENGINE

SECTIONS_LEFT_OUT = FindingKind(
    "SECTIONS_LEFT_OUT",
    Severity.WARNING,
    "Only some sections of the battery ran.",
    "the verdict does not cover {sections}",
    "Run the gate without only= before a release.",
)
ALGO_DIFFERS = FindingKind(
    "ALGO_DIFFERS",
    Severity.NOTE,
    "The battery names another algorithm than the one that wrote the policy's zip.",
    "the battery says {stated}; the zip is {actual}, and is read so",
    "Correct or remove the battery's algo.",
)
WORKERS_UNUSED = KEY_FOR_ANOTHER_ENGINE.reworded(
    "n_workers changes nothing, since episodes run in batches; see threads="
)
TRAINING_KEYS_UNUSED = KEY_FOR_ANOTHER_ENGINE.reworded("with train: false, nothing uses {keys}")
NOTHING_COLLIDES = FindingKind(
    "NOTHING_COLLIDES",
    Severity.WARNING,
    "A limit on contacts was set in an environment that has none.",
    "no geoms of {env} can touch, so its contact limits say nothing",
    "Remove the limits on contacts.",
)
TASK_NOT_ASKED = FindingKind(
    "TASK_NOT_ASKED",
    Severity.WARNING,
    "The battery's criterion counts episodes as successes in which the robot does not follow its commands.",
    "a success is only '{success}', and in {astray} of {successes} successes the robot does not do its task",
    "Give the battery success: {type: task}.",
)
TASK_LOST = TASK_NOT_ASKED.reworded(
    "on {lost} of {pairs} seeds only the baseline does its task, which the battery's criterion does not test"
)
SAFETY_ON_FAILURES = FindingKind(
    "SAFETY_ON_FAILURES",
    Severity.WARNING,
    "The safety limits were checked in episodes that failed, which may never reach the loads of the real task.",
    "all {episodes} safety episodes fail, so the limits were never tested on a policy that does its task",
    "Add a performance section, and mend the policy first.",
)
SAFETY_ON_SOME_FAILURES = SAFETY_ON_FAILURES.reworded(
    "{failures} of {episodes} safety episodes fail, and the safety checks do not judge that"
)
NEITHER_SUCCEEDS = FindingKind(
    "NEITHER_SUCCEEDS",
    Severity.FAILURE,
    "Neither the candidate nor the baseline ever succeeds, so no drop in success could have been seen.",
    lambda scenario: f"neither policy succeeds in any episode{scenario and ' of '}{scenario}, so no drop could show",
    "Compare with a baseline that works, or make the task easier.",
)
EPISODES_IDENTICAL = FindingKind(
    "EPISODES_IDENTICAL",
    Severity.FAILURE,
    "Every seed gives the same episode, which counts once and cannot show a rate.",
    "every seed gives the same episode in {env}, and it counts once",
    "Make the environment's reset draw its start from the seed.",
)
SAME_POLICY = FindingKind(
    "SAME_POLICY",
    Severity.WARNING,
    "The candidate was compared with itself.",
    "the baseline is the candidate itself, so its episodes were played once",
    "Give the earlier policy as baseline=PATH.",
)
BASELINE_NOT_NORMALISED = FindingKind(
    "BASELINE_NOT_NORMALISED",
    Severity.WARNING,
    "Only the candidate was given observation statistics, so the baseline may look worse than it is.",
    "the candidate has statistics and the baseline has none; if it needs them, add regression.vecnormalize",
    "Add regression.vecnormalize if the baseline was trained with VecNormalize.",
)
WEAK_ADVERSARY = FindingKind(
    "WEAK_ADVERSARY",
    Severity.WARNING,
    "The adversary trained for too few steps to show the worst case.",
    "after {steps:,} steps PPO is little more than noise; give it {fewest:,} or more",
    "Raise adversarial.timesteps or adversarial.max_seconds.",
)
ONLY_NOISE = FindingKind(
    "ONLY_NOISE",
    Severity.WARNING,
    "Neither a trained adversary nor a gradient attack ran.",
    "only noise was tried, which is far from the worst case",
    "Set adversarial.train or adversarial.gradient to true.",
)
NO_GRADIENT_OF_A_FUNCTION = FindingKind(
    "NO_GRADIENT_ATTACK",
    Severity.NOTE,
    "The gradient attack could not run.",
    "a Python function has no gradient",
    "Export the policy to ONNX if you want the gradient attack.",
)
NO_GRADIENT_UNOBSERVED = NO_GRADIENT_OF_A_FUNCTION.reworded(
    "the budget covers nothing that the policy observes", "Add a budget for a sensor if you want the gradient attack."
)
ZOO_NEEDS_A_FILE = FindingKind(
    "ZOO_NOT_USED",
    Severity.NOTE,
    "The trained adversary was not kept for later runs.",
    "a policy from Python has no hash; give its file to keep the adversary",
    "Give the policy as a file.",
)
ZOO_NOT_WRITABLE = ZOO_NEEDS_A_FILE.reworded("{error}", "Set adversarial.zoo_root to a folder that can be written to.")
ZOO_ENTRY_DAMAGED = FindingKind(
    "ZOO_ENTRY_DAMAGED",
    Severity.NOTE,
    "A stored adversary could not be read.",
    "{file}: {problem}; zoo prune removes it",
    "Run gkjax zoo prune.",
)
ZOO_ENTRY_REPLACED = ZOO_ENTRY_DAMAGED.reworded("{error}; the adversary was trained again", "Nothing is needed.")
