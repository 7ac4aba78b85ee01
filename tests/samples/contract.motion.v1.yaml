schema: gkjax/contract/v1
joints: [hip, knee]
policy_dt: 0.02
default_pose: 0
kp: 40
kd: 1
action: {scale: 0.25}
terms:
  motion_command: {ahead: [0, 5]}
  motion_anchor_ori_b:
  motion_phase:
motion: {file: clip.csv, fps: 30, quat_order: wxyz, columns: [knee, hip], sdk_order: [hip, knee], anchor: torso,
  align: true, start_s: 1, end_s: 3}
