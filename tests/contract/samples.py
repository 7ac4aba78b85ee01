"""One small robot in each outside format."""

from gkjax.contract import Naming
from tests.policy.models import model, node, random, save
from tests.support import SAMPLES

CONFIGS = SAMPLES / "configs"
CART = CONFIGS / "cart.xml"
ORDER = ("left_hip", "neck", "right_hip", "left_wheel", "right_wheel")  # breadth first
NAMED = Naming(order=ORDER)
MJLAB = {
    "run_path": "local",
    "joint_names": ",".join(ORDER),
    "joint_stiffness": "40.012,5.000,40.012,0.000,0.000",
    "joint_damping": "1.537,1.500,1.537,0.500,0.500",
    "default_joint_pos": "0.300,0.000,0.300,-0.000,0.000",
    "command_names": "twist",
    "observation_names": "base_ang_vel,joint_pos,command",
    "action_scale": "0.25",
}
MJLAB_TERMS = {
    "observation_terms_scale": "0.250,1.000,2.000;2.000;0.500",
    "observation_terms_clip": "-5.000;5.000,-inf;inf,-inf;inf",
    "observation_terms_history_length": "3.000,0.000,0.000",
    "observation_terms_flatten_history_dim": "1.000,1.000,1.000",
}
HOLOSOMA = {
    "dof_names": '["a", "b"]',
    "kp": "[40.25, 9e1]",
    "kd": "[2, 1]",
    "command_ranges": '{"lin_vel_x": [-1, 1], "lin_vel_y": [0, 0.5], "ang_vel_yaw": [-2, 2]}',
}


def exported(folder, metadata, obs=11, actions=5):
    proto = model([node("MatMul", "obs,w", "actions")], {"w": random(obs, actions)}, {"obs": [1, obs]})
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=value)
    return save(proto, folder)
