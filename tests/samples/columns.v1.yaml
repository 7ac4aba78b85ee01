schema: gkjax/columns/v1
joints: [hip, knee]
time: 0
joint_pos: "q{i}"
joint_vel: "3:5"
target: [hip_target, knee_target]
kp: kp
