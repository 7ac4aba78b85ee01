schema: gkjax/battery/v1
policy: policy.onnx
scene: scene.xml
contract: contract.yaml
task: {command: [0.5, 0, 0], seconds: 2}
success: {type: upright}
performance: {p0: 0.4, p1: 0.8}
