"""A MuJoCo model as a kernel sees it: which models it can take, and which numbers are constants or each lane's own."""

import hashlib
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.sim.engines.simd.spatial import constant
from gkjax.sim.engines.simd.tracing import KernelTrace, vector
from gkjax.sim.plant import Plant, read_field
from gkjax.sim.private_apis import changes_constants

# The model fields that may differ from lane to lane. The others decide the kernel's structure.
VARIABLE = frozenset(
    {
        *(f"body_{name}" for name in ("mass", "inertia", "ipos", "iquat", "gravcomp")),
        *(f"dof_{name}" for name in ("armature", "damping", "frictionloss", "solref", "solimp")),
        *(f"jnt_{name}" for name in ("range", "stiffness", "actfrcrange", "solref", "solimp")),
        *(f"{kind}_{name}" for kind in ("geom", "pair") for name in ("friction", "solref", "solimp")),
        "actuator_forcerange",
        "opt.gravity",
        "opt.impratio",
    }
)
DERIVED = frozenset({"dof_invweight0", "body_invweight0"})  # `mj_setConst` computes them from the fields above

ALWAYS_GIVEN = frozenset({"opt.timestep", "actuator_gainprm", "actuator_biasprm"})
_GEOMETRY = ("body_", "jnt_", "geom_", "pair_", "exclude_", "tendon_", "wrap_", "qpos0", "mesh_poly")
_DYNAMICS = ("dof_", "site_", "actuator_", "sensor_", "qpos_spring", "opt.")
_Disable = mujoco.mjtDisableBit
_Enable = mujoco.mjtEnableBit
_DISABLES_NOT_MODELLED = ("CONSTRAINT", "CONTACT", "SPRING", "DAMPER", "ACTUATION", "CLAMPCTRL")
_ENABLES_WITHOUT_EFFECT = int(_Enable.mjENBL_ENERGY) | int(_Enable.mjENBL_FWDINV) | int(_Enable.mjENBL_INVDISCRETE)

# Fields that must be zero everywhere, and what it means if they are not.
_MUST_BE_ZERO = {
    "equality constraints": ("neq",),
    "flexes or plugins": ("nflex", "nplugin"),
    "actuators with a state or a delay": ("na", "actuator_delay", "nhistory"),
    "tendons that exert a force": ("tendon_stiffness", "tendon_damping", "tendon_frictionloss", "tendon_armature"),
    "nonlinear springs or dampers": (
        "jnt_stiffnesspoly",
        "dof_dampingpoly",
        "actuator_dampingpoly",
        "tendon_stiffnesspoly",
        "tendon_dampingpoly",
        "jnt_springyield",
    ),
    "gravity compensation by actuators": ("jnt_actgravcomp",),
    "adhesive or moving surfaces": ("geom_adhesion", "pair_adhesion", "geom_surfacevel"),
    "a reference of its own for friction": ("pair_solreffriction",),
    "fluid forces": ("opt.density", "opt.viscosity"),
    "the no-slip solver": ("opt.noslip_iterations",),
    "disabled groups of actuators": ("opt.disableactuator",),
    "its own rule for mixing contact parameters": ("opt.fricmix", "opt.solmix"),
}


def refusal(feature: str) -> Unsupported:
    """Return the error for a scene with something that this engine does not model."""
    return Unsupported(f"engine: the SIMD engine does not take {feature}; use engine=native")


def disabled(model: mujoco.MjModel, flag: str) -> bool:
    """Say whether the scene has switched off a feature such as `GRAVITY`."""
    return bool(model.opt.disableflags & int(getattr(_Disable, f"mjDSBL_{flag}")))


def _features_not_modelled(plant: Plant, varied: frozenset[str]) -> Iterator[str]:
    model = plant.model
    kinds = model.jnt_type
    if plant.contact_geoms is None or plant.sensing:
        yield "an environment that is not a legged robot"
    one_tree = model.ntree == 1 and kinds[0] == int(mujoco.mjtJoint.mjJNT_FREE)
    if not one_tree or (kinds[1:] < int(mujoco.mjtJoint.mjJNT_SLIDE)).any():
        yield "loose objects or ball joints"
    for feature, fields in _MUST_BE_ZERO.items():
        if any(np.any(read_field(model, name)) for name in fields):
            yield feature
    integrator = mujoco.mjtIntegrator(model.opt.integrator).name.removeprefix("mjINT_")
    if integrator not in ("EULER", "IMPLICITFAST"):
        yield f"the integrator {integrator}"
    if model.opt.enableflags & ~_ENABLES_WITHOUT_EFFECT or any(disabled(model, n) for n in _DISABLES_NOT_MODELLED):
        yield "the scene's <flag> settings"
    on_joints = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    fixed_gain = model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED)
    affine_bias = model.actuator_biastype <= int(mujoco.mjtBias.mjBIAS_AFFINE)
    if not (on_joints & fixed_gain & affine_bias & (model.actuator_trnid[:, 0] > 0)).all():
        yield "actuators other than motors and servos on hinges and slides"
    if (model.wrap_type != int(mujoco.mjtWrap.mjWRAP_JOINT)).any():
        yield "spatial tendons"
    if (model.jnt_limited & (np.ptp(model.jnt_range, axis=1) < 2 * model.jnt_margin)).any():
        yield "a joint whose margins overlap"
    for name in sorted(varied - VARIABLE - ALWAYS_GIVEN):
        yield f"a value of {name} for each trial"


def check_model(plant: Plant, varied: frozenset[str]) -> None:
    """Refuse a plant with something that the kernel would get wrong. Contacts and sensors are checked elsewhere."""
    for feature in _features_not_modelled(plant, varied):
        raise refusal(feature)


def model_digest(model: mujoco.MjModel, geometry_only: bool = False) -> str:
    """Return a hash of everything in a model that a kernel may hold as a constant, or of its geometry alone."""
    names = [*dir(model), *(f"opt.{name}" for name in dir(model.opt) if not name.startswith("_"))]
    wanted = _GEOMETRY if geometry_only else _GEOMETRY + _DYNAMICS
    digest = hashlib.sha256(model.mesh_vert)
    digest.update(bytes([disabled(model, "FILTERPARENT")]))
    for name in names:
        if name.startswith(wanted) and name not in ALWAYS_GIVEN:
            digest.update(np.asarray(read_field(model, name)).tobytes())
    return digest.hexdigest()


class LaneModel:
    """Reads a model's real-valued fields for a trace: `model["body_mass"]` holds floats, or each lane's own values.

    Args:
        mj: The model, from which whole numbers and structure are read directly.
        varied: The fields that differ from lane to lane.
        trace: The kernel that is being recorded.
    """

    def __init__(self, mj: mujoco.MjModel, varied: frozenset[str], trace: KernelTrace) -> None:
        self.mj = mj
        self.trace = trace
        self.base = int(mj.jnt_bodyid[0])
        self.bodies: list[int] = np.flatnonzero(mj.body_rootid == self.base).tolist()
        self._given = varied | ALWAYS_GIVEN | (DERIVED if changes_constants(varied) else frozenset())
        self._fields: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._fields:
            values = constant(read_field(self.mj, name))
            if name in self._given:
                lanes = vector(self.trace.parameter(name, index) for index in range(np.size(values)))
                values = lanes.reshape(np.shape(values))
            self._fields[name] = np.asarray(values, object)[()]
        return self._fields[name]

    def last_dof(self, body: int) -> int:
        """Return the last degree of freedom on the way from the world to a body of the robot."""
        moving = self.mj.body_weldid[body]
        return int(self.mj.body_dofadr[moving] + self.mj.body_dofnum[moving] - 1)

    def joints(self, body: int) -> range:
        """Return a body's joints."""
        return range(self.mj.body_jntadr[body], self.mj.body_jntadr[body] + self.mj.body_jntnum[body])
