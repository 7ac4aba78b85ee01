# @package _global_
# MuJoCo Playground's G1 joystick policy and scene, once you have put them in GKJAX_DATA/playground.
policy: ${gkjax.data:}/playground/g1_policy.onnx
contract: ${hydra:runtime.config_sources.1.path}/contracts/playground_g1.yaml
scene: ${gkjax.data:}/playground/g1_scene.xml
