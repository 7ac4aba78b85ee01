"""One real training, on cotter's pendulum, and what the zoo and `replay` do with its adversary."""

import io
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput
from gkjax.cli.main import main
from gkjax.envs.gym.env import GymEnv
from gkjax.envs.trial import Success
from gkjax.release.attacks.adversarial_env import AdversarialEnv
from gkjax.release.attacks.budget import Budget
from gkjax.release.attacks.stored import TrainingRecord, read_adversary, to_bytes
from gkjax.release.attacks.training import Effort, get_adversary, learned_attacker
from gkjax.release.attacks.zoo import Zoo
from gkjax.release.candidate import load_candidate
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.sim.engines import EngineOptions
from tests.policy.models import model, node
from tests.release.toys import SLIDER, battery, seek
from tests.support import SAMPLES, codes

pytestmark = [pytest.mark.xdist_group("adversary"), pytest.mark.slow]
SAMPLE = SAMPLES / "adversary.v1.npz"


@pytest.fixture(scope="module")
def pendulum(data, tmp_path_factory):
    """With the seeds that each episode started from, in order."""
    zips, out, seeds, start = data / "gym_policies", tmp_path_factory.mktemp("attack"), [], GymEnv.reset
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GymEnv, "reset", lambda env, trial: seeds.append(trial.seed) or start(env, trial))
        files = zips / "inverted_pendulum.yaml", zips / "victim_ppo_inverted_pendulum.zip"
        return gkjax.attack(*files, adversarial={"zoo_root": str(out), "curve": False}, out=out), out, seeds


def test_noise_leaves_the_pendulum_standing_and_ppo_does_not(pendulum):
    result, out, seeds = pendulum
    assert [entry["arena"] for entry in gkjax.zoo(root=out).summary["entries"]] == ["InvertedPendulum-v5"]
    assert result.summary["success_rate"] == {"clean": 1, "random": 1, "ppo": 0, "gradient": 0}
    assert result.exit_code == 1 and result.summary["adversary"]["stopped"] == "won"
    seeds = seeds[: -len(result.manifest["shown"])]  # the report's pictures come last
    training, judged = seeds[: -len(result.trials)], seeds[-len(result.trials) :]
    assert sorted(judged) == sorted(row["seed"] for row in result.trials) and len(set(judged)) == 20
    assert len(training) > 500 and set(training).isdisjoint(judged)


def test_an_attacked_episode_replays_without_the_zoo(pendulum, tmp_path):
    result, out, _ = pendulum
    for name in ("result.json", "trials.csv", "adversary.npz"):
        shutil.copy(out / name, tmp_path)
    row = next(row for row in result.trials if row["attack"] == "ppo")
    shown = gkjax.replay(tmp_path, row["trial"], video="none", out=tmp_path / "shown")
    assert (shown.summary["return"], shown.summary["reproduced"], shown.exit_code) == (row["return"], True, 5)
    arrays = np.load(tmp_path / "shown/episode.npz")
    true = np.hstack([arrays["qpos"], arrays["qvel"]])[:-1]
    assert np.abs(arrays["obs"][1:] - true).max() == pytest.approx(0.07, abs=1e-6) and abs(arrays["qpos"][-1, 1]) > 0.2
    assert all(result.trials[worst["trial"]]["status"] == "failure" for worst in result.summary["checks"][0]["worst"])
    shutil.copy(SAMPLE, tmp_path / "adversary.npz")
    with pytest.raises(InvalidInput, match="not the adversary of this result"):
        gkjax.replay(tmp_path, row["trial"], video="none")


@pytest.fixture
def trainings(monkeypatch):
    """Each training is noted, and gives the stored sample's weights."""
    efforts = []

    def train(evaluator, attack, effort):
        efforts.append(effort)
        record = TrainingRecord(steps=2048, seconds=1, stopped="max_seconds" if effort.max_seconds else "timesteps")
        return learned_attacker(attack, read_adversary(SAMPLE).weights), record

    monkeypatch.setattr("gkjax.release.attacks.training.train_adversary", train)
    return efforts


def seeker(folder, weight=-1.0):
    graph = model([node("MatMul", "obs,w", "actions")], {"w": np.float32([[1], [weight]])}, {"obs": [1, 2]})
    (path := folder / "seek.onnx").write_bytes(graph.SerializeToString())
    return path


def test_the_zoo_serves_only_what_was_trained_for_and_mends_itself(trainings, tmp_path):
    def hire(weight=-1.0, sizes=None, timesteps=2048, max_steps=4):
        env = GymEnv("Slider-v0", Success(**SLIDER["success"]), max_steps, {}, {})
        victim = load_candidate(seeker(tmp_path, weight), None, env.spaces, env.name, "policy")
        attack = AdversarialEnv(env, victim, Budget.of(sizes or {"observation": 0.1}, env))
        evaluator = Evaluator(env, victim.agent, EngineChoice("auto", EngineOptions(1)))
        return get_adversary(evaluator, attack, Effort(0, timesteps, None), Zoo(tmp_path / "zoo"))

    first, again = hire(), hire()
    assert (len(trainings), first.reused, again.reused) == (1, False, True)
    np.testing.assert_equal(again.attacker.policy.params, first.attacker.policy.params)
    (entry,) = (tmp_path / "zoo").iterdir()
    entry.write_bytes(entry.read_bytes()[:-99])
    assert codes(hire()) == {"ZOO_ENTRY_DAMAGED"} and hire().reused and len(trainings) == 2
    hire(weight=np.nextafter(np.float32(-1), 0))
    for change in ({"sizes": {"action": 0.1}}, {"sizes": {"observation": 0.2}}, {"timesteps": 9}, {"max_steps": 5}):
        hire(**change)
    assert len(trainings) == 7


def test_the_goal_is_untouched_and_a_training_cut_short_is_no_pass(trainings, tmp_path):
    section = {"epsilon": 0.05, "n_episodes": 4, "max_seconds": 1, "curve": False, "zoo_root": "zoo"}
    result = gkjax.attack(battery(tmp_path, SLIDER, adversarial=section), seeker(tmp_path), out=tmp_path / "out")
    assert result.verdict == "INCONCLUSIVE" and not (tmp_path / "zoo").exists()
    assert "WEAK_ADVERSARY" in codes(result)
    row = result.trials[-1]
    arrays = np.load(io.BytesIO(gkjax.replay(tmp_path / "out", row["trial"], video="auto").files["episode.npz"]))
    assert (
        row["attack"] == "steady_gradient"
        and (arrays["obs"][:, 0] == np.float32(np.random.default_rng(row["seed"]).uniform(-1, 1))).all()
    )
    true = np.cumsum([0, *arrays["action"][:-1, 0].clip(-1, 1)])
    np.testing.assert_allclose(np.abs(arrays["obs"][:, 1] - true), 0.05, atol=1e-6)


def test_the_adversary_of_a_python_policy_is_not_kept(trainings, tmp_path):
    section = {"epsilon": 0.05, "n_episodes": 2, "curve": False, "zoo_root": "zoo"}
    result = gkjax.attack(battery(tmp_path, SLIDER, adversarial=section), lambda obs: obs["desired_goal"] / 4)
    assert "ZOO_NOT_USED" in codes(result) and not (tmp_path / "zoo").exists()


def test_a_failed_training_is_an_error_and_not_noise(tmp_path, monkeypatch):
    def diverge(*_, **__):
        raise FloatingPointError("PPO diverged at update 3")

    monkeypatch.setattr("gkjax.release.attacks.training.train", diverge)
    with pytest.raises(gkjax.Unsupported, match=r"battery\.yaml: adversarial\.train: PPO diverged"):
        gkjax.attack(battery(tmp_path, SLIDER, adversarial={"epsilon": 0.1}), seek)


def test_jobs_that_share_a_zoo_never_see_half_an_entry(tmp_path):
    adversary, zoo = read_adversary(SAMPLE), Zoo(tmp_path)

    def job(_):
        zoo.put(adversary)
        return zoo.get(adversary.about.key).about

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(job, range(64))) == [adversary.about] * 64
    assert len(list(tmp_path.iterdir())) == 1


def test_list_and_prune(tmp_path, capsys):
    adversary, zoo = read_adversary(SAMPLE), Zoo(tmp_path)
    for key in "ab":
        zoo.put(adversary._replace(about=adversary.about.model_copy(update={"key": key * 32})))
    os.utime(zoo.path("b" * 32), (0, 0))
    arrays = dict(np.load(SAMPLE))
    np.savez(zoo.path(adversary.about.key), **arrays | {"bias0": arrays["bias0"] + 1})
    np.savez(zoo.path("c" * 32), **arrays | {"bias0": np.array([print], object)})
    zoo.path("d" * 32).write_bytes(to_bytes(adversary))
    np.savez(zoo.path("e" * 32), meta='{"schema": "gkjax/adversary/v2"}')
    zipfile.ZipFile(tmp_path / "mine.npz", "w").close()
    assert main(["zoo", "list", f"root={tmp_path}"]) == 0 and capsys.readouterr().out.count(" damaged ") == 3

    def left(*words):
        assert main(["zoo", "prune", f"root={tmp_path}", *words]) == 0
        return "".join(sorted(path.name[0] for path in tmp_path.iterdir()))

    assert (left(), left("days=30"), left("days=0")) == ("abem", "aem", "m")
