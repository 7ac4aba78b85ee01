schema: gkjax/contract/v1
joints: [left_hip_yaw_joint, right_hip_yaw_joint, left_hip_roll_joint, right_hip_roll_joint, left_hip_pitch_joint,
  right_hip_pitch_joint, left_knee_joint, right_knee_joint, left_ankle_pitch_joint, right_ankle_pitch_joint,
  left_ankle_roll_joint, right_ankle_roll_joint]
policy_dt: 0.02
sim_dt: 0.005
drive: native_implicit
default_pose:
  left_hip_yaw_joint: 0.0
  right_hip_yaw_joint: 0.0
  left_hip_roll_joint: 0.0
  right_hip_roll_joint: 0.0
  left_hip_pitch_joint: -0.35
  right_hip_pitch_joint: -0.35
  left_knee_joint: 0.7
  right_knee_joint: 0.7
  left_ankle_pitch_joint: -0.35
  right_ankle_pitch_joint: -0.35
  left_ankle_roll_joint: 0.0
  right_ankle_roll_joint: 0.0
kp:
  left_hip_yaw_joint: 30.0
  right_hip_yaw_joint: 30.0
  left_hip_roll_joint: 40.0
  right_hip_roll_joint: 40.0
  left_hip_pitch_joint: 40.0
  right_hip_pitch_joint: 40.0
  left_knee_joint: 50.0
  right_knee_joint: 50.0
  left_ankle_pitch_joint: 20.0
  right_ankle_pitch_joint: 20.0
  left_ankle_roll_joint: 20.0
  right_ankle_roll_joint: 20.0
kd:
  left_hip_yaw_joint: 1.0
  right_hip_yaw_joint: 1.0
  left_hip_roll_joint: 1.2
  right_hip_roll_joint: 1.2
  left_hip_pitch_joint: 1.2
  right_hip_pitch_joint: 1.2
  left_knee_joint: 1.5
  right_knee_joint: 1.5
  left_ankle_pitch_joint: 0.6
  right_ankle_pitch_joint: 0.6
  left_ankle_roll_joint: 0.6
  right_ankle_roll_joint: 0.6
effort_limit:
  left_hip_yaw_joint: 20.0
  right_hip_yaw_joint: 20.0
  left_hip_roll_joint: 30.0
  right_hip_roll_joint: 30.0
  left_hip_pitch_joint: 30.0
  right_hip_pitch_joint: 30.0
  left_knee_joint: 40.0
  right_knee_joint: 40.0
  left_ankle_pitch_joint: 15.0
  right_ankle_pitch_joint: 15.0
  left_ankle_roll_joint: 10.0
  right_ankle_roll_joint: 10.0
velocity_limit: null
action:
  scale: 0.25
  offset:
    left_hip_yaw_joint: 0.0
    right_hip_yaw_joint: 0.0
    left_hip_roll_joint: 0.0
    right_hip_roll_joint: 0.0
    left_hip_pitch_joint: -0.35
    right_hip_pitch_joint: -0.35
    left_knee_joint: 0.7
    right_knee_joint: 0.7
    left_ankle_pitch_joint: -0.35
    right_ankle_pitch_joint: -0.35
    left_ankle_roll_joint: 0.0
    right_ankle_roll_joint: 0.0
  clip: null
  raw_clip: null
  delay_steps: 0
  filter: 1.0
  relative: false
terms:
  base_ang_vel:
    kind: base_ang_vel
    scale: 0.25
    clip: null
    filter: 1.0
    delay_steps: 0
    history: 3
  projected_gravity:
    kind: projected_gravity
    scale: 1.0
    clip: null
    filter: 1.0
    delay_steps: 0
    history: 3
  velocity_commands:
    kind: velocity_commands
    scale: [2.0, 2.0, 0.5]
    clip: null
    filter: 1.0
    delay_steps: 0
    history: 3
  joint_pos_rel:
    kind: joint_pos_rel
    scale: 1.0
    clip: null
    filter: 1.0
    delay_steps: 0
    history: 3
  joint_vel_rel:
    kind: joint_vel_rel
    scale: 0.05
    clip: null
    filter: 1.0
    delay_steps: 0
    history: 3
  last_action:
    kind: last_action
    scale: 1.0
    clip: null
    filter: 1.0
    delay_steps: 0
    history: 3
  gait_phase:
    kind: gait_phase
    scale: 1.0
    clip: null
    filter: 1.0
    delay_steps: 0
    history: 3
    period: 0.6
    zero_below: 0.1
history:
  layout: term_major
  order: oldest_first
  fill: repeat_first
scale_first: false
commands:
  limits:
    vx: [-0.4, 0.8]
    vy: [-0.3, 0.3]
    wz: [-0.8, 0.8]
  trained:
    vx: [-0.4, 0.8]
    vy: [-0.3, 0.3]
    wz: [-0.8, 0.8]
  stand_threshold: 0.1
training:
  simulator: MuJoCo
  armature: 0.01
  joint_damping: 0.05
  joint_friction: 0.0
  floor_friction: [0.5, 1.25]
  kick_mps: 0.4
sources:
  joints: user
  policy_dt: user
  sim_dt: user
  drive: user
  default_pose: user
  kp: user
  kd: user
  effort_limit: user
  velocity_limit: unknown
  action.scale: user
  action.offset: user
  action.clip: default
  action.raw_clip: default
  action.delay_steps: default
  action.filter: default
  action.relative: default
  terms.base_ang_vel.kind: user
  terms.base_ang_vel.scale: user
  terms.base_ang_vel.clip: default
  terms.base_ang_vel.filter: default
  terms.base_ang_vel.delay_steps: default
  terms.base_ang_vel.history: user
  terms.projected_gravity.kind: user
  terms.projected_gravity.scale: user
  terms.projected_gravity.clip: default
  terms.projected_gravity.filter: default
  terms.projected_gravity.delay_steps: default
  terms.projected_gravity.history: user
  terms.velocity_commands.kind: user
  terms.velocity_commands.scale: user
  terms.velocity_commands.clip: default
  terms.velocity_commands.filter: default
  terms.velocity_commands.delay_steps: default
  terms.velocity_commands.history: user
  terms.joint_pos_rel.kind: user
  terms.joint_pos_rel.scale: user
  terms.joint_pos_rel.clip: default
  terms.joint_pos_rel.filter: default
  terms.joint_pos_rel.delay_steps: default
  terms.joint_pos_rel.history: user
  terms.joint_vel_rel.kind: user
  terms.joint_vel_rel.scale: user
  terms.joint_vel_rel.clip: default
  terms.joint_vel_rel.filter: default
  terms.joint_vel_rel.delay_steps: default
  terms.joint_vel_rel.history: user
  terms.last_action.kind: user
  terms.last_action.scale: user
  terms.last_action.clip: default
  terms.last_action.filter: default
  terms.last_action.delay_steps: default
  terms.last_action.history: user
  terms.gait_phase.kind: user
  terms.gait_phase.scale: user
  terms.gait_phase.clip: default
  terms.gait_phase.filter: default
  terms.gait_phase.delay_steps: default
  terms.gait_phase.history: user
  terms.gait_phase.period: user
  terms.gait_phase.zero_below: user
  history.layout: user
  history.order: user
  history.fill: user
  scale_first: user
  commands.limits: user
  commands.trained: user
  commands.stand_threshold: user
  training.simulator: user
  training.armature: user
  training.joint_damping: user
  training.joint_friction: user
  training.floor_friction: user
  training.kick_mps: user
