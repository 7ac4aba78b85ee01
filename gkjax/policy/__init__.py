"""Policy files in, pure JAX functions out. Importing this package imports neither JAX nor ONNX.

An ONNX file takes these steps, which `load` starts:

1. `onnx_file` reads and checks it. A TorchScript archive is first translated to ONNX by `torchscript`.
2. `interface` finds which inputs and outputs are the observation, the action and the recurrent state.
   `encoder` takes both steps, and joins an encoder in a second file to the policy.
3. `graph` turns the nodes into a function, from the operators in `ops`.
4. `convert` wraps that as a `Policy`, and checks it against onnxruntime, which `reference` runs.

`sb3`, `vec_normalize` and `callback` make the policies of Gymnasium environments. `pickles` and `torch_archive` read
PyTorch's files without running any code from them.
"""

from gkjax.policy.load import load_policy
from gkjax.policy.policy import Carry, Policy

__all__ = ["Carry", "Policy", "load_policy"]
