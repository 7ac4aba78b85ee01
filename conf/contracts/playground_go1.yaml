# MuJoCo Playground's Go1 joystick policy, on that project's own flat-terrain scene.
schema: gkjax/contract/v1
joints: scene
keyframe: home
default_pose: scene
kp: scene
kd: scene
drive: scene
policy_dt: 0.02
imu: imu
action: {scale: 0.5}
terms:
  base_lin_vel:
  base_ang_vel:
  projected_gravity:
  joint_pos_rel:
  joint_vel_rel:
  last_action:
  velocity_commands:
