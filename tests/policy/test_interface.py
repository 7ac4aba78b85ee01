"""Telling the observation, the action and the recurrent state apart."""

import pytest

from gkjax.core.errors import Unsupported
from gkjax.policy.interface import find_interface
from tests.policy.models import lstm, model

OBS, ACTION, STATE = [1, 6], [1, 3], [1, 4]


def roles(proto):
    interface = find_interface(proto.graph)
    pairs = dict(zip((port.name for port in interface.states), interface.outputs[1:], strict=True))
    return interface.obs.name, interface.outputs[0], pairs


def test_wiring_pairs_anonymous_states_listed_out_of_order():
    assert roles(lstm(("i0", "i1", "i2"), ("7", "8", "9"))) == ("i0", "7", {"i1": "8", "i2": "9"})


@pytest.mark.parametrize(
    ("inputs", "outputs", "expected"),
    [
        (
            {"a_in": STATE, "input": OBS, "b_in": STATE},
            {"next_b": STATE, "next_a": STATE, "output": ACTION},
            ("input", "output", {"a_in": "next_a", "b_in": "next_b"}),
        ),
        (
            {"obs": OBS, "h0": STATE, "c0": STATE},
            {"actions": STATE, "hn": STATE, "cn": STATE},
            ("obs", "actions", {"h0": "hn", "c0": "cn"}),
        ),
        ({"x": OBS, "y": [1, 1, 4]}, {"5": [1, 1, 4], "6": ACTION}, ("x", "6", {"y": "5"})),
        ({"obs": OBS}, {"action_std": ACTION, "action": ACTION, "value": [1, 1]}, ("obs", "action", {})),
    ],
)
def test_roles(inputs, outputs, expected):
    assert roles(model([], inputs=inputs, outputs=outputs)) == expected


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ({"obs": OBS, "critic_obs": OBS}, {"actions": ACTION}, "obs, critic_obs"),
        ({"obs": OBS, "command": ACTION}, {"actions": ACTION, "velocity": ACTION}, "obs, command"),
        ({"obs": OBS, "prev_action": ACTION}, {"action": ACTION}, "obs, prev_action"),
        ({"obs": OBS, "hidden": STATE}, {"a": STATE, "b": STATE}, "obs, hidden"),
        ({"obs": OBS}, {"mean": ACTION, "std": ACTION}, "candidates: mean, std"),
        ({"obs": [8, 6]}, {"actions": ACTION}, "fixed batch of 8"),
        ({"obs": [1, "width"]}, {"actions": ACTION}, "no fixed width"),
    ],
)
def test_ambiguity_is_refused_with_the_names(inputs, outputs, message):
    with pytest.raises(Unsupported, match=message):
        roles(model([], inputs=inputs, outputs=outputs))
