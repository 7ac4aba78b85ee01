"""What the policy file gives away about its observation, held against a contract."""

from collections.abc import Iterator

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import slots
from gkjax.diagnosis.repair.conventions import SPREADS
from gkjax.diagnosis.repair.oddities import Oddity
from gkjax.policy import Policy
from gkjax.policy.input_layer import input_layer

_MOST = 10.0  # nats that one term can weigh, since a policy may have been trained unusually
_WORTH_TELLING = 4.5


def _columns(contract: Contract) -> dict[str, np.ndarray]:
    """For each term, `(age, width)`: where it is in the observation."""
    columns = {name: np.zeros((term.history, term.width), int) for name, term in contract.terms.items()}
    first = 0
    for name, age in slots(contract):
        columns[name][age] = np.arange(first, first := first + contract.terms[name].width)
    return columns


class Clues:
    def __init__(self, policy: Policy) -> None:
        self._mean, self._std, weights = input_layer(policy)
        self._norms = self._likeness = None
        if weights is not None:
            self._norms = np.linalg.norm(weights, axis=1) + 1e-9
            self._likeness = (unit := weights / self._norms[:, None]) @ unit.T
        self._known: dict[object, list[Oddity]] = {}

    def __call__(self, contract: Contract) -> list[Oddity]:
        key = (tuple(contract.terms.items()), contract.history, contract.action.scale)
        if key not in self._known:
            columns = _columns(contract)
            self._known[key] = [*self._normaliser(contract, columns), *self._first_layer(columns)]
        return self._known[key]

    def _normaliser(self, contract: Contract, columns: dict[str, np.ndarray]) -> Iterator[Oddity]:
        """Its deviations are the raw signals' times the scales, and gravity's mean points down."""
        if self._std is None or self._mean is None:
            return
        for name, term in contract.terms.items():
            if term.kind not in SPREADS:
                continue
            usual, doubt = SPREADS[term.kind]
            expected = usual * np.abs(term.scale)
            if term.kind == "last_action":
                sizes = [contract.action.scale[contract.joints.index(joint)] for joint in contract.action_joints]
                expected = expected / np.maximum(np.abs(sizes), 1e-6)
            elif term.kind == "velocity_commands" and (ranges := contract.commands.trained or contract.commands.limits):
                widths = np.ptp(ranges.rows, axis=1)
                expected, doubt = np.where(widths > 0, 0.32 * widths * np.abs(term.scale), expected), 0.45
            gaps = np.log(self._std[columns[name]] / np.maximum(expected, 1e-9))
            nats = min((gaps.mean() ** 2 + gaps.var() / 4) / doubt**2 / 2, _MOST)
            text = (
                f"the policy's normaliser saw {name} {np.exp(gaps.mean()):.2g} times as large as this contract makes it"
            )
            yield Oddity(f"terms.{name}.scale", float(nats), text if nats > _WORTH_TELLING else "")
            if term.kind == "projected_gravity" and abs(self._mean[columns[name][:, 2]].mean() + term.scale[2]) > 0.3:
                text = f"the policy's normaliser did not see gravity where and as this contract puts {name}"
                yield Oddity(f"terms.{name}.scale", _MOST / 2, text)

    def _first_layer(self, columns: dict[str, np.ndarray]) -> Iterator[Oddity]:
        """One signal's neighbouring frames get like weights, and its newest frame gets the largest."""
        stacked = [own for own in columns.values() if len(own) > 1]
        if self._likeness is None or self._norms is None or not stacked:
            return
        likeness = np.mean([self._likeness[own[:-1], own[1:]].mean() for own in stacked])
        recency = np.mean([np.log(self._norms[own[0]] / self._norms[own[-1]]).mean() for own in stacked])
        yield Oddity("history.layout", float(-8 * likeness))
        yield Oddity("history.order", float(np.clip(-4 * recency, -1, 1)))
