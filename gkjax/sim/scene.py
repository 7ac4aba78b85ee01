"""Loading an MJCF scene."""

import contextlib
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
from gkjax.core.files import MIB, PathLike, existing_file

MAX_BYTES = 64 * MIB
MAX_DOFS = 1024

_AHEAD: ContextVar[tuple[Path, Future["Scene"]] | None] = ContextVar("scene", default=None)
_JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))


@dataclass(frozen=True, eq=False)
class Scene:
    """A scene as shipped. Edit copies of `spec`, which is left uncompiled because edits are then fast."""

    path: Path
    spec: mujoco.MjSpec
    model: mujoco.MjModel
    digest: str  # sha256 of the scene with its includes written out

    @property
    def fingerprinted_by(self) -> mujoco.MjModel:
        """What stands for the scene in the key of a stored program, since a spec cannot be pickled."""
        return self.model

    def names(self, kind: str) -> list[str]:
        """The names of every `joint`, `body`, `geom` or other element, by id."""
        count = getattr(self.model, {"joint": "njnt"}.get(kind, f"n{kind}"))
        return [getattr(self.model, kind)(i).name for i in range(count)]

    def find(self, kind: str, name: str, wanted_by: str) -> int:
        """The id of the element called `name`, with or without a prefix such as `robot/`."""
        known = self.names(kind)
        if not name or (index := names.find(name, known)) is None:
            hint = suggest(name, filter(None, known))
            raise InvalidInput(f"{self.path}: no {kind} named {name}, which {wanted_by} needs; {hint}")
        return index

    def actuators_by_joint(self) -> dict[int, list[int]]:
        """The actuators on each joint, in actuator order."""
        found: dict[int, list[int]] = {}
        for actuator, kind in enumerate(self.model.actuator_trntype):
            if int(kind) in _JOINT_TRANSMISSIONS:
                found.setdefault(int(self.model.actuator_trnid[actuator, 0]), []).append(actuator)
        return found

    def driven_joints(self) -> list[str]:
        """The joints in actuator order. A scene with no actuators gives its hinges and slides."""
        return [self.model.joint(j).name for j in self.actuators_by_joint() or self._single_joints()]

    def _single_joints(self) -> list[int]:
        return [j for j, kind in enumerate(self.model.jnt_type) if kind >= int(mujoco.mjtJoint.mjJNT_SLIDE)]

    def servos(self) -> dict[int, tuple[float, float]]:
        """The kp and kd of each joint whose one actuator is a plain position or velocity servo."""
        model, found = self.model, {}
        plain = (int(mujoco.mjtGain.mjGAIN_FIXED), int(mujoco.mjtBias.mjBIAS_AFFINE), 0, 1, 0)
        for joint, (own, *more) in self.actuators_by_joint().items():
            gain, (bias, stiffness, damping) = model.actuator_gainprm[own, 0], model.actuator_biasprm[own, :3]
            kinds = model.actuator_gaintype[own], model.actuator_biastype[own], model.actuator_dyntype[own]
            if not more and (*kinds, model.actuator_gear[own, 0], bias) == plain and gain == -(stiffness or damping):
                found[joint] = (0.0 - float(stiffness), 0.0 - float(damping))
        return found

    def _parents(self) -> dict[int, int | None]:
        """The hinges and slides, each with the nearest one above it."""
        model, single, last = self.model, set(self._single_joints()), dict[int, int | None]({0: None})
        parents = {}
        for body in range(1, model.nbody):
            last[body], first = last[model.body_parentid[body]], model.body_jntadr[body]
            for joint in sorted(single.intersection(range(first, first + model.body_jntnum[body]))):
                parents[joint], last[body] = last[body], joint
        return parents

    def _velocimeters(self) -> dict[str, str]:
        model, kind = self.model, int(mujoco.mjtSensor.mjSENS_VELOCIMETER)
        sites = {
            model.sensor(i).name: model.site(at)
            for i, at in enumerate(model.sensor_objid)
            if model.sensor_type[i] == kind
        }
        at_base = {name: site for name, site in sites.items() if model.body_rootid[site.bodyid[0]] == site.bodyid[0]}
        return {name: site.name for name, site in at_base.items() if abs(site.quat[0]) == 1}

    def naming(self, robot: str | None = None) -> Naming:
        """What this scene can tell a config's reader. `robot` is the user's key."""
        model, name, parents = self.model, self.names("joint"), self._parents()
        facts = SceneFacts(
            parents={name[joint]: None if above is None else name[above] for joint, above in parents.items()},
            keyframes={
                key: {name[joint]: float(qpos[model.jnt_qposadr[joint]]) for joint in parents}
                for key, qpos in zip(self.names("key"), model.key_qpos)
            },
            servos={name[joint]: gains for joint, gains in self.servos().items()},
            sensors=dict(zip(self.names("sensor"), model.sensor_dim.tolist())),
            velocimeters=self._velocimeters(),
        )
        return Naming(robot, self.driven_joints(), str(self.path), facts)


def silence_mujoco() -> None:
    """MuJoCo would print each diverging trial and leave MUJOCO_LOG.TXT behind. gkjax counts them instead."""
    config = mujoco.MjLogConfig.get()
    config.logto_console = config.logto_file = False
    config.set()


@contextlib.contextmanager
def loading_ahead(path: PathLike) -> Iterator[None]:
    """Start on a scene that `load_scene` will be asked for. Its meshes take as long as JAX takes to import."""
    with ThreadPoolExecutor(1) as pool:
        token = _AHEAD.set((Path(path), pool.submit(_load, path)))
        try:
            yield
        finally:
            _AHEAD.reset(token)


def load_scene(path: PathLike) -> Scene:
    ahead = _AHEAD.get()
    return ahead[1].result() if ahead and ahead[0] == Path(path) else _load(path)


def _load(path: PathLike) -> Scene:
    file = existing_file(path, "scene", MAX_BYTES)
    if file.suffix != ".xml":
        raise InvalidInput(f"{file}: scene: MuJoCo reads MJCF only from a name that ends in .xml; give or rename it")
    silence_mujoco()
    try:
        spec = mujoco.MjSpec.from_file(str(file.absolute()))
        model = (compiled := spec.copy()).compile()
        digest = hashlib.sha256(compiled.to_xml().encode()).hexdigest()
    except (ValueError, TypeError, mujoco.FatalError) as error:
        raise InvalidInput(f"{file}: MuJoCo cannot load this scene; correct it: {error}") from None
    if model.nv > MAX_DOFS:
        raise InvalidInput(f"{file}: {model.nv} degrees of freedom is over the limit of {MAX_DOFS}")
    return Scene(file, spec, model, digest)
