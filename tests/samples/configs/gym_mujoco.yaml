# The same robot in the form of unitree_rl_gym's MuJoCo config.
policy_path: cart.pt
simulation_dt: 0.002
control_decimation: 10
kps: [40, 1, 41, 2, 5]  # in the scene's joint order
kds: [1.5, 0.5, 1.5, 0.5, 1.5]
default_angles: [0.3, 0, 0.3, 0, 0]
ang_vel_scale: 0.25
dof_pos_scale: 1.0
dof_vel_scale: 0.05
action_scale: 0.25
cmd_scale: [2.0, 2.0, 0.25]
num_actions: 5
num_obs: 26
