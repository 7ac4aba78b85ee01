"""Seeded random robots and poses, and the public robots, as plants for the tests of the SIMD engine."""

import itertools

import mujoco
import numpy as np

from gkjax.sim.plant import Plant

FEET = ("sphere", "capsule", "box", "cylinder", "mesh")
CONES = list(itertools.product(("pyramidal", "elliptic"), (1, 3, 4, 6)))
SIZES = {"sphere": 1, "capsule": 2, "box": 3, "cylinder": 2}
SENSORS = """
<gyro site="imu"/><velocimeter site="imu"/><accelerometer site="imu"/><jointpos joint="j1"/><jointvel joint="j1"/>
<jointactuatorfrc joint="j1"/><actuatorfrc actuator="a1"/><framequat objtype="site" objname="imu"/>
<framepos objtype="body" objname="b2"/><framezaxis objtype="geom" objname="foot0"/>
<framelinvel objtype="xbody" objname="b2"/><frameangvel objtype="site" objname="imu"/>
<framelinacc objtype="site" objname="imu"/>"""


def numbers(values):
    return " ".join(f"{value:.5f}" for value in np.ravel(values))


def placement(rng, reach):
    return f'pos="{numbers(rng.uniform(-reach, reach, 3))}" quat="{numbers(rng.normal(size=4))}"'


def joint(rng, index):
    kind = "slide" if index % 4 == 3 else "hinge"
    return (
        f'<joint name="j{index}" type="{kind}" axis="{numbers(rng.normal(size=3))}" range="-0.3 0.3" '
        f'pos="{numbers(rng.uniform(-0.05, 0.05, 3))}" armature="{rng.uniform(0.005, 0.05)}" '
        f'damping="{rng.uniform(0, 1)}" frictionloss="{rng.choice([0, 0.3])}" stiffness="{rng.choice([0, 5])}" '
        f'springref="0.1" margin="{rng.choice([0, 0.02])}" actuatorfrcrange="-15 15"/>'
    )


def foot(rng, index, kind, condim):
    shape = 'mesh="rock"' if kind == "mesh" else f'size="{numbers(rng.uniform(0.03, 0.08, SIZES[kind]))}"'
    return (
        f'<geom name="foot{index}" type="{kind}" {shape} {placement(rng, 0.05)} contype="1" conaffinity="0" '
        f'condim="{condim}" friction="{rng.uniform(0.3, 1.2)} 0.02 0.01" priority="{index % 2}" '
        f'margin="{0.002 * index}" solref="{rng.uniform(0.01, 0.03)} {rng.uniform(0.8, 1.2)}" '
        f'solimp="0.8 0.97 0.01 0.4 {rng.choice([1, 2, 2.5])}"/>'
    )


def random_plant(seed, substeps=1):
    """A random tree of six links, three of them feet. Eight seeds in a row have every foot, cone and integrator."""
    rng = np.random.default_rng(seed)
    cone, condim = CONES[seed % len(CONES)]
    parents = [None, *(int(rng.integers(index)) for index in range(1, 7))]
    feet = {4 + index: foot(rng, index, FEET[(seed + index) % len(FEET)], condim) for index in range(3)}

    def body(index):
        mass = rng.uniform(0.5, 2)
        inertia = numbers(mass * rng.uniform(0.006, 0.01, 3))
        parts = [
            joint(rng, index) if index else "<freejoint/>",
            f'<inertial {placement(rng, 0.05)} mass="{mass}" diaginertia="{inertia}"/>',
            feet.get(index, ""),
            f'<site name="imu" {placement(rng, 0.1)}/>' if index == 3 else "",
            *(body(child) for child, parent in enumerate(parents) if parent == index),
        ]
        return f'<body name="b{index}" {placement(rng, 0.15)}>{"".join(parts)}</body>'

    servos = [f'<position name="a{i}" joint="j{i}" kp="30" kv="1" forcerange="-12 12"/>' for i in (1, 2, 3)]
    motors = [f'<motor name="a{i}" joint="j{i}" gear="3" ctrlrange="-0.8 0.8"/>' for i in (4, 5, 6)]
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco><compiler angle="radian"/>
      <option cone="{cone}" impratio="{1 + seed % 3}" integrator="{("Euler", "implicitfast")[seed // 2 % 2]}"/>
      <asset><mesh name="rock" vertex="{numbers(rng.uniform(-0.06, 0.06, (20, 3)))}"/></asset>
      <worldbody><geom name="floor" type="plane" size="0 0 1" pos="0 0 0.1" condim="1"/>{body(0)}</worldbody>
      <contact><pair geom1="floor" geom2="foot2" condim="{condim}" friction="0.7 0.5 0.02 0.01 0.005"/></contact>
      <actuator>{"".join(servos + motors)}</actuator><sensor>{SENSORS}</sensor>
    </mujoco>""")
    soles = np.array([model.geom(f"foot{index}").id for index in range(3)])
    return Plant(model, substeps, np.arange(model.nu), contact_geoms=(soles, np.array([0])))


def touching_poses(plant, count, seed, spread):
    """Random poses, each lowered until a sole is up to 4 mm deep in the floor. `spread` is in rad."""
    model = plant.model
    soles, (floor, *_) = plant.contact_geoms
    rng = np.random.default_rng(seed)
    data = mujoco.MjData(model)
    poses = []
    for _ in range(count):
        data.qpos = model.qpos0 if plant.usual_qpos is None else plant.usual_qpos
        mujoco.mj_integratePos(model, data.qpos, rng.uniform(-spread, spread, model.nv), 1)
        data.qpos[2] = 3
        mujoco.mj_kinematics(model, data)
        gap = min(mujoco.mj_geomDistance(model, data, floor, sole, 9, None) for sole in soles)
        data.qpos[2] -= gap + rng.uniform(0.0005, 0.004)
        poses.append(data.qpos.astype(np.float32).astype(float))
    return np.array(poses)
