# cart.xml in LimX's format, as if its wheels were joints like the others.
PointfootCfg:
  loop_frequency: 500
  joint_names: [left_hip, left_wheel, neck, right_wheel, right_hip]
  init_state:
    default_joint_angle: {left_hip: 0.3, right_hip: 0.2, left_wheel: 0, right_wheel: 0, neck: 0}
  control: {stiffness: 20.0, damping: 1.5, action_scale_pos: 0.25, decimation: 10, user_torque_limit: 9}
  normalization:
    clip_scales: {clip_observations: 100., clip_actions: 10.}
    obs_scales: {ang_vel: 0.25, dof_pos: 1.0, dof_vel: 0.05}
  size: {observations_size: 27, commands_size: 3, obs_history_length: 2}
  user_cmd_scales: {lin_vel_x: 1.5, lin_vel_y: 1.0, ang_vel_yaw: 0.5}
