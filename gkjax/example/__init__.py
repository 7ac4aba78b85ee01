"""The bundled biped: a scene, a policy and its contract. scripts/train_biped.py trains the policy."""

from pathlib import Path

_FOLDER = Path(__file__).parent
POLICY = _FOLDER / "policy.onnx"
CONTRACT = _FOLDER / "contract.yaml"
SCENE = _FOLDER / "scene.xml"
