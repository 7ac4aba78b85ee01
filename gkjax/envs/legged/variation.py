"""What seeds draw beyond the start: the `vary` key, as a range for each axis."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput
from gkjax.envs.legged.params import check_params
from gkjax.envs.trial import Trial, Vary
from gkjax.sim.robot import Robot

AxisRanges = Mapping[str, tuple[float, float]]

# A moderate gap between a model and its robot, which is well inside what most training randomises.
TYPICAL: AxisRanges = {
    "friction": (0.5, 1.2),
    "mass_scale": (0.9, 1.1),
    "action_latency_ms": (0.0, 15.0),
    "sensor_noise": (0.0, 1.0),
    "kick_mps": (0.0, 0.4),
}


@dataclass(frozen=True)
class Variation:
    """What differs from one seed to the next. The heading and the joints at the start always do.

    Attributes:
        name: `start`, `typical`, `training`, or `own` for the user's ranges.
        ranges: The axes that each seed draws, uniformly and independently.
    """

    name: str = "start"
    ranges: AxisRanges = field(default_factory=dict)

    def drawn(self, trial: Trial) -> Trial:
        """Return the trial with the values that its seed draws. An axis that it already fixes keeps its value."""
        if not self.ranges:
            return trial
        values = {name: float(trial.rng(f"vary {name}").uniform(*bounds)) for name, bounds in self.ranges.items()}
        return trial.but(params=values | trial.params)


START = Variation()


def _training_ranges(contract: Contract) -> AxisRanges:
    training = contract.training
    ranges = {}
    if training.floor_friction:
        low, high = training.floor_friction
        ranges["friction"] = (max(low, 1e-3), max(high, 1e-3))
    if training.kick_mps:
        ranges["kick_mps"] = (0.0, training.kick_mps)
    if not ranges:
        raise InvalidInput(
            "vary: the config states no ranges of training; add also=ENV_YAML or set.training.floor_friction=[low,high]"
            ", or use vary=typical"
        )
    return ranges


def variation_of(vary: Vary, robot: Robot, contract: Contract, fixed: Collection[str] = ()) -> Variation:
    """Return what the `vary` key asks for, or refuse ranges that cannot run.

    Args:
        vary: The key's value.
        robot: The robot, whose model fields the user's ranges may name.
        contract: Where the ranges of training come from.
        fixed: The axes that the study sets itself. A named variation leaves them out, and the user's may not hold one.
    """
    if vary == "start":
        return START
    if isinstance(vary, str):
        ranges = TYPICAL if vary == "typical" else _training_ranges(contract)
        return Variation(vary, {name: bounds for name, bounds in ranges.items() if name not in fixed})
    for name in vary:
        if name in fixed:
            raise InvalidInput(f"vary.{name}: it is also set in params or axes; keep one")
        if name == "timestep_ms":
            raise InvalidInput("vary.timestep_ms: each value compiles its own model; give it to grid as an axis")
    for share in (0, 1, 0.382):  # the last finds a field that takes only whole numbers
        check_params(robot.scene, {name: low + share * (high - low) for name, (low, high) in vary.items()})
    return Variation("own", dict(vary))
