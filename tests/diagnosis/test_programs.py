"""The command line, gkjax's own traces, and the blind test."""

import json
import subprocess
import sys

import pytest

import gkjax
from gkjax import example
from scripts import blind
from tests.diagnosis.harness import save, simulate, wired
from tests.support import codes

pytestmark = pytest.mark.slow


def test_verify_imports_neither_jax_nor_mujoco(tmp_path):
    log = save(tmp_path / "log.npz", simulate(wired(projected_gravity={"gain": -1})))
    program = (
        "import sys; from gkjax.cli.main import main; code = main(sys.argv[1:]);"
        "assert not {'jax', 'mujoco', 'scipy.stats'} & sys.modules.keys(); sys.exit(code)"
    )
    words = ["verify", log, "--onnx", example.POLICY, "--deploy", example.CONTRACT, f"out={tmp_path}"]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, "")
    assert "projected_gravity has the opposite sign" in done.stdout
    assert json.loads((tmp_path / "result.json").read_text())["causes"][0]["pattern"] == "sign"


def test_our_own_trace_agrees_and_stays_at_l1(tmp_path):
    gkjax.run(
        example.POLICY, example.CONTRACT, example.SCENE, seeds=1, seconds=3, engine="native", trace=True, out=tmp_path
    )
    result = gkjax.verify(tmp_path / "trace.npz", policy=example.POLICY, contract=example.CONTRACT)
    assert {check["status"] for check in result.summary["checks"]} == {"pass"}
    assert (result.evidence, "SELF_CONSISTENT" in codes(result)) == ("L1", True)


def test_blind_scoring_accepts_only_what_was_sealed(clean, tmp_path, capsys):
    save(tmp_path / "a.npz", clean)
    save(tmp_path / "b.npz", simulate(wired(target={"delay": 1})))
    late = {"verdict": "CONTRACT", "causes": [{"boundary": "C", "term": "target", "pattern": "delay"}]}
    labels, seal, answers = (tmp_path / f"{name}.json" for name in ("labels", "seal", "answers"))
    labels.write_text(json.dumps({"a.npz": late, "b.npz": late}))

    def step(*words):
        return blind.main([str(word) for word in words])

    assert step("seal", tmp_path, labels, seal) == 0 and "delay" not in seal.read_text()
    assert step("run", tmp_path, seal, answers, "--contract", example.CONTRACT) == 0
    assert step("score", seal, labels, answers) == 0
    assert capsys.readouterr().out.endswith("1 exact, 0 abstained, 1 wrong\n")
    labels.write_text(labels.read_text().replace("CONTRACT", "PASS", 1))
    assert step("score", seal, labels, answers) == 2
    save(tmp_path / "b.npz", clean)
    assert step("run", tmp_path, seal, answers, "--contract", example.CONTRACT) == 2
