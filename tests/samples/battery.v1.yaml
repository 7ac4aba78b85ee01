schema: gkjax/battery/v1
scene: ../../gkjax/example/scene.xml
contract: ../../gkjax/example/contract.yaml
task: {command: [0.5, 0, 0], seconds: 2}
success: {type: upright}
performance: {p0: 0.8, p1: 0.95, alpha: 0.05, beta: 0.05, n_max: 50}
safety:
  n_episodes: 4
  limits: {torque: {"*_knee_joint": 40.5}}
regression: {baseline: ../../gkjax/example/policy.onnx, n_pairs: 30, margin: 0.1, metric: tracking}
adversarial: {budgets: {push: 10, gyro: 0.1}, n_episodes: 20, timesteps: 100000}
