# @package _global_
# Unitree's G1 policy, after `gkjax fetch 'sets=[g1_rl_lab,g1_unitree_mujoco]'`.
policy: ${gkjax.data:}/g1_rl_lab/policy.onnx
contract: ${gkjax.data:}/g1_rl_lab/deploy.yaml
scene: ${gkjax.data:}/g1_unitree_mujoco/scene_29dof.xml
