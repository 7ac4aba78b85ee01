# @package _global_
# The bundled robot's motion tracker.
policy: ${gkjax.example:}/dance.onnx
contract: ${gkjax.example:}/dance.yaml
scene: ${gkjax.example:}/scene.xml
