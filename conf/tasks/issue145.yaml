# A teleoperation job: small commands with the arms taken over, then three punches while standing.
schema: gkjax/task/v1
seconds: 34
hold: arms
schedule:
  - [0, 0, 0, 0]
  - [2, 0.15, 0, 0]
  - [6, 0, 0, 0.2]
  - [10, 0.3, 0, 0]
  - [14, 0, 0, -0.2]
  - [18, 0.1, 0, 0]
  - [22, 0, 0.1, 0]
  - [26, 0, 0, 0]
pushes:
  - {at: [27, 30, 33], force_n: 600, duration: 0.1}
