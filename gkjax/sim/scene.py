"""Loading a scene, and reading from it what a config may leave out."""

import contextlib
import functools
import hashlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import mujoco

from gkjax.contract.naming import Naming, SceneFacts
from gkjax.core import names
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.files import PathLike, existing_file
from gkjax.core.findings import scenes as findings
from gkjax.core.result import Finding
from gkjax.sim import scene_edits
from gkjax.sim.scene_files import MAX_BYTES, leave_out_missing, read_spec, standalone

MAX_DOFS = 1024
AXIS_PREFIX = "gkjax/"

_REFERRING = ("actuators", "equalities", "excludes", "pairs", "sensors", "tendons")
_LOADING_AHEAD: ContextVar[tuple[Path, Future["Scene"]] | None] = ContextVar("scene", default=None)


@dataclass(frozen=True, eq=False)
class Scene:
    """A scene that can run. Edit copies of `spec`, which is left uncompiled because edits are then fast."""

    path: Path
    spec: mujoco.MjSpec
    model: mujoco.MjModel
    digest: str  # sha256 of the scene with its includes written out
    changes: tuple[Finding, ...] = ()  # what was added to the file or changed in it
    states_height: bool = True  # whether the base's height is the file's own

    @property
    def fingerprinted_by(self) -> mujoco.MjModel:
        """What stands for the scene in the key of a stored program, since a spec cannot be pickled."""
        return self.model

    def files(self) -> dict[str, bytes]:
        """Return the scene as one MJCF file, by its name, if it is not as its own file has it."""
        if not self.changes:
            return {}
        return {findings.COMPLETED_SCENE: standalone(self.spec).to_xml().encode()}

    def names(self, kind: str) -> list[str]:
        """Return the names of every `joint`, `body`, `geom` or other element, by id."""
        count = self.model.njnt if kind == "joint" else getattr(self.model, f"n{kind}")
        return [getattr(self.model, kind)(index).name for index in range(count)]

    def find(self, kind: str, name: str, wanted_by: str) -> int:
        """Return the id of the element called `name`, with or without a prefix such as `robot/`.

        If there is none, the refusal says that `wanted_by` needs it.
        """
        known = self.names(kind)
        index = names.find(name, known) if name else None
        if index is None:
            hint = suggest(name, filter(None, known))
            raise InvalidInput(f"{self.path}: no {kind} named {name}, which {wanted_by} needs; {hint}")
        return index

    @functools.cached_property
    def axes(self) -> dict[str, float]:
        """The axes that the scene sets for every trial, as `<numeric name="gkjax/motor_strength" data="0.9"/>`."""
        numerics = [self.model.numeric(number) for number in range(self.model.nnumeric)]
        own = [numeric for numeric in numerics if numeric.name.startswith(AXIS_PREFIX)]
        return {numeric.name.removeprefix(AXIS_PREFIX): float(numeric.data[0]) for numeric in own}

    def actuators_by_joint(self) -> dict[int, list[int]]:
        """Return the actuators on each joint, in the order of the actuators."""
        found: dict[int, list[int]] = {}
        for actuator, transmission in enumerate(self.model.actuator_trntype):
            if int(transmission) in scene_edits.JOINT_TRANSMISSIONS:
                found.setdefault(int(self.model.actuator_trnid[actuator, 0]), []).append(actuator)
        return found

    def driven_joints(self) -> list[str]:
        """Return the joints in the order of their actuators. A scene with no actuators gives its hinges and slides."""
        return [self.model.joint(joint).name for joint in self.actuators_by_joint() or self._hinges_and_slides()]

    def servos(self) -> dict[int, tuple[float, float]]:
        """Return the kp and kd of each joint whose one actuator is a plain position or velocity servo."""
        found = {}
        for joint, actuators in self.actuators_by_joint().items():
            if len(actuators) == 1 and _is_plain_servo(self.model, actuators[0]):
                _, stiffness, damping = self.model.actuator_biasprm[actuators[0], :3]
                found[joint] = (0.0 - float(stiffness), 0.0 - float(damping))
        return found

    def naming(self, robot: str | None = None) -> Naming:
        """Return what this scene can tell a config's reader. `robot` is the user's key of that name."""
        model = self.model
        joint_names = self.names("joint")
        parents = self._parent_joints()
        keyframes = {}
        for key, qpos in zip(self.names("key"), model.key_qpos):
            keyframes[key] = {joint_names[joint]: float(qpos[model.jnt_qposadr[joint]]) for joint in parents}
        facts = SceneFacts(
            parents={joint_names[j]: None if above is None else joint_names[above] for j, above in parents.items()},
            keyframes=keyframes,
            servos={joint_names[joint]: gains for joint, gains in self.servos().items()},
            sensors=dict(zip(self.names("sensor"), model.sensor_dim.tolist())),
            velocimeters=self._base_velocimeters(),
        )
        return Naming(robot, self.driven_joints(), str(self.path), facts)

    def _hinges_and_slides(self) -> list[int]:
        return [joint for joint, kind in enumerate(self.model.jnt_type) if kind >= int(mujoco.mjtJoint.mjJNT_SLIDE)]

    def _parent_joints(self) -> dict[int, int | None]:
        """Return the hinges and slides, each with the nearest one above it."""
        model = self.model
        single = set(self._hinges_and_slides())
        last_joint: dict[int, int | None] = {0: None}  # by body
        parents = {}
        for body in range(1, model.nbody):
            last_joint[body] = last_joint[model.body_parentid[body]]
            first = model.body_jntadr[body]
            for joint in sorted(single.intersection(range(first, first + model.body_jntnum[body]))):
                parents[joint] = last_joint[body]
                last_joint[body] = joint
        return parents

    def _base_velocimeters(self) -> dict[str, str]:
        """Return the site of each velocimeter that sits on a base and is not turned against it."""
        model = self.model
        found = {}
        for sensor, site_id in enumerate(model.sensor_objid):
            if model.sensor_type[sensor] != int(mujoco.mjtSensor.mjSENS_VELOCIMETER):
                continue
            site = model.site(site_id)
            body = site.bodyid[0]
            if model.body_rootid[body] == body and abs(site.quat[0]) == 1:
                found[model.sensor(sensor).name] = site.name
        return found


def _is_plain_servo(model: mujoco.MjModel, actuator: int) -> bool:
    bias, stiffness, damping = model.actuator_biasprm[actuator, :3]
    return bool(
        model.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_FIXED)
        and model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE)
        and model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_NONE)
        and model.actuator_gear[actuator, 0] == 1
        and bias == 0
        and model.actuator_gainprm[actuator, 0] == -(stiffness or damping)
    )


def silence_mujoco() -> None:
    """Stop MuJoCo from printing each diverging trial and leaving MUJOCO_LOG.TXT behind. gkjax counts them instead."""
    config = mujoco.MjLogConfig.get()
    config.logto_console = False
    config.logto_file = False
    config.set()


@contextlib.contextmanager
def loading_ahead(path: PathLike) -> Iterator[None]:
    """Start to load a scene that `load_scene` will be asked for. Its meshes take as long as JAX takes to import."""
    with ThreadPoolExecutor(1) as pool:
        token = _LOADING_AHEAD.set((Path(path), pool.submit(_load, path)))
        try:
            yield
        finally:
            _LOADING_AHEAD.reset(token)


def load_scene(path: PathLike) -> Scene:
    """Read an MJCF or a URDF file, add what it lacks and compile it, or refuse it with MuJoCo's reason."""
    ahead = _LOADING_AHEAD.get()
    if ahead and ahead[0] == Path(path):
        return ahead[1].result()
    return _load(path)


def _compile(file: Path, spec: mujoco.MjSpec, changes: list[Finding]) -> tuple[mujoco.MjModel, str]:
    """Return the model and the digest of a spec, after repairing what keeps it from compiling, where that is safe."""
    try:
        compiled = spec.copy()
        if any(len(getattr(compiled, kind)) < len(getattr(spec, kind)) for kind in _REFERRING):
            compiled = spec  # a copy silently drops an element that names something missing, which MuJoCo refuses
        return compiled.compile(), hashlib.sha256(compiled.to_xml().encode()).hexdigest()
    except ValueError as error:
        known = len(changes)
        leave_out_missing(file, spec, changes)
        if "balanceinertia" in str(error) and not spec.compiler.balanceinertia:
            spec.compiler.balanceinertia = True
            changes.append(findings.INERTIA_BALANCED())
        if len(changes) == known:
            raise
    return _compile(file, spec, changes)


def _complete(file: Path) -> Scene:
    changes: list[Finding] = []
    spec = read_spec(file, changes)
    had_no_floor = scene_edits.add_floor(spec, changes)
    model, digest = _compile(file, spec, changes)
    if scene_edits.free_the_base(spec, model, changes):
        model, digest = _compile(file, spec, changes)
    is_lifted = had_no_floor and scene_edits.raise_base(spec, model, changes)
    if any([is_lifted, scene_edits.move_rotors_to_joints(spec), scene_edits.keep_awake(spec, changes)]):
        model, digest = _compile(file, spec, changes)
    return Scene(file, spec, model, digest, tuple(changes), states_height=not is_lifted)


def _load(path: PathLike) -> Scene:
    file = existing_file(path, "scene", MAX_BYTES)
    silence_mujoco()
    try:
        scene = _complete(file)
    except InvalidInput:
        raise
    except (ValueError, TypeError, mujoco.FatalError) as error:
        raise InvalidInput(f"{file}: MuJoCo cannot load this scene; correct it: {error}") from None
    if scene.model.nv > MAX_DOFS:
        raise InvalidInput(f"{file}: {scene.model.nv} degrees of freedom is over the limit of {MAX_DOFS}")
    return scene
