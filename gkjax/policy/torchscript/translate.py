"""Following a module's `forward` from the observation to the action, and noting each operator as an ONNX node.

There are no loops, and a branch may depend on constants alone. Whatever is not listed is refused by name.
"""

import ast
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.policy.limits import MAX_NODES
from gkjax.policy.pickles import Instance, StandIn
from gkjax.policy.torch_archive import TorchArchive
from gkjax.policy.torchscript import operators
from gkjax.policy.torchscript.builder import Builder, Tensor
from gkjax.policy.torchscript.recurrent import GATES, recur
from gkjax.policy.torchscript.sources import Sources

EXPORT = (
    'export it to ONNX with torch.onnx.export(module, obs, "policy.onnx", dynamo=False), '
    "with any recurrent state as inputs and outputs"
)
_STAND_INS: dict[str, StandIn] = {
    "__torch__.*": Instance,
    "torch.device": Instance,
    "torch.jit._pickle.build_*list": lambda _, args: args[0],
    "torch.jit._pickle.restore_type_tag": lambda _, args: args[0],
}
_MALFORMED = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, SyntaxError, RecursionError)
Scope = dict[str, Any]


@dataclass(frozen=True)
class _Name:
    """A global, such as `torch.linear`."""

    dotted: str


@dataclass(frozen=True)
class _Method:
    module: Instance
    name: str


class _Translator:
    def __init__(self, archive: TorchArchive) -> None:
        self.graph, self._sources = Builder(), Sources(archive)
        self._constants = archive.load("constants", _STAND_INS)
        self._tensors: dict[int, Tensor] = {}
        self._steps = 0

    def _spend(self) -> None:
        self._steps += 1
        if self._steps > MAX_NODES:
            raise Unsupported(f"its forward is over the limit of {MAX_NODES:,} expressions")

    def _stored(self, value: Any) -> Any:
        """A value from a pickle. An array is the same tensor wherever it is met."""
        self._spend()
        if isinstance(value, list | tuple):
            return [self._stored(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        if id(value) not in self._tensors:
            self._tensors[id(value)] = self.graph.store(value)
        return self._tensors[id(value)]

    def attribute(self, owner: Any, name: str) -> Any:
        if owner == _Name("CONSTANTS"):
            return self._stored(self._constants[int(name.removeprefix("c"))])
        if isinstance(owner, _Name):
            return _Name(f"{owner.dotted}.{name}")
        if name == "training":  # a policy is run as after `.eval()`
            return False
        if name in owner.state:
            return self._stored(owner.state[name])
        member = self._sources.members(owner.name)[name]
        return _Method(owner, name) if isinstance(member, ast.FunctionDef) else self._value(member, {})

    def call(self, called: Any, args: list[Any], keywords: Scope) -> Any:
        match called:
            case _Method(module, name):
                kind = module.name.rpartition(".")[2]
                if module.name.startswith("__torch__.torch.nn.modules.rnn.") and kind in GATES and name == "forward__0":
                    return recur(self.graph, kind, functools.partial(self.attribute, module), *args, **keywords)
                return self._function(self._sources.members(module.name)[name], [module, *args], keywords)
            case _Name("getattr"):
                return self.attribute(*args)
            case _Name(dotted) if dotted.startswith("__torch__."):
                return self._function(self._sources.definition(dotted), args, keywords)
            case _Name(dotted) if dotted.startswith("torch."):
                return operators.apply(self.graph, dotted.removeprefix("torch."), args, keywords)
        raise Unsupported(f"it calls {called.dotted:.60}")

    def _function(self, definition: Any, args: list[Any], keywords: Scope) -> Any:
        names = [argument.arg for argument in definition.args.args]
        defaults = {n: self._value(d, {}) for n, d in zip(names[::-1], definition.args.defaults[::-1])}
        scope = defaults | dict(zip(names, args)) | keywords
        if scope.keys() != set(names):
            raise Unsupported(f"its {definition.name:.40} takes {', '.join(names[1:]):.80} and not one observation")
        *body, last = definition.body
        self._block(body, scope)
        if not isinstance(last, ast.Return):
            raise ValueError("a function has no return")
        return self._value(last.value, scope)

    def _block(self, body: list[ast.stmt], scope: Scope) -> None:
        for node in body:
            self._spend()
            match node:
                case ast.Assign(targets=[target], value=value):
                    self._bind(target, self._value(value, scope), scope)
                case ast.AnnAssign(target=name, value=ast.expr() as value):
                    self._bind(name, self._value(value, scope), scope)
                case ast.If(test=test) if isinstance(holds := self._value(test, scope), bool):
                    self._block(node.body if holds else node.orelse, scope)
                case ast.Expr(value=value):
                    self._value(value, scope)
                case ast.Pass():
                    pass
                case _:
                    raise Unsupported(f"its code has `{ast.unparse(node).splitlines()[0]:.60}`")

    def _bind(self, target: ast.expr, value: Any, scope: Scope) -> None:
        self._spend()
        match target:
            case ast.Name(id=name):
                scope[name] = value
            case ast.Tuple(elts=parts):
                for part, item in zip(parts, value, strict=True):
                    self._bind(part, item, scope)
            case _:
                raise Unsupported(f"its code assigns to {ast.unparse(target):.60}")

    def _value(self, node: Any, scope: Scope) -> Any:
        self._spend()
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return scope.get(name, math.inf if name == "inf" else _Name(name))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand, scope)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return [self._value(part, scope) for part in parts]
            case ast.Subscript(value=whole, slice=index):
                return self._value(whole, scope)[self._value(index, scope)]
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self._value(owner, scope), name)
            case ast.Call(func=ast.Name(id="annotate" | "unchecked_cast"), args=[_, inner]):
                return self._value(inner, scope)
            case ast.Call(func=called, args=args, keywords=keywords):
                function, given = self._value(called, scope), [self._value(arg, scope) for arg in args]
                return self.call(function, given, {str(k.arg): self._value(k.value, scope) for k in keywords})
        raise Unsupported(f"its code has `{ast.unparse(node):.60}`")


def translate(content: bytes) -> onnx.ModelProto:
    """The ONNX model of a TorchScript archive, whose state is the buffers that `forward` writes to."""
    archive = TorchArchive(content, "TorchScript")
    module = archive.load("data", _STAND_INS)
    if not isinstance(module, Instance):
        raise InvalidInput("TorchScript: data.pkl: it holds no module; save it again with torch.jit.save")
    translator = _Translator(archive)
    try:
        action = translator.call(_Method(module, "forward"), [translator.graph.obs], {})
        if not isinstance(action, Tensor):
            raise Unsupported("its forward returns something other than one tensor")
        return translator.graph.model(action)
    except Unsupported as error:
        cause = str(error)
    except (*_MALFORMED, MemoryError) as error:
        cause = f"its code cannot be followed ({type(error).__name__}: {error!s:.80})"
    raise Unsupported(f"a TorchScript policy that gkjax cannot read: {cause}; {EXPORT}")
