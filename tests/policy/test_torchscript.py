"""TorchScript policies, against the actions that PyTorch gave for them."""

import contextlib
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gkjax import GkjaxError, InvalidInput, Unsupported, load_policy
from gkjax.policy.onnx_file import read_model
from tests.policy.models import rollout, run_onnxruntime
from tests.support import SAMPLES

FOLDER = SAMPLES / "torchscript"
VALUES = dict(np.load(FOLDER / "values.npz"))


def rewritten(name, folder, change):
    with zipfile.ZipFile(FOLDER / f"{name}.pt") as old, zipfile.ZipFile(path := folder / "policy.pt", "w") as new:
        for member in old.namelist():
            new.writestr(member, change(member, old.read(member)))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(VALUES.keys() - {"obs", "looping"}))
def test_actions_are_pytorchs(name):
    """Two go on to JAX. The others stop at ONNX, whose operators have tests of their own."""
    path, obs = FOLDER / f"{name}.pt", VALUES["obs"]
    actions = rollout(load_policy(path), obs[None])[0] if name in ("gru", "shifting") else run_onnxruntime(path, obs)
    np.testing.assert_allclose(actions, VALUES[name], rtol=0, atol=1e-5)


def test_a_buffer_starts_from_its_saved_values_again_at_a_reset():
    obs = np.concatenate([VALUES["obs"][:4]] * 2)
    actions = run_onnxruntime(FOLDER / "shifting.pt", obs, np.arange(8) % 4 == 0)
    np.testing.assert_allclose(actions[4:], VALUES["shifting"][:4], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "widths", "state"),
    [("go2_rl_gym/go2_cts_150k.pt", (45, 12), [(1, 5, 45)]), ("rl_sar/go2/himloco/himloco.pt", (270, 12), [])],
)
def test_public_policies_with_slices_and_a_history_of_their_own(data, name, widths, state):
    policy = load_policy(data / "field" / name)
    assert (policy.obs_width, policy.action_width) == widths
    assert [part.shape for part in policy.carry] == state


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("rebinding", b"self.history = ", b"self.training = ", "changes self.training, which is not a tensor"),
        ("sliced", b"torch.slice(torch.slice(x)", b"torch.slice(torch.flip(x, [1])", "no layer fixes the width"),
        ("rebinding", b"torch.slice(history), 1, 1)", b"torch.slice(history), 1, 2)", "a buffer takes 18 values"),
    ],
)
def test_what_cannot_be_followed_exactly_is_refused(tmp_path, name, old, new, cause):
    with pytest.raises(Unsupported, match=cause):
        read_model(rewritten(name, tmp_path, lambda _, content: content.replace(old, new)))


def test_a_loop_is_refused_with_the_way_out():
    with pytest.raises(Unsupported, match=r"looping.pt: a TorchScript.*torch\.onnx\.export"):
        load_policy(FOLDER / "looping.pt")


@pytest.mark.parametrize(
    ("old", "new", "error", "cause"),
    [
        (b"torch.linear(", b"torch.bilinear(", Unsupported, "uses torch.bilinear"),
        (b"return torch.linear(", b"open('ran', 'w')\n    return torch.linear(", Unsupported, "calls open"),
        (b"return torch.linear(", b"return (self).forward(input, ) or (", Unsupported, "its code has"),
        (b"return torch.linear(input, weight, bias)", b"return (self).forward(input, )", Unsupported, "Recursion"),
        (b"collections\nOrderedDict", b"os\ngetcwd", InvalidInput, "allow-list"),
    ],
)
def test_code_is_never_run(tmp_path, monkeypatch, old, new, error, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=cause):
        load_policy(rewritten("mlp", tmp_path, lambda _, content: content.replace(old, new)))
    assert not (tmp_path / "ran").exists()


def test_the_text_decides_and_not_the_class_name(tmp_path):
    path = rewritten("mlp", tmp_path, lambda _, content: content.replace(b"torch.sub(", b"torch.add("))
    assert np.abs(run_onnxruntime(path, VALUES["obs"]) - VALUES["mlp"]).max() > 1e-2


@pytest.mark.slow
@settings(max_examples=60)
@given(st.sampled_from(["lstm", "mixed", "shifting", "windowed", "sliced"]), st.integers(0, 2**32))
def test_a_mutated_archive_gives_a_model_or_a_refusal(tmp_path_factory, name, seed):
    rng = np.random.default_rng(seed)

    def mutate(member, content):
        if not member.endswith((".py", "data.pkl")) or rng.random() > 0.15:
            return content
        words = content.split(b" " if member.endswith(".py") else b"q")
        words[rng.integers(len(words))] = words[rng.integers(len(words))]
        return (b" " if member.endswith(".py") else b"q").join(words)

    with contextlib.suppress(GkjaxError):
        assert read_model(rewritten(name, tmp_path_factory.getbasetemp(), mutate))[0].graph.output
