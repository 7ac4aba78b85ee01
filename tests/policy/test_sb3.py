"""Stable-Baselines3 zips, against the actions that the library itself gave (scripts/sb3_samples.py)."""

import io
import json
import zipfile

import numpy as np
import pytest

from gkjax import InvalidInput, Unsupported
from gkjax.policy.sb3 import load_sb3
from gkjax.policy.vec_normalize import normalised
from tests.support import SAMPLES

FOLDER = SAMPLES / "sb3"
EXPECTED = json.loads((FOLDER / "actions.json").read_text())


def actions(policy, spaces, name):
    raw = np.array([policy.apply(policy.params, (), np.float32(obs))[1] for obs in EXPECTED[name]["obs"]])
    return raw.argmax(axis=1) if spaces.action.discrete else raw.clip(spaces.low, spaces.high)


def changed(source, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(member) else old.read(name))
    return content.getvalue()


@pytest.mark.parametrize("name", EXPECTED)
def test_actions_are_the_librarys(name):
    policy, settings = load_sb3(FOLDER / f"{name}.zip")
    np.testing.assert_allclose(actions(policy, settings.spaces, name), EXPECTED[name]["action"], atol=1e-5)
    if "normalised" in EXPECTED[name]:
        policy = normalised(policy, FOLDER / f"{name}.pkl", settings.spaces)
        np.testing.assert_allclose(actions(policy, settings.spaces, name), EXPECTED[name]["normalised"], atol=1e-5)


def test_statistics_as_yaml(tmp_path):
    policy, settings = load_sb3(FOLDER / "ppo.zip")
    path = tmp_path / "statistics.yaml"
    path.write_text("mean: [1, 0, 0]\nvar: [4, 1, 1e-2]\nclip_obs: 3\n")
    ours = normalised(policy, path, settings.spaces).apply(policy.params, (), np.float32([2, 1, 1]))[1]
    np.testing.assert_allclose(ours, policy.apply(policy.params, (), np.float32([0.5, 1, 3]))[1], atol=1e-6)
    with pytest.raises(InvalidInput, match="does not fit the observation"):
        normalised(policy, FOLDER / "ppo_dict.pkl", settings.spaces)


@pytest.mark.parametrize("member", ["policy.pth", "policy.optimizer.pth", "pytorch_variables.pth", None])
def test_a_pickle_that_names_anything_else_is_refused_and_not_run(member, tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "file"
    payload = b"\x80\x02cos\nmkdir\nX" + len(bytes(marker)).to_bytes(4, "little") + bytes(marker) + b"\x85R."

    def poisoned(archive):
        return changed(io.BytesIO(archive), "data.pkl", lambda _: payload)

    policy, settings = load_sb3(FOLDER / "ppo.zip")
    path.write_bytes(changed(FOLDER / "ppo.zip", member, poisoned) if member else payload)
    with pytest.raises(InvalidInput, match=r"names 'os.mkdir', which is not on the allow-list"):
        load_sb3(path) if member else normalised(policy, path, settings.spaces)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("old", "new", "refusal", "message"),
    [
        (b"stable_baselines3.common.policies", b"sb3_contrib.recurrent", Unsupported, "policy_class"),
        (b"torch.nn.modules.activation.ELU", b"mine.ELU", Unsupported, "activation_fn"),
        (b'"action_space"', b'"other"', InvalidInput, "not as Stable-Baselines3 writes it"),
    ],
)
def test_what_is_not_understood_is_refused(old, new, refusal, message, tmp_path):
    path = tmp_path / "p.zip"
    path.write_bytes(changed(FOLDER / "ppo_dict.zip", "data", lambda d: d.replace(old, new)))
    with pytest.raises(refusal, match=message):
        load_sb3(path)
