"""Every key of every command is used or refused. No trial is simulated: the tests see what a command asks to run."""

import contextlib
import json

import numpy as np
import onnx
import pytest

import gkjax
from gkjax import GkjaxError, InvalidInput, example
from gkjax.cli import commands
from gkjax.rollout.evaluator import Evaluator
from tests.behavior.imagined import outcome
from tests.diagnosis import golden, harness
from tests.release import toys
from tests.support import BIPED, codes, edited

FILES = dict(zip(("policy", "contract", "scene"), BIPED))
WALKS = ("run", "envelope", "task", "check", "grid", "margins", "fragility", "terrain", "risk", "repair", "doctor")
BATTERIES = ("gate", "compare", "attack")
SECTIONS = {
    "performance": {},
    "safety": {"limits": {"torque": 99}},
    "regression": {"baseline": str(example.POLICY)},
    "adversarial": {"epsilon": 0.1, "train": False, "gradient": False},
    "risk": {"max_probability": 0.1, "n_max": 4},
}
REQUIRED = {
    "fragility": {"policy": example.DANCE_POLICY, "contract": example.DANCE_CONTRACT},
    "task": {"task": "tour"},
    "risk": {"max_trials": 4},
    "grid": {"axes": {"friction": [0.5, 1]}},
    "margins": {"axes": "friction", "pushes": False, "seeds": 2},
    "envelope": {"resolution": 1, "seeds": 1},
}


class Asked(Exception):
    """The command has asked for trials, which is as far as these tests let it go."""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    policy = onnx.load(example.POLICY)
    policy.doc_string = "another file"
    onnx.save(policy, folder / "other.onnx")
    (folder / "walk.csv").write_text("0,0.3,0,0")
    (folder / "also").mkdir()
    return {
        "battery": toys.battery(folder, toys.BIPED, **SECTIONS),
        "policy": folder / "other.onnx",
        "contract": edited(example.CONTRACT, folder, ("  scale: 0.25\n", "  scale: 0.24\n")),
        "also": edited(example.CONTRACT, folder / "also", ("scale_first:", "velocity_limit: 30\nscale_first:")),
        "scene": edited(example.SCENE, folder, ('mass="5"', 'mass="5.0000001"')),
        "schedule": folder / "walk.csv",
    }


@pytest.fixture
def plan(files, monkeypatch):
    """Return a function that gives all that a command asks of the evaluator, and the findings about unused keys."""

    def plan_of(name, **keys):
        asked = []

        def run(evaluator, trials, label, agent=None, observer=None, **_):
            asked.append((evaluator.env.identity(), evaluator.choice, (agent or evaluator.agent).key, list(trials)))
            if observer or name not in ("envelope", "margins"):
                raise Asked
            return [outcome(trial) for trial in trials]

        monkeypatch.setattr(Evaluator, "run", run)
        monkeypatch.setattr("gkjax.diagnosis.doctor.run_checks", lambda *_: None)  # its next study takes the seeds
        base = {"battery": files["battery"]} if name in BATTERIES else FILES | REQUIRED.get(name, {})
        try:
            return asked, codes(commands()[name].function(**base | keys)) & {"KEY_UNUSED"}
        except Asked:
            return asked, set()

    return plan_of


def keys_of(names):
    return [(name, key) for name in names for key in commands()[name].keys]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WALKS, *BATTERIES])
def test_nonsense_is_refused_by_name_before_anything_runs(name, plan, tmp_path):
    (tmp_path / "file").touch()
    for key in commands()[name].keys:
        value = tmp_path / "file/nonsense" if key in commands()[name].paths else "nonsense"
        besides = {"task": None} if (name, key) == ("task", "schedule") else {}
        with pytest.raises(GkjaxError, match=f"nonsense|{key}|/file"):
            plan(name, **{key: value}, **besides)


# For each key, a value that must change what runs. None is for a key whose effect another test shows.
SHARED = {
    "set": {"action.scale": 0.2},
    "drive": "python_pd",
    "preset": None,  # the only preset is a G1's, so on the biped it is refused; tests/contract applies it
    "robot": None,  # the biped's contract names its own joints, as a test below shows
    "encoder": None,  # tests/policy/test_encoder.py
    "functions": None,  # tests/simulation/test_terms.py
    "vecnormalize": None,  # tests/policy/test_sb3.py
    "env": None,  # a legged battery refuses it, as tests/release/test_gate.py shows
    "motion": None,  # a walker refuses it and the next, and tests/motion shows what they do for a tracker
    "motion_fps": None,
    "limits": "contract",
    "start": {"height": 0.7},
    "engine": "native",
    "confirm": "all",
    "threads": 7,
    "chunk": 3,
    "solver_iterations": 9,
    "max_contacts": 9,
    "seed": 1,
    "seeds": 3,
    "vary": "typical",
    "params": {"payload_kg": 1},
    "command": (0.3, 0, 0),
    "seconds": 99,
    **dict.fromkeys(("out", "report", "report_html", "report_junit", "report_md")),  # test_folders.py
}
OWN = {
    "run": {"zero_action": True, "trace": None},  # tests/trace records one
    "envelope": {"resolution": 3, "probes": False, "fragility": True, "punch_n": 5},
    "task": {"task": "issue145", "hold": "*_yaw_*", "punch_n": 5, "kick_mps": 0.1},
    "check": {"schedule": None},  # it is compared with what the walks show, in tests/behavior/test_checks.py
    "grid": {"axes": {"payload_kg": [0, 1]}, "sobol": 4},
    "margins": {"axes": "payload_kg", "pushes": True, "together": {"friction": (0.1, 0.2)}},
    "terrain": {"kinds": None, "speeds": (0.3, 0.4), "angle_deg": 5},  # tests/terrain gives kinds
    "risk": {"vary": {"friction": (0.1, 0.2)}, "max_trials": 9, "task": "tour", "schedule": None}
    | dict.fromkeys(("method", "failure", "max_probability", "precision")),  # tests/risk
    "repair": {"budget_s": None, "max_edits": None},  # they bound a search, as tests/repair/test_repair.py shows
    "doctor": {"budget_s": None},
    "gate": {"only": "safety", "performance": {"n_max": 2}},
    "compare": {"regression": {"n_pairs": 2}},
    "attack": {"adversarial": {"n_episodes": 2}},
}


def changes_of(name, key, files):
    """Return the keys of two commands that differ in `key` alone, or None where another test shows its effect."""
    pairs = {
        "shard": ({"shards": 2, "shard": 0}, 1),
        "shards": ({"shards": 2, "shard": 0}, 3),
        "hold_motion": ({"hold": "*_yaw_*"}, 0.1),
        "push_every_s": ({"punch_n": 5}, 3),
        "baseline": (None, None),  # it plays after the candidate, in tests/release/test_gate.py
        "battery": (None, None),
    }
    if name == "task":
        pairs["schedule"] = ({"task": None, "schedule": files["schedule"].with_name("stand.csv")}, files["schedule"])
        pairs["schedule"][0]["schedule"].write_text("0,0,0,0")
    if name == "gate":
        pairs["safety"] = ({"only": "safety"}, {"n_episodes": 2})
        pairs["regression"] = ({"only": "regression"}, {"n_pairs": 2})
        pairs["risk"] = ({"only": "risk"}, {"n_max": 2})
        pairs["adversarial"] = ({"only": "adversarial"}, {"n_episodes": 2})
    values = files | SHARED | OWN[name]
    before, value = pairs[key] if key in pairs else ({}, values[key])
    return None if value is None else (before, before | {key: value})


@pytest.mark.slow
@pytest.mark.parametrize("name", OWN)
def test_every_key_changes_what_runs(name, plan, files):
    usual = plan(name)
    for key in commands()[name].keys:
        changes = changes_of(name, key, files)
        if changes:
            before, after = changes
            assert plan(name, **after) != (plan(name, **before) if before else usual), key


READERS = {
    "inspect": ("contract", "policy", "scene"),
    "verify": ("trace", "contract"),
    "residual": ("trace", "contract", "scene"),
    "infer": ("trace", "contract"),
    "deviation": ("contract", "reference"),
}


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    scene = golden.variant(folder / "source.xml")
    return golden.record(folder / "golden", scene), harness.save(folder / "log.npz", harness.simulate())


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_every_key_of_a_command_that_only_reads_is_refused_or_shows_in_the_result(name, files, traces):
    trace, other_trace = traces if name == "residual" else traces[::-1]

    def answer(**keys):
        given = FILES | {"trace": trace, "reference": example.CONTRACT}
        result = commands()[name].function(**{key: given[key] for key in READERS[name]} | keys)
        return result.summary, result.findings, result.files, result.manifest["inputs"], result.manifest.get("contract")

    others = {"trace": other_trace, "reference": files["contract"], "task": "tour", "seeds": 7, "robot": "g1"}
    others |= {"preset": "nonsense", "encoder": example.POLICY, "functions": {"extra": "math:sin"}}
    others |= {"motion": example.DANCE_CLIP, "motion_fps": 30, "columns": "nonsense.yaml"}
    usual = answer()
    ignored = []
    for key in commands()[name].keys.keys() - {"out"}:
        with contextlib.suppress(GkjaxError):
            if answer(**{key: (files | SHARED | others)[key]}) == usual:
                ignored.append(key)
    assert not ignored


def test_keys_that_have_nothing_to_act_on(plan):
    with pytest.raises(InvalidInput, match="nothing to push with"):
        plan("task", push_every_s=2)
    with pytest.raises(InvalidInput, match="seeds=0 leaves out"):
        plan("margins", seeds=0, together={"friction": (0.1, 0.2)})
    assert plan("envelope", probes=False, punch_n=5)[1] == {"KEY_UNUSED"}
    assert "robot=g1 was not used" in str(gkjax.inspect(example.CONTRACT, robot="g1").findings)


@pytest.mark.slow
def test_noise_on_a_misspelt_term_is_refused(tmp_path):
    gkjax.run(*BIPED, seeds=1, seconds=0.2, trace=True, out=tmp_path)
    arrays = dict(np.load(tmp_path / "trace.npz"))
    arrays["meta"] = json.dumps(json.loads(str(arrays["meta"])) | {"obs_noise": {"joint_vel": 1.5}})
    np.savez(tmp_path / "noisy.npz", **arrays)
    with pytest.raises(InvalidInput, match="obs_noise: the contract has no term joint_vel; did you mean joint_vel_rel"):
        gkjax.verify(tmp_path / "noisy.npz", contract=example.CONTRACT)

    both_names = {"joint_vel": 1.5, "joint_vel_rel": 1.5}  # as the hooks for mjlab and Isaac Lab write it
    arrays["meta"] = json.dumps(json.loads(arrays["meta"]) | {"obs_noise": both_names})
    np.savez(tmp_path / "hooked.npz", **arrays)
    assert not gkjax.verify(tmp_path / "hooked.npz", contract=example.CONTRACT).causes
