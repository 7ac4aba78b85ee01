# @package _global_
# The bundled robot's policy for terrain, which has a height scan.
policy: ${gkjax.example:}/climb.onnx
contract: ${gkjax.example:}/climb.yaml
scene: ${gkjax.example:}/scene.xml
