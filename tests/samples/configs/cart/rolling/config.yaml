cart/rolling:
  model_name: "policy.pt"
  num_of_dofs: 5
  joint_mapping: [0, 4, 2, 1, 3]
  wheel_indices: [3, 4]
  observations: ["commands", "dof_pos", "dof_vel"]
  observations_history: [4, 2, 0]  # from left to right
  observations_history_priority: "time"
  clip_obs: 1.5
  commands_scale: [2.0, 2.0, 0.25]
  dof_pos_scale: 1.0
  dof_vel_scale: 0.05
  rl_kp: [40, 5, 40, 0, 0]
  rl_kd: [1.5, 1.5, 1.5, 0.5, 0.5]
  default_dof_pos: [0.3, 0.0, 0.3, 0.0, 0.0]
  action_scale: [0.25, 0.25, 0.25, 5.0, 5.0]
  clip_actions_lower: [-3, -3, -3, -3, -3]
  clip_actions_upper: [3, 3, 3, 3, 3]
