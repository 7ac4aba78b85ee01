# What unitree_rl_lab's G1 velocity task does at commit 4960b84, and its deploy.yaml omits.
sim_dt: 0.005
drive: native_implicit
effort_limit:
  "*": 25
  "*_hip_pitch_joint": 88
  "*_hip_yaw_joint": 88
  waist_yaw_joint: 88
  "*_hip_roll_joint": 139
  "*_knee_joint": 139
  "*_wrist_pitch_joint": 5
  "*_wrist_yaw_joint": 5
velocity_limit:
  "*": 37
  "*_hip_pitch_joint": 32
  "*_hip_yaw_joint": 32
  waist_yaw_joint: 32
  "*_hip_roll_joint": 20
  "*_knee_joint": 20
  "*_wrist_pitch_joint": 22
  "*_wrist_yaw_joint": 22
commands:
  trained: {vx: [-0.5, 1.0], vy: [-0.3, 0.3], wz: [-0.1, 0.1]}
training:
  simulator: PhysX
  armature: 0.01
  joint_damping: 0
  joint_friction: 0
  floor_friction: [0.3, 1.0]
  kick_mps: 0.5
