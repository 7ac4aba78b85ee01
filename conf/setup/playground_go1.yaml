# @package _global_
# MuJoCo Playground's Go1 joystick policy and scene, once you have put them in GKJAX_DATA/playground.
policy: ${gkjax.data:}/playground/go1_policy.onnx
contract: ${hydra:runtime.config_sources.1.path}/contracts/playground_go1.yaml
scene: ${gkjax.data:}/playground/go1_scene.xml
