"""The axes: the named ways in which a trial's world can differ from the scene."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gkjax.core import rotations
from gkjax.core.caching import while_it_lives
from gkjax.core.errors import InvalidInput
from gkjax.envs.legged.faults import MAX_LATENCY_S, flawless
from gkjax.envs.legged.scan import ScanFaults
from gkjax.envs.trial import Push, Trial, horizontal
from gkjax.sim.course import STEEPEST_DEG, Course, Track
from gkjax.sim.drives import ActuatedRobot
from gkjax.sim.plant import read_field

# Every field that an axis may write. They are varied together, so that one program serves all axes.
MODEL_FIELDS = (
    "geom_friction",
    "geom_solref",
    "pair_friction",
    "pair_solref",
    "body_mass",
    "body_inertia",
    "body_ipos",
    "dof_armature",
    "dof_damping",
    "dof_frictionloss",
    "jnt_actfrcrange",
    "actuator_forcerange",
    "opt.gravity",
)
PUSH_SIZES = ("push_n", "kick_mps")
# What a trial's seed draws unless it is given. The push comes after the start's transient, with time left to fall.
PUSH_RANGES = {"push_direction_deg": (-180.0, 180.0), "push_time": (0.3, 0.5)}


class TrialWorld:
    """One trial's model, gains, faults and pushes, while its axes are applied to them."""

    def __init__(
        self, actuated: ActuatedRobot, trial: Trial, gains: np.ndarray, yaw: float, track: Track | None
    ) -> None:
        self.actuated = actuated
        self.robot = actuated.robot
        self.plant = actuated.plant
        self.trial = trial
        self.yaw = yaw  # rad, at the start
        self.gains = gains  # (2, joints): kp and kd
        self.faults = flawless(actuated.robot.delays)
        self.track = track  # if the model holds generated terrain
        self.course = Course()
        self.scan = ScanFaults()
        self.pushes = list(trial.pushes)
        self.edited: dict[str, np.ndarray] = {}

    def edit(self, name: str) -> np.ndarray:
        """Return this trial's own copy of a model field, to be changed in place."""
        if name not in self.edited:
            self.edited[name] = np.array(read_field(self.plant.model, name))
        return self.edited[name]

    def field(self, name: str) -> np.ndarray:
        """Return a model field as this trial has it, to be read only."""
        return self.edited[name] if name in self.edited else np.asarray(read_field(self.plant.model, name))


Apply = Callable[[TrialWorld, float], None]


@dataclass(frozen=True)
class Axis:
    """One way to vary a trial. `apply` puts a value, which lies within `allowed`, into the trial's world."""

    meaning: str
    unit: str
    allowed: tuple[float, float]
    acts_on: Literal["model", "gains", "faults", "pushes", "step", "ground", "start", "scan"]
    apply: Apply


@while_it_lives
def _foot_contacts(actuated: ActuatedRobot, _: None) -> tuple[np.ndarray, np.ndarray]:
    """Return the geoms of the feet and the floor, and the floor's explicit pairs."""
    model = actuated.plant.model
    robot = actuated.robot
    geoms = np.concatenate([robot.floor, np.flatnonzero(np.isin(model.geom_bodyid, robot.feet))])
    return geoms, np.isin(model.pair_geom1, robot.floor) | np.isin(model.pair_geom2, robot.floor)


def _contact(geom_field: str, pair_field: str, values: Callable[[float], tuple[Any, Any]]) -> Apply:
    """Give both sides of every foot contact the value, so that priority and mixing rules cannot hide it."""

    def apply(world: TrialWorld, value: float) -> None:
        for name, rows, new in zip((geom_field, pair_field), _foot_contacts(world.actuated, None), values(value)):
            world.edit(name)[rows, : len(new)] = new

    return apply


def _payload(world: TrialWorld, kg: float) -> None:
    world.edit("body_mass")[world.robot.trunk] += kg


def _mass_scale(world: TrialWorld, scale: float) -> None:
    for name in ("body_mass", "body_inertia"):
        world.edit(name)[world.robot.bodies] *= scale


def _centre_of_mass(column: int) -> Apply:
    def apply(world: TrialWorld, metres: float) -> None:
        world.edit("body_ipos")[world.robot.trunk, column] += metres

    return apply


def _joints(name: str, combine: Callable[[np.ndarray, float], Any]) -> Apply:
    def apply(world: TrialWorld, value: float) -> None:
        field = world.edit(name)
        dofs = world.robot.dof_index
        field[dofs] = combine(field[dofs], value)

    return apply


def _gain(row: int) -> Apply:
    def apply(world: TrialWorld, scale: float) -> None:
        world.gains[row] *= scale

    return apply


def _motor_strength(world: TrialWorld, scale: float) -> None:
    world.gains *= scale
    world.edit("jnt_actfrcrange")[world.robot.joints] *= scale
    world.edit("actuator_forcerange")[world.plant.controls] *= scale


def _fault(name: str, convert: Callable[[TrialWorld, float], Any]) -> Apply:
    def apply(world: TrialWorld, value: float) -> None:
        world.faults = world.faults._replace(**{name: convert(world, value)})

    return apply


def _gyro_bias(world: TrialWorld, size: float) -> np.ndarray:
    direction = world.trial.rng("gyro_bias").normal(size=3)
    return size * direction / np.linalg.norm(direction)


def _imu_mount(world: TrialWorld, degrees: float) -> np.ndarray:
    axis = np.array(horizontal(1, world.trial.rng("imu_tilt").uniform(-np.pi, np.pi)))
    return np.asarray(rotations.from_axis_angle(axis, np.radians(degrees)))


def _encoder_offset(world: TrialWorld, size: float) -> np.ndarray:
    return size * world.trial.rng("encoder_offset").uniform(-1, 1, len(world.robot.joints)) * ~world.robot.wheels


def _slope(world: TrialWorld, degrees: float) -> None:
    """Tilt gravity, which is the same as tilting the floor with the robot starting square to it."""
    left = np.array(horizontal(1, world.yaw + np.pi / 2))
    gravity = world.edit("opt.gravity")
    gravity[:] = rotations.rotate(rotations.from_axis_angle(left, np.radians(degrees)), gravity)


def _push(kind: str) -> Apply:
    def apply(world: TrialWorld, size: float) -> None:
        rng = world.trial.rng(kind)
        given = world.trial.params
        at = world.trial.seconds * given.get("push_time", rng.uniform(*PUSH_RANGES["push_time"]))
        angle = rng.uniform(-np.pi, np.pi)
        if "push_direction_deg" in given:
            angle = np.radians(given["push_direction_deg"])
        if size:
            world.pushes.append(Push.model_validate({"at": at, kind: horizontal(size, angle)}))

    return apply


def _of_the_push(world: TrialWorld, value: float) -> None:
    """The push reads this axis itself, so there must be one."""
    if world.trial.params.keys().isdisjoint(PUSH_SIZES):
        name = next(name for name in PUSH_RANGES if name in world.trial.params)
        raise InvalidInput(f"axis {name}: there is no push for it to act on; give {' or '.join(PUSH_SIZES)} too")


def _course(make: Callable[[Track, float, np.random.Generator], Course]) -> Apply:
    def apply(world: TrialWorld, size: float) -> None:
        assert world.track
        if size:
            world.course = make(world.track, size, world.trial.rng("terrain"))

    return apply


def _scan(name: str, unit: float = 1.0) -> Apply:
    def apply(world: TrialWorld, value: float) -> None:
        world.scan = world.scan._replace(**{name: value * unit})

    return apply


_stairs_up = _course(lambda _, rise, __: Course(rise=rise))
_stairs_down = _course(lambda _, rise, __: Course(rise=-rise))
_ramp = _course(lambda _, degrees, __: Course(gradient=np.tan(np.radians(degrees))))
_friction = _contact("geom_friction", "pair_friction", lambda mu: ((mu,), (mu, mu)))
_softness = _contact("geom_solref", "pair_solref", lambda time: ((time, 1.0), (time, 1.0)))
_LATENCY = (0, MAX_LATENCY_S * 1e3)

# Applied in this order, so a payload is not scaled with the links.
AXES: dict[str, Axis] = {
    "friction": Axis("sliding friction between feet and floor", "", (1e-3, 100), "model", _friction),
    "contact_softness": Axis("time constant of the foot contacts", "s", (1e-4, 1), "model", _softness),
    "mass_scale": Axis("every link's mass and inertia", "x", (0.01, 100), "model", _mass_scale),
    "payload_kg": Axis("mass added at the trunk's centre", "kg", (0, 1e4), "model", _payload),
    "com_x_m": Axis("trunk's centre of mass, forward", "m", (-2, 2), "model", _centre_of_mass(0)),
    "com_y_m": Axis("trunk's centre of mass, to the left", "m", (-2, 2), "model", _centre_of_mass(1)),
    "com_z_m": Axis("trunk's centre of mass, up", "m", (-2, 2), "model", _centre_of_mass(2)),
    "armature": Axis("every joint's armature", "kg m2", (0, 100), "model", _joints("dof_armature", lambda _, v: v)),
    "armature_scale": Axis("the scene's armature", "x", (0, 1e3), "model", _joints("dof_armature", np.multiply)),
    "joint_damping": Axis("every joint's damping", "N m s", (0, 1e4), "model", _joints("dof_damping", lambda _, v: v)),
    "joint_friction": Axis(
        "every joint's dry friction", "N m", (0, 1e4), "model", _joints("dof_frictionloss", lambda _, v: v)
    ),
    "kp_scale": Axis("the contract's kp", "x", (0, 1e3), "gains", _gain(0)),
    "kd_scale": Axis("the contract's kd", "x", (0, 1e3), "gains", _gain(1)),
    "motor_strength": Axis("every motor's torque and its limit", "x", (1e-3, 100), "model", _motor_strength),
    "action_latency_ms": Axis(
        "delay from action to drive", "ms", _LATENCY, "faults", _fault("action_latency", lambda _, v: v / 1e3)
    ),
    "sensor_latency_ms": Axis(
        "age of the observed state", "ms", _LATENCY, "faults", _fault("sensor_latency", lambda _, v: v / 1e3)
    ),
    "drop_rate": Axis("chance that a joint command is lost", "", (0, 1), "faults", _fault("drop_rate", lambda _, v: v)),
    "sensor_noise": Axis(
        "noise, against usual training noise", "x", (0, 1e3), "faults", _fault("noise", lambda _, v: v)
    ),
    "gyro_bias": Axis("gyro bias, in a random direction", "rad/s", (0, 100), "faults", _fault("gyro_bias", _gyro_bias)),
    "imu_tilt_deg": Axis("IMU tilt, in a random direction", "deg", (0, 180), "faults", _fault("imu_mount", _imu_mount)),
    "encoder_offset": Axis(
        "largest encoder offset, random by joint", "rad", (0, 3.2), "faults", _fault("encoder_offset", _encoder_offset)
    ),
    "slope_deg": Axis("slope, uphill at the start", "deg", (-60, 60), "model", _slope),
    "push_n": Axis("one 0.1 s push on the trunk, in a random direction", "N", (0, 1e6), "pushes", _push("force")),
    "kick_mps": Axis("one jump in velocity, in a random direction", "m/s", (0, 100), "pushes", _push("kick")),
    "push_direction_deg": Axis(
        "where that push or jump points; 90 is left", "deg", (-360, 360), "pushes", _of_the_push
    ),
    "push_time": Axis("when it comes, as a share of the trial", "", (0, 1), "pushes", _of_the_push),
    "timestep_ms": Axis("MuJoCo's step", "ms", (0.1, 50), "step", lambda *_: None),  # the model is compiled with it
    "stairs_up_m": Axis("rise of each of six steps ahead", "m", (0, 10), "ground", _stairs_up),
    "stairs_down_m": Axis("drop of each of six steps ahead", "m", (0, 10), "ground", _stairs_down),
    "ramp_deg": Axis("a ramp ahead, uphill", "deg", (-STEEPEST_DEG, STEEPEST_DEG), "ground", _ramp),
    "rough_m": Axis("highest bump of rough ground ahead", "m", (0, 10), "ground", _course(Track.with_bumps)),
    "blocks_m": Axis("highest of the square blocks ahead", "m", (0, 10), "ground", _course(Track.with_blocks)),
    "approach_deg": Axis("added to the heading at the start", "deg", (-180, 180), "start", lambda *_: None),
    "scan_noise_m": Axis("half-width of the height scan's noise", "m", (0, 10), "scan", _scan("noise")),
    "scan_offset_m": Axis("how much higher the scan sees the ground", "m", (-10, 10), "scan", _scan("offset")),
    "scan_latency_ms": Axis("age of the height scan", "ms", _LATENCY, "scan", _scan("latency", 1e-3)),
    "scan_blind": Axis("share of the scan's rays that see a level floor", "", (0, 1), "scan", _scan("blind")),
}


def acting_on(part: str, params: Iterable[str]) -> list[str]:
    """Return those of a trial's parameters that are axes and act on one part, such as `ground`."""
    return [name for name in params if name in AXES and AXES[name].acts_on == part]
