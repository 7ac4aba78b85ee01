"""Reference motions: the clips that dance and kick policies track.

- `clips` reads a clip from a CSV, an NPZ or an ONNX file.
- `skeleton` finds where a robot's bodies are from its joint angles.
- `playback` joins a clip, a skeleton and a contract, and computes what the policy is told of the clip.
- `evidence` compares the way in which a clip is played with the clip itself, and with what the policy saw in training.

Nothing here loads MuJoCo or JAX, so a trace can be checked without them.
"""
