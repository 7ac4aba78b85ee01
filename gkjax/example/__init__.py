"""The bundled biped: a scene, a policy that walks and one that dances, each with its contract.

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
