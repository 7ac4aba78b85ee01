schema: gkjax/task/v1
seconds: 8
schedule:
  - [0, 0, 0, 0]
  - [2, 0.2, 0, 0]
  - [2.5, 0.4, 0, 0]
hold: "*_hip_yaw_joint"
pushes:
  - {at: 3, force_n: [10, 20], duration: 0.08, body: torso}
  - {at: [4], kick: [0.1, 0, 0]}
