"""The policies that are known to be healthy on flat ground, each with its own config and scene.

All but the bundled biped are other people's, and lie in `GKJAX_DATA`.
"""

from pathlib import Path
from typing import NamedTuple

from gkjax import example
from gkjax.core.files import conf_dir, data_dir


class Healthy(NamedTuple):
    """The three files of a healthy policy, and the robot that it drives."""

    robot: str
    policy: Path
    contract: Path
    scene: Path

    @property
    def files(self) -> tuple[Path, Path, Path]:
        """The policy, the contract and the scene."""
        return self.policy, self.contract, self.scene


def _public(robot: str, folder: str, policy: str, contract: str | Path, scene: str) -> Healthy:
    home = data_dir() / folder
    return Healthy(robot, home / policy, home / contract, (home / scene).resolve())


_G1 = "../g1_unitree_mujoco/scene_29dof.xml"
_GO2 = "../../../../go2_unitree_mujoco/scene.xml"
_HOLOSOMA = "fastsac_g1_29dof.onnx"
_OURS = conf_dir() / "contracts"

HEALTHY = {
    "biped": Healthy("biped", example.POLICY, example.CONTRACT, example.SCENE),
    "g1_rl_lab": _public("G1", "g1_rl_lab", "policy.onnx", "deploy.yaml", _G1),
    "g1_rl_mjlab": _public("G1", "g1_rl_mjlab", "policy.onnx", "deploy.yaml", _G1),
    "g1_retrained": _public("G1", "g1_retrained", "policy.onnx", "deploy.yaml", _G1),
    "g1_playground": _public("G1", "playground", "g1_policy.onnx", _OURS / "playground_g1.yaml", "g1_scene.xml"),
    "g1_holosoma": _public("G1", "field/holosoma", _HOLOSOMA, _HOLOSOMA, "scenes/scene_g1_29dof_wbt_plane.xml"),
    "h1_rl_gym": _public("H1", "h1_rl_gym", "motion.pt", "h1.yaml", "scene.xml"),
    "t1_booster_gym": _public("T1", "field/booster_gym", "T1.pt", "contract.yaml", "T1_locomotion.xml"),
    "tron1": _public("TRON 1", "field/tron1", "policy.onnx", "params.yaml", "robot.xml"),
    "go1_playground": _public("Go1", "playground", "go1_policy.onnx", _OURS / "playground_go1.yaml", "go1_scene.xml"),
    "go2_rl_lab": _public("Go2", "go2_rl_lab", "policy.onnx", "deploy.yaml", "../go2_unitree_mujoco/scene.xml"),
    "go2_robot_lab": _public("Go2", "field/rl_sar/go2/robot_lab", "policy.pt", "config.yaml", _GO2),
    "go2_himloco": _public("Go2", "field/rl_sar/go2/himloco", "himloco.pt", "config.yaml", _GO2),
    "go2_rl_gym": _public("Go2", "field/go2_rl_gym", "go2_cts_150k.pt", "go2.yaml", "flat.xml"),
    "lite3": _public("Lite3", "field/lite3", "policy.onnx", "contract.yaml", "mjcf/Lite3.xml"),
}
