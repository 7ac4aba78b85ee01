"""Each stage of the SIMD engine's step against C MuJoCo, on seeded random trees and on public robots."""

import inspect
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest

from gkjax.sim.engines import EngineOptions
from gkjax.sim.engines.native import NativeEngine
from gkjax.sim.engines.simd import SimdEngine, smooth
from gkjax.sim.engines.simd.collision import collision, find_floor
from gkjax.sim.engines.simd.kernel import BoundKernel, Kernel
from gkjax.sim.engines.simd.model import LaneModel, model_digest
from gkjax.sim.engines.simd.spatial import zeros
from gkjax.sim.engines.simd.tracing import KernelTrace
from gkjax.sim.plant import Inputs, ModelOverrides, State, read_field
from tests.simd.robots import random_plant, touching_poses
from tests.support import open_evaluator, walk

pytestmark = pytest.mark.slow

LANES = 19  # no whole number of blocks, at any width of vector
POSITION_TOLERANCE = 3e-6  # m, and of a rotation matrix's entries
FORCE_TOLERANCE = 2e-5  # of the largest force in that pose
INERTIA_TOLERANCE = 2e-4  # of the largest acceleration in that pose
SOLVER_TOLERANCE = 2e-3  # of the largest acceleration in that pose, with constraints
SENSOR_TOLERANCE = 2e-3  # of the largest reading in that pose, which is an accelerometer's


def trace_stages(plant):
    """A kernel that gives what each stage before the solver computes."""
    mj = plant.model
    trace = KernelTrace()
    model = LaneModel(mj, frozenset(), trace)
    qpos = trace.read("qpos", mj.nq)
    qvel = trace.read("qvel", mj.nv)
    tree = smooth.Tree(model, qpos)
    frames = list(tree.kinematics.bodies.values())
    floor, height, _ = find_floor(plant)
    contacts = collision(model, tree.kinematics, qpos[2] - height, floor, plant.contact_geoms[0])
    trace.write("xpos", np.ravel([frame.pos + qpos[:3] for frame in frames]))
    trace.write("xmat", np.ravel([frame.mat for frame in frames]))
    trace.write("qfrc_bias", tree.rne(qvel, zeros(mj.nv), zeros(3 * mj.nbody).reshape(-1, 3)))
    trace.write("qfrc_passive", smooth.passive(model, qpos, qvel))
    trace.write("qfrc_actuator", smooth.actuation(model, qpos, qvel, trace.read("ctrl", mj.nu)).on_joints)
    trace.write("solved", tree.solve(smooth.with_actuators(model, "armature"), {}, qvel, {})[0])
    rows = [[c.dist - c.parameters.margin, *(c.pos + qpos[:3])] for c in contacts]
    trace.write("contacts", np.ravel(rows))
    return trace


def run_stages(plant, given):
    identity = ["stages", model_digest(plant.model), inspect.getsource(trace_stages)]
    kernel = Kernel.of(identity, lambda: trace_stages(plant))
    arrays = {name: np.zeros((LANES, size), np.float32) for name, _, size in kernel.signature.arrays}
    for name, values in given.items():
        arrays[name][:] = values
    bound = BoundKernel(kernel, LANES, arrays)
    bound.set_parameters(lambda name: np.array([read_field(plant.model, name)]))
    bound(np.arange(LANES))
    return arrays


@pytest.fixture(scope="module", params=[*range(8), "g1", "go2"])
def case(request):
    """A robot in random states, with what the stages give there and what MuJoCo does."""
    if isinstance(request.param, int):
        plant = random_plant(request.param)
        spread = 0.35
    else:
        env = open_evaluator(*request.getfixturevalue(request.param)).env
        plant = env.actuated(env.shape(walk())).plant
        spread = 0.05
    model = plant.model
    rng = np.random.default_rng(1)
    given = {
        "qpos": touching_poses(plant, LANES, 0, spread),
        "qvel": rng.normal(0, 0.5, (LANES, model.nv)).astype(np.float32),
        "ctrl": rng.uniform(-1, 1, (LANES, model.nu)).astype(np.float32),
    }
    exact = []
    for lane in range(LANES):
        data = mujoco.MjData(model)
        for name, values in given.items():
            getattr(data, name)[:] = values[lane]
        mujoco.mj_forward(model, data)
        exact.append(data)
    return SimpleNamespace(plant=plant, given=given, ours=run_stages(plant, given), exact=exact)


def relative_error(ours, exact):
    """The largest error in any lane, as a share of that lane's largest value."""
    exact = np.reshape(exact, (LANES, -1))
    return (np.abs(ours.reshape(LANES, -1) - exact).max(axis=1) / (np.abs(exact).max(axis=1) + 1e-9)).max()


def test_kinematics(case):
    for name in ("xpos", "xmat"):
        exact = [getattr(data, name)[case.plant.model.jnt_bodyid[0] :].ravel() for data in case.exact]
        np.testing.assert_allclose(case.ours[name], exact, atol=POSITION_TOLERANCE)


@pytest.mark.parametrize("name", ["qfrc_bias", "qfrc_passive", "qfrc_actuator"])
def test_smooth_forces(case, name):
    assert relative_error(case.ours[name], [getattr(data, name) for data in case.exact]) < FORCE_TOLERANCE


def test_inertia(case):
    exact = np.zeros((LANES, 1, case.plant.model.nv))
    for data, solved in zip(case.exact, exact):
        mujoco.mj_solveM(case.plant.model, data, solved, data.qvel[None])
    assert relative_error(case.ours["solved"], exact) < INERTIA_TOLERANCE


def test_collision(case):
    soles = case.plant.contact_geoms[0]
    for rows, data in zip(case.ours["contacts"].reshape(LANES, -1, 4), case.exact):
        contact = data.contact
        exact = np.c_[contact.dist - contact.includemargin, contact.pos][np.isin(contact.geom[:, 1], soles)]
        ours = rows[rows[:, 0] < 0]
        assert len(ours) == len(exact) > 0
        assert np.abs(ours[:, None] - exact).max(axis=2).min(axis=0).max() < POSITION_TOLERANCE


def test_the_solver_the_integrator_and_the_sensors(case):
    plant = case.plant
    model = plant.model
    given = case.given
    rng = np.random.default_rng(2)
    state = State(given["qpos"], given["qvel"], np.zeros((LANES, 0)), np.zeros((LANES, model.nv)))
    ctrl = given["ctrl"]
    force = rng.normal(0, 3, (LANES, model.nbody, 3)).astype(np.float32)
    kick = rng.normal(0, 0.05, (LANES, model.nv)).astype(np.float32)
    inputs = Inputs(np.repeat(ctrl[:, None], plant.substeps, axis=1), force, kick)
    everyone = np.ones(LANES, bool)
    outputs = []
    for engine in (NativeEngine, SimdEngine):
        simulations = engine(plant, EngineOptions(1, LANES)).open(ModelOverrides({}))
        simulations.place(state, everyone)
        outputs.append(simulations.step(inputs, everyone))
    exact, ours = outputs
    before = given["qvel"] + kick
    assert simulations.native_steps <= LANES // 4
    assert relative_error(ours.qvel[:, 0] - before, exact.qvel[:, 0] - before) < SOLVER_TOLERANCE
    np.testing.assert_allclose(ours.qpos[:, 0], exact.qpos[:, 0], atol=10 * POSITION_TOLERANCE)
    assert relative_error(ours.effort[:, 0], exact.effort[:, 0]) < FORCE_TOLERANCE
    assert not model.nsensor or relative_error(ours.sensors, exact.sensors) < SENSOR_TOLERANCE
