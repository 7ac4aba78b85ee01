"""The bundled biped: a scene, policies that walk, dance and climb, each with its contract.

scripts/train_biped.py trains the policies, and scripts/biped_dance.py makes the dance's clip.
"""

from pathlib import Path

_FOLDER = Path(__file__).parent
POLICY = _FOLDER / "policy.onnx"
CONTRACT = _FOLDER / "contract.yaml"
SCENE = _FOLDER / "scene.xml"
DANCE_POLICY = _FOLDER / "dance.onnx"
DANCE_CONTRACT = _FOLDER / "dance.yaml"
DANCE_CLIP = _FOLDER / "dance.csv"
CLIMB_POLICY = _FOLDER / "climb.onnx"
CLIMB_CONTRACT = _FOLDER / "climb.yaml"
