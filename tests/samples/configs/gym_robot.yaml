# Two of the H1's joints and its torso, in the form of unitree_rl_gym's config for the robot.
control_dt: 0.02
imu_type: torso
leg_joint2motor_idx: [7, 10]
kps: [70, 20]
kds: [3, 1]
default_angles: [0.1, -0.2]
arm_waist_joint2motor_idx: [6]
arm_waist_kps: [90]
arm_waist_kds: [4]
arm_waist_target: [0.05]
ang_vel_scale: 0.25
dof_pos_scale: 1.0
dof_vel_scale: 0.05
action_scale: 0.5
cmd_scale: [2.0, 2.0, 0.25]
num_actions: 2
num_obs: 17
max_cmd: [0.7, 0.4, 1.2]
