"""The definitions in a TorchScript archive, as syntax trees. The text is parsed and never compiled."""

import ast
import warnings

from gkjax.core.errors import Unsupported
from gkjax.core.files import MIB
from gkjax.policy.torch_archive import TorchArchive

MAX_CODE_BYTES = MIB  # of the files that are read


class Sources:
    def __init__(self, archive: TorchArchive) -> None:
        self._archive, self._bytes = archive, 0
        self._files: dict[str, dict[str, ast.stmt]] = {}
        self._members: dict[str, dict[str, ast.AST]] = {}

    def definition(self, dotted: str) -> ast.stmt:
        """The class or function with a name such as `__torch__.torch.nn.functional.elu`."""
        module, _, name = dotted.rpartition(".")
        if (file := f"code/{module.replace('.', '/')}.py") not in self._files:
            text = self._archive.read(file, MAX_CODE_BYTES)
            self._bytes += len(text)
            if self._bytes > MAX_CODE_BYTES:
                raise Unsupported(f"its code is over the limit of {MAX_CODE_BYTES // MIB} MiB")
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(text).body
            self._files[file] = {node.name: node for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
        return self._files[file][name]

    def members(self, dotted: str) -> dict[str, ast.AST]:
        """A class's methods, and the values of its constants."""
        if dotted not in self._members:
            found = self._members[dotted] = {}
            for node in getattr(self.definition(dotted), "body", ()):
                match node:
                    case ast.FunctionDef(name=name):
                        found[name] = node
                    case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                        found[name] = value
        return self._members[dotted]
