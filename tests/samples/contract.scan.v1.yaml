schema: gkjax/contract/v1
joints: [left_hip, right_hip]
policy_dt: 0.02
default_pose: 0
kp: 40
kd: 1
action: {scale: 0.25}
terms:
  joint_pos_rel:
  height_scan: {size: [1.6, 1.0], resolution: 0.1, ordering: yx, origin: [0, 0, 20], offset: 0.5, body: torso, clip: [-1, 1]}
