# cart.xml in booster_gym's training format.
basic: {seed: 1}
env: {num_actions: 5, num_observations: 26}
sim: {dt: 0.002, up_axis: z}
init_state:
  default_joint_angles: {hip: 0.3, right_hip: 0.2, default: 0.}
control:
  stiffness: {hip: 40., wheel: 1., neck: 5.}
  damping: {hip: 1.5, wheel: 0.5, neck: 0.2}
  action_scale: 0.25
  decimation: 10
commands:
  lin_vel_x: [-1, 1]
  lin_vel_y: [0, 0]
  ang_vel_yaw: [-2, 2]
  gait_frequency: [1.0, 3.0]
normalization: {gravity: 1.0, lin_vel: 2.0, ang_vel: 0.25, dof_pos: 1.0, dof_vel: 0.05, clip_actions: 1.}
