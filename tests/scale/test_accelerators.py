"""What an accelerator needs, shown without one: on simulated devices, on a made-up platform, and by lowering."""

import dataclasses
import os
import subprocess
import sys
import textwrap
import threading
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.cli import sweep
from gkjax.envs.legged.env import LeggedEnv
from gkjax.rollout import runner
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.engines import ENGINES, EngineKind, mjx
from gkjax.sim.engines.native import NativeEngine
from tests.release import toys
from tests.support import BIPED, MJX, Alone, bits, open_evaluator, walk

pytestmark = pytest.mark.slow

A_CARD = """
    import sys
    from jax._src import xla_bridge

    def start():
        print("the card was started")
        return xla_bridge.make_cpu_client()

    xla_bridge.register_backend_factory("card", start, priority=900)
"""


def printed(*parts, **environment):
    usual = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    line = [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))]
    done = subprocess.run(line, env=usual | environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_study_on_the_host_puts_nothing_on_the_default_device():
    """JAX takes a card's memory at the first array that it puts there. A second CPU stands for the card."""
    script = """
        import jax, gkjax
        from tests.support import BIPED, open_evaluator, walk

        card = jax.devices()[1]
        jax.config.update("jax_default_device", card)
        evaluator = open_evaluator(*BIPED)
        evaluator.run([walk(0.1)], "")
        print(len(jax.live_arrays()) > 0, sum(card in array.devices() for array in jax.live_arrays()))
    """
    assert printed(script, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu").split() == ["True", "0"]


def test_the_command_line_starts_no_card_for_an_engine_on_the_host(tmp_path):
    script = f"""
        from gkjax.cli.main import main
        main(["run", "setup=biped", "seeds=1", "seconds=0.1", "engine=native", "out={tmp_path}"])
        import jax
        print("platforms", jax.config.values["jax_platforms"])
    """
    assert "platforms cpu" in printed(script)


def test_a_study_runs_where_the_user_has_named_only_a_card():
    script = """
        import gkjax
        from tests.support import BIPED
        print("trials", gkjax.run(*BIPED, seeds=2, seconds=0.1, engine="native").summary["trials"])
    """
    assert printed(A_CARD, script, JAX_PLATFORMS="card").splitlines() == ["the card was started", "trials 2"]


@pytest.mark.parametrize("threads", [None, 3])
def test_each_job_of_a_sweep_takes_a_share_of_one_card(monkeypatch, threads):
    taken = []
    for number in range(4):
        monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "2,5"})
        keys = sweep._with_its_share({"threads": threads}, number, 4)
        taken.append(os.environ.pop("CUDA_VISIBLE_DEVICES"))
        assert list(os.environ) == ["XLA_CLIENT_MEM_FRACTION"] and 0.3 < float(*os.environ.values()) < 0.5
        assert keys["threads"] == 3 or not threads
    assert taken == ["2", "5", "2", "5"]


def test_a_sweep_keeps_the_users_own_share_under_its_old_name(monkeypatch):
    monkeypatch.setattr(os, "environ", {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.1", "CUDA_VISIBLE_DEVICES": ""})
    sweep._with_its_share({"threads": 1}, 0, 2)
    assert "XLA_CLIENT_MEM_FRACTION" not in os.environ


def test_a_pair_of_policies_runs_on_one_engine(tmp_path, monkeypatch):
    """The baseline falls back to the reference, as it does when the probe fails for it alone."""
    run = Evaluator.run

    def falling_back(self, trials, label, **keys):
        return run(self, trials, label, **keys | ({"exact": True} if "baseline" in label else {}))

    monkeypatch.setattr(Evaluator, "run", falling_back)
    other = tmp_path / "other.onnx"
    other.write_bytes(example.POLICY.read_bytes() + b"\x32\x01x")  # with a doc string, and so another hash
    result = gkjax.compare(
        toys.battery(tmp_path, toys.BIPED, regression={"baseline": str(other), "n_pairs": 4}), engine="simd"
    )
    assert len(result.trials) == 8 and {row["engine"] for row in result.trials} == {"native"}


@pytest.fixture
def on_a_card(monkeypatch):
    """Return an evaluator whose engine is C MuJoCo, taken for a device. Each chunk first calls what the test gives."""

    def opened(before_a_chunk):
        class Card(NativeEngine):
            def open(self, overrides):
                before_a_chunk()
                return super().open(overrides)

        def make(self, plant, options):
            return Card(plant, options.but(threads=1)) if self.name == "card" else NativeEngine(plant, options)

        monkeypatch.setitem(ENGINES, "card", dataclasses.replace(ENGINES["mjx"], name="card"))
        monkeypatch.setattr(EngineKind, "make", make)
        monkeypatch.setattr(LeggedEnv, "probe_trials", lambda *_: [])
        return open_evaluator(*BIPED, engine="card", chunk=4)

    return opened


def test_the_next_table_is_built_while_the_device_works(on_a_card, monkeypatch):
    batch = LeggedEnv.batch
    built = threading.Barrier(2, timeout=120)

    def building(self, shape, trials):
        if trials[0].seed == 4:
            built.wait()
        return batch(self, shape, trials)

    waits = iter([built.wait])
    evaluator = on_a_card(lambda: next(waits, int)())  # the first chunk cannot go on until the second is being built
    monkeypatch.setattr(LeggedEnv, "batch", building)
    assert len(evaluator.run([walk(0.1, seed=seed) for seed in range(8)], "")) == 8


def test_the_audit_is_a_sample_and_runs_while_the_device_works(on_a_card, monkeypatch):
    replayed = threading.Event()
    run = runner.BatchRunner.run

    def running(self, trials, *more):
        outcomes = run(self, trials, *more)
        if self.kind.exact:
            replayed.set()
        return outcomes

    monkeypatch.setattr(runner.BatchRunner, "run", running)
    evaluator = on_a_card(lambda: replayed.wait(120) or pytest.fail("no trial was replayed beside the device"))
    trials = [walk(0.6, seed=seed, params={"kick_mps": 9}) for seed in range(120)]
    outcomes = evaluator.audited(lambda: evaluator.run(trials, "Running"))
    assert sum(outcome.fell for outcome in outcomes) > 100 and 0 < evaluator.manifest()["replayed_natively"] < 60


@pytest.mark.parametrize(("trials", "cards", "lanes"), [(8, 1, 64), (200, 4, 64), (1000, 4, 512), (5000, 4, None)])
def test_a_small_study_takes_few_lanes(monkeypatch, trials, cards, lanes):
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(platform="gpu")] * cards)
    assert runner.lanes_for(trials) == lanes


def test_four_devices_share_a_thousand_trials_evenly():
    """The runner's own tables are counted, and no step is taken."""
    script = """
        import numpy as np
        from gkjax.rollout.loop import RolloutLoop
        from gkjax.rollout.runner import BatchRunner, Request
        from gkjax.sim.engines import ENGINES, EngineOptions
        from tests.support import BIPED, open_evaluator, walk

        counts = []
        RolloutLoop.run = lambda self, engine, batch, *_: counts.append(
            [int(shard.data.sum()) for shard in engine.devices.put(batch.real).addressable_shards]
        ) or np.zeros(engine.lanes)
        evaluator = open_evaluator(*BIPED)
        runner = BatchRunner(evaluator.env, ENGINES["mjx"], EngineOptions(4, 96, spread=True))
        runner._simulate([walk(0.1, seed=seed) for seed in range(1000)], Request(evaluator.agent), lambda *_: None)
        print(*np.sum(counts, axis=0))
    """
    assert printed(script, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu", NPROC="5").split() == ["250"] * 4


@pytest.mark.xdist_group("mjx")
def test_constants_are_derived_for_no_padding(evaluator, monkeypatch):
    alone = Alone(evaluator, "mjx", chunk=MJX["chunk"])
    trials = [walk(0.1, seed=1, params={"payload_kg": kg}) for kg in (1, 4, 9)]
    sizes = []
    batch = mjx.Batch
    monkeypatch.setattr(mjx, "Batch", lambda model, count, **keys: sizes.append(count) or batch(model, count, **keys))
    together = alone.run(trials)
    assert sizes == [3]
    assert [bits(alone.run([trial])[0]) for trial in trials] == list(map(bits, together))


@pytest.mark.long
def test_the_step_lowers_for_cuda(evaluator, monkeypatch):
    alone = Alone(evaluator, "mjx", chunk=MJX["chunk"])
    trial = walk(0.1, params={"friction": 0.5})
    engine = alone.engine(trial)

    def lower(*args):
        exported = jax.export.export(jax.jit(jax.vmap(engine._advance)), platforms=["cuda"])(*args)
        raise StopAsyncIteration(exported)

    monkeypatch.setattr(engine, "step", lower)
    with pytest.raises(StopAsyncIteration) as stopped:
        alone.run([trial])
    exported = stopped.value.args[0]
    assert exported.platforms == ("cuda",) and "callback" not in exported.mlir_module()
    assert all(np.dtype(value.dtype).itemsize <= 4 for value in exported.out_avals)
