"""The height scan against mjlab's own sensor.

    python -m benchmarks.mjlab_scan PYTHON

PYTHON is the interpreter of an environment with mjlab. It runs this file again, to read the sensor on the CPU.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np

POSES = 40
BUMPS = " ".join(f"{value:.2f}" for value in np.random.default_rng(0).uniform(size=99))
XML = f"""<mujoco><asset><hfield name="bumps" nrow="9" ncol="11" size="1 0.8 0.2 0.1" elevation="{BUMPS}"/></asset>
<worldbody><geom type="plane" size="0 0 1"/><geom type="hfield" hfield="bumps" pos="-1.1 0 0.01"/>
<geom type="box" size=".3 1 .1" pos=".4 0 0"/><geom type="box" size=".3 1 .2" pos="1 0 0" euler="5 10 20"/>
<body name="base" pos="0 0 1"><freejoint/><geom size=".05" group="3"/></body></worldbody></mujoco>"""


def poses() -> np.ndarray:
    rng = np.random.default_rng(1)
    quats = rng.normal(size=(POSES, 4)) * (1, 0.15, 0.15, 1)
    return np.c_[rng.uniform((-1.5, -1, 0.6), (1.5, 1, 1), (POSES, 3)), quats / np.linalg.norm(quats, axis=1)[:, None]]


def read_mjlabs(file: str) -> None:
    from types import SimpleNamespace

    import torch
    from mjlab.entity import EntityCfg
    from mjlab.envs.mdp.observations import height_scan
    from mjlab.scene import Scene, SceneCfg
    from mjlab.sensor import GridPatternCfg, ObjRef, RayCastSensorCfg
    from mjlab.sim.sim import Simulation, SimulationCfg

    sensor = RayCastSensorCfg(
        name="scan",
        frame=ObjRef(type="body", name="base", entity="robot"),
        ray_alignment="yaw",
        pattern=GridPatternCfg(size=(1.6, 1.0), resolution=0.1),
        max_distance=5.0,
        include_geom_groups=(0,),
    )
    entities = {"robot": EntityCfg(spec_fn=lambda: mujoco.MjSpec.from_string(XML))}
    scene = Scene(SceneCfg(num_envs=POSES, entities=entities, sensors=(sensor,)), "cpu")
    simulation = Simulation(num_envs=POSES, cfg=SimulationCfg(), model=scene.compile(), device="cpu")
    scene.initialize(simulation.mj_model, simulation.model, simulation.data)
    simulation.set_sensor_context(scene.sensor_context)
    simulation.data.qpos[:] = torch.tensor(poses(), dtype=torch.float32)
    simulation.forward()
    simulation.sense()
    np.save(file, height_scan(SimpleNamespace(scene=scene), "scan").numpy())


def compare(python: str) -> None:
    from gkjax.contract.formats.ray_casters import MJLAB_GRID
    from gkjax.contract.terms import SCAN, Term
    from gkjax.envs.legged.scan import Scanner
    from gkjax.motion.skeleton import BodyPose, Skeleton
    from gkjax.sim.ground import find_ground

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "scan.npy"
        subprocess.run([python, "-P", __file__, "--read", file], check=True, stdout=subprocess.DEVNULL)
        theirs = np.load(file)
    model = mujoco.MjModel.from_xml_string(XML)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    ground = find_ground(model, data, [0, 1, 2, 3], data.xpos[1])
    scanner = Scanner("scan", Term(kind=SCAN, scale=1, **MJLAB_GRID), Skeleton.of_model(model, 1, [], []))
    ours = [scanner.heights(ground, scanner.pose(BodyPose(pose[:3], pose[3:]), np.zeros(1))) for pose in poses()]
    print(f"{theirs.size} rays of up to {theirs.max():.2f} m differ by at most {np.abs(ours - theirs).max():.1e} m")


if __name__ == "__main__":
    read_mjlabs(sys.argv[2]) if sys.argv[1] == "--read" else compare(sys.argv[1])
