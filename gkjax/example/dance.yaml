# The bundled biped's motion tracker. It has the walk's motors, and the terms of BeyondMimic.
schema: gkjax/contract/v1
joints: [left_hip_yaw_joint, right_hip_yaw_joint, left_hip_roll_joint, right_hip_roll_joint,
  left_hip_pitch_joint, right_hip_pitch_joint, left_knee_joint, right_knee_joint,
  left_ankle_pitch_joint, right_ankle_pitch_joint, left_ankle_roll_joint, right_ankle_roll_joint]
policy_dt: 0.02
sim_dt: 0.005
drive: native_implicit
default_pose: {"*": 0, "*_hip_pitch_joint": -0.35, "*_knee_joint": 0.7, "*_ankle_pitch_joint": -0.35}
kp: {"*": 40, "*_hip_yaw_joint": 30, "*_knee_joint": 50, "*_ankle_*": 20}
kd: {"*": 1.2, "*_hip_yaw_joint": 1.0, "*_knee_joint": 1.5, "*_ankle_*": 0.6}
effort_limit: {"*": 30, "*_hip_yaw_joint": 20, "*_knee_joint": 40, "*_ankle_pitch_joint": 15, "*_ankle_roll_joint": 10}
velocity_limit: 20
action:
  scale: {"*": 0.25, "*_hip_pitch_joint": 0.5, "*_knee_joint": 0.5}
terms:
  motion_command: {scale: 1}
  motion_anchor_ori_b: {scale: 1}
  base_ang_vel: {scale: 1}
  joint_pos_rel: {scale: 1}
  joint_vel_rel: {scale: 1}
  last_action: {scale: 1}
motion:
  file: dance.csv
  sdk_order: [left_hip_yaw_joint, left_hip_roll_joint, left_hip_pitch_joint, left_knee_joint, left_ankle_pitch_joint,
    left_ankle_roll_joint, right_hip_yaw_joint, right_hip_roll_joint, right_hip_pitch_joint, right_knee_joint,
    right_ankle_pitch_joint, right_ankle_roll_joint]  # a CSV's columns follow it
  fps: 30
  anchor: torso
training:
  simulator: MuJoCo
  armature: 0.01
  joint_damping: 0.05
  joint_friction: 0
  floor_friction: [0.5, 1.25]
  kick_mps: 0.4
