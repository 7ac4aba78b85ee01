# MuJoCo Playground's G1 joystick policy, on that project's own flat-terrain scene.
schema: gkjax/contract/v1
joints: scene
keyframe: knees_bent
default_pose: scene
kp: scene
kd: scene
drive: scene
policy_dt: 0.02
imu: imu_in_pelvis
action: {scale: 0.5}
terms:
  base_lin_vel:
  base_ang_vel:
  projected_gravity:
  velocity_commands:
  joint_pos_rel:
  joint_vel_rel:
  last_action:
  gait_phase: {period: 0.6666667, columns: [cos, sin], phases: [0, 0.5], read_first: true}
