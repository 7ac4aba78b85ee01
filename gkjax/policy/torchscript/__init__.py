"""TorchScript policies, translated to ONNX without PyTorch and without running their code."""

from gkjax.policy.torchscript.translate import translate

__all__ = ["translate"]
