"""What loggers do to a faultless record of a run, for the harness. None of it changes what the robot did."""

import numpy as np

import gkjax
from gkjax import example
from tests.diagnosis import faults, harness

KINDS = (
    "mid_run",
    "lost",
    "repeated",
    "stride",
    "early_flag",
    "decimals",
    "float16",
    "noise",
    "skew",
    "jitter",
    "wrap",
)
KINDS += ("degrees", "unfilled", "no_flags")
_CLASHES = ({"decimals", "float16"}, {"stride", "early_flag"}, {"early_flag", "no_flags"}, {"degrees", "float16"})
_AS_A_TABLE = {"jitter", "degrees", "no_flags"}


def rows_of(arrays, rows):
    return {key: values[rows].copy() for key, values in arrays.items()}


def spoil(arrays, kinds, rng):
    """Return the arrays with these defects, and with a `time`. A skew is the simulation's to make."""
    count = len(arrays["obs"])
    arrays = rows_of(arrays, slice(None)) | {"time": harness.DT * np.arange(count)}
    if "jitter" in kinds:
        arrays["time"] += rng.normal(0, rng.uniform(2e-4, 1.2e-3), count)
    if "noise" in kinds:
        arrays["qvel"][:, 6:] += rng.normal(0, rng.uniform(0.01, 0.3), (count, len(harness.JOINTS)))
    if "wrap" in kinds:
        arrays["qpos"][rng.integers(2) * count // 3 :, rng.integers(7, 19)] += rng.choice([-2, 2]) * np.pi
    if "degrees" in kinds:
        arrays["qpos"][:, 7:] *= 180 / np.pi
        arrays["qvel"][:, 6:] *= 180 / np.pi
        arrays["target"] *= 180 / np.pi
    if "early_flag" in kinds:
        arrays["reset"] = np.r_[True, arrays["reset"][2:], False]
    rows = np.arange(rng.integers(3, 60) if "mid_run" in kinds else 0, count, 2 if "stride" in kinds else 1)
    if "lost" in kinds:
        firsts = rng.integers(1, len(rows) - 3, rng.integers(1, 4))
        rows = np.delete(rows, np.concatenate([first + np.arange(rng.integers(1, 4)) for first in firsts]))
    if "repeated" in kinds:
        rows = np.sort(np.r_[rows, rng.choice(rows, rng.integers(1, 5))])
    arrays = rows_of(arrays, rows)
    arrays["reset"][0] |= "mid_run" in kinds and rng.random() < 0.5
    decimals = rng.integers(3, 5)
    for key in sorted(arrays.keys() - {"reset", "time"}):
        if "decimals" in kinds:
            arrays[key] = arrays[key].round(decimals)
        if "float16" in kinds:
            arrays[key] = arrays[key].astype(np.float16)
    if "unfilled" in kinds:
        arrays = {key: np.concatenate([values, np.zeros_like(values[:25])]) for key, values in arrays.items()}
    if "no_flags" in kinds:
        del arrays["reset"]
    return arrays


def save_table(path, arrays, joints=None, digits="%.9g"):
    """Write arrays as a CSV with plain headers, and return the keys that make `verify` read it."""
    blocks = {key: values.reshape(len(values), -1).astype(float) for key, values in arrays.items()}
    headers = [f"{key}_{i}" if arrays[key].ndim > 1 else key for key in blocks for i in range(blocks[key].shape[1])]
    np.savetxt(path, np.hstack(list(blocks.values())), digits, ",", header=",".join(headers), comments="")
    names = joints or harness.manifest()["target_joint_names"]
    mapping = path.with_suffix(".yaml")
    places = "".join(f"{key}: {key}\n" for key in arrays)
    mapping.write_text(f"schema: gkjax/columns/v1\njoints: [{', '.join(names)}]\n{places}")
    return {"trace": path, "columns": mapping}


def attempt(seed, folder, with_fault):
    """Return the grade of a log with up to three defects and perhaps a fault, its defects, labels and result."""
    rng = np.random.default_rng([seed, 2])
    while True:
        kinds = set(rng.choice(KINDS, rng.integers(1, 4), replace=False).tolist())
        if not any(clash <= kinds for clash in _CLASHES):
            break
    wiring = harness.Wiring()
    labels = {faults.FAULTS[rng.integers(len(faults.FAULTS))]} if with_fault else set()
    for label in labels:
        faults.inject(wiring, *label, rng)
    arrays = spoil(harness.simulate(wiring, seed, skew=rng.uniform(5e-4, 3e-3) * ("skew" in kinds)), kinds, rng)
    labels = {(term, pattern) for term, pattern in labels if pattern != "clip" or wiring.stages[term].clipped}
    if kinds & _AS_A_TABLE or rng.random() < 0.25:
        keys = save_table(folder / "log.csv", arrays)
    else:
        del arrays["time"]
        keys = {"trace": harness.save(folder / "log.npz", arrays)}
    result = gkjax.verify(**keys, contract=example.CONTRACT)
    causes = {(cause.term, cause.pattern) for cause in result.causes}
    return faults.grade(causes, labels) if causes or not labels else "missed", kinds, labels, result
