"""Random faults of random size for the harness, with labels that are true by construction."""

import numpy as np
from scipy.spatial.transform import Rotation

import gkjax
from gkjax import example
from tests.diagnosis import harness

SPATIAL = ("base_ang_vel", "projected_gravity")
SIZES = {  # a typical magnitude of each signal, and its width
    "base_ang_vel": (0.8, 3),
    "projected_gravity": (1.0, 3),
    "velocity_commands": (0.6, 3),
    "joint_pos_rel": (0.3, 12),
    "joint_vel_rel": (3.0, 12),
    "last_action": (1.2, 12),
    "gait_phase": (1.0, 2),
    "target": (1.2, 12),
}
ON_ANY_SIGNAL = ("scale", "sign", "offset", "permutation", "delay", "filter", "clip", "unfilled")
FAULTS = [
    *((signal, pattern) for signal in SIZES for pattern in ON_ANY_SIGNAL),
    *((signal, pattern) for signal in SPATIAL for pattern in ("frame", "frame", "quaternion")),
    *(("history", pattern) for pattern in ("layout", "order", "init") * 2),
    *((gain, pattern) for gain in ("kp", "kd") for pattern in ("scale", "scale", "permutation")),
    *(("last_action", "init"), ("gait_phase", "init"), ("gait_phase", "rate"), ("target", "relative")),
]
# Two of a group in one signal can be the very same map as one fault, so no label would be the true one.
_ONE_OF = ({"sign", "permutation", "frame", "quaternion"},)


def _some(rng, width):
    """Every column, or a random few."""
    return np.ones(width, bool) if rng.random() < 0.5 else rng.permutation(width) < rng.integers(1, width)


def _factor(rng, largest):
    return float(np.exp(rng.choice([-1, 1]) * rng.uniform(np.log(1.03), np.log(largest))))


def _shuffle(rng, values):
    """An order that changes `values`: a swap of two, or any other."""
    while True:
        order = np.arange(len(values))
        pair = rng.choice(len(values), 2, replace=False)
        order[pair] = pair[::-1]
        order = order if rng.random() < 0.5 else rng.permutation(len(values))
        if (values[order] != values).any():
            return order


def _misframe(stage, rng):
    stage.variant = rng.choice(["world", "transposed", "", ""])
    if not stage.variant:
        axis = rng.normal(size=3)
        stage.rotation = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rng.uniform(0.03, 1.5)).as_matrix()


def _break_signal(wiring, signal, pattern, rng):
    stage = wiring.stages[signal]
    size, width = SIZES[signal]
    match pattern:
        case "scale":
            stage.gain = stage.gain * np.where(_some(rng, width), _factor(rng, 5), 1)
        case "sign":
            stage.gain = stage.gain * np.where(_some(rng, width), -1, 1)
        case "offset":
            stage.offset = _some(rng, width) * rng.choice([-1, 1], width) * rng.uniform(0.02, 0.5, width) * size
        case "permutation":
            stage.order = _shuffle(rng, np.arange(width))
        case "delay":
            stage.delay = int(rng.integers(1, 6))
            stage.empty_line = rng.random() < 0.5
        case "filter":
            stage.smoothing = rng.uniform(0.15, 0.95)
        case "clip":
            stage.clip = size * rng.uniform(0.4, 0.95)
        case "unfilled":
            stage.gain = 0.0
        case "frame":
            _misframe(stage, rng)
        case "quaternion":
            stage.variant = rng.choice(["as_xyzw", "as_wxyz"])
        case "rate":
            wiring.period *= _factor(rng, 2)
        case _:
            stage.variant = {"init": "kept", "relative": "relative"}[pattern]


def inject(wiring, term, pattern, rng):
    if term in SIZES:
        _break_signal(wiring, term, pattern, rng)
    elif term != "history":
        gains = getattr(wiring, term)
        scaled = np.where(_some(rng, len(gains)), _factor(rng, 1.6), 1) * gains
        setattr(wiring, term, scaled if pattern == "scale" else gains[_shuffle(rng, getattr(harness.Wiring(), term))])
    elif pattern == "init":
        wiring.fill = rng.choice(["zeros", "kept"])
    else:
        setattr(wiring, "frame_major" if pattern == "layout" else "newest_first", True)


def _clash(a, b):
    patterns = {a[1], b[1]}
    return a[0] == b[0] and (a == b or "unfilled" in patterns or any(patterns <= group for group in _ONE_OF))


def draw(seed):
    """A log with one to three faults, and its (term, pattern) labels. A third of the later faults share a term."""
    rng = np.random.default_rng([seed, 1])
    wiring = harness.Wiring()
    chosen = []
    for _ in range(rng.integers(1, 4)):
        allowed = [fault for fault in FAULTS if not any(_clash(fault, other) for other in chosen)]
        sharing = [fault for fault in allowed if chosen and fault[0] == chosen[0][0]]
        pool = sharing if sharing and rng.random() < 1 / 3 else allowed
        chosen.append(pool[rng.integers(len(pool))])
        inject(wiring, *chosen[-1], rng)
    gravity = wiring.stages["projected_gravity"]
    if gravity.variant == "world" and sum(term == "projected_gravity" for term, _ in chosen) > 1:
        gravity.variant = "transposed"  # unrotated it is a constant, on which no other fault leaves a mark
    arrays = harness.simulate(wiring, seed)
    return arrays, {(term, pattern) for term, pattern in chosen if pattern != "clip" or wiring.stages[term].clipped}


def grade(causes, labels):
    """`exact`; `abstained` where whatever is named is true and the rest is said to be unexplained; else `misnamed`."""
    named = {cause for cause in causes if cause[1] != "unexplained"}
    unexplained = {term for term, _ in causes - named}
    if causes == labels:
        return "exact"
    return "abstained" if named <= labels and {term for term, _ in labels - named} <= unexplained else "misnamed"


def attempt(seed, folder):
    """The grade of one draw, its labels and the result."""
    arrays, labels = draw(seed)
    result = gkjax.verify(harness.save(folder / "log.npz", arrays), contract=example.CONTRACT)
    outcome = grade({(cause.term, cause.pattern) for cause in result.causes}, labels)
    return "abstained" if result.verdict == "UNDETERMINED" else outcome, labels, result
