import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gkjax.core.yaml_edit import edit_yaml

TEXT = """\
# gains, from the training run
kp: [100, 40.0,   # hips
     20]
terms:
  gyro: {scale: 0.2}  # rad/s
  # the joystick
  command:
    scale:
      - 1
      - 1
name: "héllo"
"""


def edit(text, change):
    new = yaml.safe_load(text)
    change(new)
    return edit_yaml(text, yaml.safe_load(text), new), new


@pytest.mark.parametrize("saved", [str, lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff" + t, str.rstrip])
def test_only_the_changed_value_is_retyped(saved):
    def change(data):
        data["kp"][2], data["terms"]["gyro"]["scale"] = 25.0, 0.25

    assert edit(saved(TEXT), change)[0] == saved(TEXT.replace("20]", "25]").replace("0.2}", "0.25}"))


def test_a_moved_entry_takes_its_comments():
    text, new = edit(TEXT, lambda data: data.update(terms=dict(reversed(data["terms"].items()))))
    assert "terms:\n  # the joystick\n  command:\n" in text
    assert "      - 1\n  gyro: {scale: 0.2}  # rad/s\nname" in text
    assert repr(yaml.safe_load(text)) == repr(new)


@pytest.mark.parametrize("key", ["pose", "offset"])
def test_an_alias_keeps_its_value_when_its_twin_changes(key):
    text, new = edit("pose: &p [1, 2]\noffset: *p\n", lambda data: data.update({key: [1, 3]}))
    assert yaml.safe_load(text) == new


NUMBERS = st.integers(-9, 9) | st.sampled_from([0.5, 1e-05, -2.25])
LEAVES = NUMBERS | st.none() | st.booleans() | st.lists(NUMBERS, min_size=1, max_size=3)
SECTIONS = st.fixed_dictionaries(dict.fromkeys("abc", LEAVES))
DOCUMENTS = st.fixed_dictionaries({"x": SECTIONS, "y": LEAVES, "z": SECTIONS})


@given(DOCUMENTS, DOCUMENTS, st.sampled_from([None, False, True]), st.permutations("abc"))
def test_the_edited_text_holds_the_new_data(old, new, flow, order):
    new["x"] = {key: new["x"][key] for key in order}
    got = yaml.safe_load(edit_yaml(yaml.safe_dump(old, default_flow_style=flow, sort_keys=False), old, new))
    assert got == new and list(got["x"]) == list(order)
