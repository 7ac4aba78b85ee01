# The bundled biped's policy for terrain. It is the walk's contract with a height scan.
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
action:
  scale: 0.25
  offset: {"*": 0, "*_hip_pitch_joint": -0.35, "*_knee_joint": 0.7, "*_ankle_pitch_joint": -0.35}
terms:
  base_ang_vel: {scale: 0.25, history: 3}
  projected_gravity: {scale: 1, history: 3}
  velocity_commands: {scale: [2, 2, 0.5], history: 3}
  joint_pos_rel: {scale: 1, history: 3}
  joint_vel_rel: {scale: 0.05, history: 3}
  last_action: {scale: 1, history: 3}
  gait_phase: {scale: 1, history: 3, period: 0.6, zero_below: 0.1}
  height_scan: {scale: 5, size: [0.5, 0.2], resolution: 0.1, origin: [0.15, 0, 0], offset: 0.55, clip: [-0.5, 0.5]}
history: {layout: term_major, order: oldest_first, fill: repeat_first}
scale_first: false
commands:
  limits: {vx: [-0.4, 0.8], vy: [-0.3, 0.3], wz: [-0.8, 0.8]}
  trained: {vx: [-0.4, 0.8], vy: [-0.3, 0.3], wz: [-0.8, 0.8]}
  stand_threshold: 0.1
training:
  simulator: MuJoCo
  armature: 0.01
  joint_damping: 0.05
  joint_friction: 0
  floor_friction: [0.5, 1.25]
  kick_mps: 0.2
