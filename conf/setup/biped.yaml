# @package _global_
# The bundled robot.
policy: ${gkjax.example:}/policy.onnx
contract: ${gkjax.example:}/contract.yaml
scene: ${gkjax.example:}/scene.xml
