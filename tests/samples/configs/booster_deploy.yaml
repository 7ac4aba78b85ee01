# Five motors in booster_gym's deploy format, of which the policy drives the last two.
common:
  dt: 0.002
  stiffness: [1, 2, 3, 40, 50]
  damping: [0.1, 0.2, 0.3, 1.5, 2.5]
  default_qpos: [0, 0.1, 0, 0.3, -0.3]
  torque_limit: [7, 7, 7, 30, 30]
policy:
  policy_path: cart.pt
  num_actions: 2
  num_observations: 17
  gait_frequency: 1.25
  normalization: {gravity: 1.0, lin_vel: 2.0, ang_vel: 0.25, dof_pos: 1.0, dof_vel: 0.05, clip_actions: 1.}
  control: {action_scale: 0.5, decimation: 5}
