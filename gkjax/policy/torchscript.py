"""TorchScript policies, translated to ONNX without PyTorch and without running their code.

An archive holds a tree of modules in `data.pkl`, and the source of their methods as text. That text is parsed, and
never compiled. The translator follows `forward` from the observation to the action, and notes each operator as an ONNX
node. A branch or a loop may depend only on constants. Whatever is not listed is refused by name.
"""

import ast
import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB
from gkjax.policy.limits import MAX_NODES
from gkjax.policy.pickles import PickledObject, StandIn
from gkjax.policy.torch_archive import TorchArchive
from gkjax.policy.torchscript_graph import GraphBuilder, ScriptTensor, SizeMismatch
from gkjax.policy.torchscript_ops import call_operator
from gkjax.policy.torchscript_recurrent import GATE_ORDER, call_recurrent_module

MAX_CODE_BYTES = MIB  # of the source files that are read

_TRIAL_WIDTH = 2**14  # wider than any observation that is only read in slices
_MAX_WIDTH_ATTEMPTS = 4
_EXPORT_INSTEAD = (
    'export it to ONNX with torch.onnx.export(module, obs, "policy.onnx", dynamo=False), '
    "with any recurrent state as inputs and outputs"
)
_STAND_INS: dict[str, StandIn] = {
    "__torch__.*": PickledObject,
    "torch.device": PickledObject,
    "torch.jit._pickle.build_*list": lambda _, args: args[0],
    "torch.jit._pickle.restore_type_tag": lambda _, args: args[0],
}
_RECURRENT_MODULES = "__torch__.torch.nn.modules.rnn."
# What following code that is damaged, or that uses an operator in an unexpected way, can raise.
_MALFORMED = (
    *(TypeError, ValueError, LookupError, AttributeError),
    *(ArithmeticError, SyntaxError, RecursionError, MemoryError),
)

_Scope = dict[str, Any]  # the variables of one call, by name
_Translation = tuple[GraphBuilder, ScriptTensor]  # the graph, and the action in it


@dataclass(frozen=True)
class _Global:
    """A global name, such as `torch.linear`."""

    dotted: str


@dataclass(frozen=True)
class _Method:
    """A method of one of the archive's modules."""

    module: PickledObject
    name: str


class _SourceCode:
    """The classes and functions in an archive, as syntax trees. A file is parsed when it is first needed."""

    def __init__(self, archive: TorchArchive) -> None:
        self._archive = archive
        self._bytes_read = 0
        self._definitions_by_file: dict[str, dict[str, ast.stmt]] = {}
        self._members_by_class: dict[str, dict[str, ast.AST]] = {}

    def definition(self, dotted: str) -> ast.stmt:
        """Return the class or function with a name such as `__torch__.torch.nn.functional.elu`."""
        module, _, name = dotted.rpartition(".")
        file = f"code/{module.replace('.', '/')}.py"
        if file not in self._definitions_by_file:
            self._definitions_by_file[file] = self._parse(file)
        return self._definitions_by_file[file][name]

    def members(self, dotted: str) -> dict[str, ast.AST]:
        """Return a class's methods, and the expressions of its constants, by name."""
        if dotted not in self._members_by_class:
            members: dict[str, ast.AST] = {}
            for node in getattr(self.definition(dotted), "body", ()):
                match node:
                    case ast.FunctionDef(name=name):
                        members[name] = node
                    case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                        members[name] = value
            self._members_by_class[dotted] = members
        return self._members_by_class[dotted]

    def _parse(self, file: str) -> dict[str, ast.stmt]:
        text = self._archive.read(file, MAX_CODE_BYTES)
        self._bytes_read += len(text)
        if self._bytes_read > MAX_CODE_BYTES:
            raise Unsupported(f"its code is over the limit of {MAX_CODE_BYTES // MIB} MiB")
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body
        return {node.name: node for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)}


class _Translator:
    """Follows TorchScript code. A tensor stands for a value in the graph, and any other value is computed at once."""

    def __init__(self, code: _SourceCode, constants: Any, obs_width: int) -> None:
        self.graph = GraphBuilder(obs_width)
        self._code = code
        self._constants = constants
        self._steps = 0

    def call(self, called: Any, args: list[Any], keywords: _Scope) -> Any:
        """Follow the call of a method, of one of the archive's functions, or of an operator."""
        match called:
            case _Method(module, name):
                kind = module.name.rpartition(".")[2]
                if module.name.startswith(_RECURRENT_MODULES) and kind in GATE_ORDER and name == "forward__0":
                    attribute = functools.partial(self._attribute, module)
                    return call_recurrent_module(self.graph, kind, attribute, *args, **keywords)
                return self._call_function(self._code.members(module.name)[name], [module, *args], keywords)
            case _Global("torch.append") if isinstance(args[0], list):
                return args[0].append(args[1])
            case _Global("getattr"):
                return self._attribute(*args)
            case _Global("print" | "torch.device" | "ops.prim.device" | "ops.prim.dtype"):
                return None  # nothing is printed, and every tensor is of floats on one device
            case _Global("int" | "ops.prim.NumToTensor") if isinstance(args[0], int):
                return args[0]  # tracing passes a size through a tensor and back
            case _Global("float") if isinstance(args[0], int | float):
                return float(args[0])
            case _Global("range"):
                return range(*args)
            case _Global(dotted) if dotted.startswith("__torch__."):
                return self._call_function(self._code.definition(dotted), args, keywords)
            case _Global(dotted) if dotted.startswith("torch."):
                return call_operator(self.graph, dotted.removeprefix("torch."), args, keywords)
        raise Unsupported(f"it calls {called.dotted:.60}")

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_NODES:
            raise Unsupported(f"its forward is over the limit of {MAX_NODES:,} expressions")

    def _from_pickle(self, value: Any) -> Any:
        """Return a pickled value with its arrays as tensors. An array is the same tensor wherever it is met."""
        self._count_step()
        if isinstance(value, list | tuple):
            return [self._from_pickle(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        return self.graph.buffer(value)

    def _attribute(self, owner: Any, name: str) -> Any:
        if owner == _Global("CONSTANTS"):  # they are called c0, c1 and so on
            return self._from_pickle(self._constants[int(name.removeprefix("c"))])
        if isinstance(owner, _Global):
            return _Global(f"{owner.dotted}.{name}")
        if name == "training":  # a policy runs as it does after `.eval()`
            return False
        if name in owner.state:
            return self._from_pickle(owner.state[name])
        member = self._code.members(owner.name)[name]
        if isinstance(member, ast.FunctionDef):
            return _Method(owner, name)
        return self._evaluate(member, {})

    def _call_function(self, definition: Any, args: list[Any], keywords: _Scope) -> Any:
        names = [argument.arg for argument in definition.args.args]
        scope = {}
        for name, default in zip(reversed(names), reversed(definition.args.defaults)):
            scope[name] = self._evaluate(default, {})
        scope.update(zip(names, args))
        scope.update(keywords)
        if scope.keys() != set(names):
            raise Unsupported(f"its {definition.name:.40} takes {', '.join(names[1:]):.80} and not one observation")
        *body, last = definition.body  # TorchScript rewrites every function so that it has one return, at its end
        self._run_block(body, scope)
        if not isinstance(last, ast.Return):
            raise ValueError("a function has no return")
        return self._evaluate(last.value, scope)

    def _run_block(self, body: list[ast.stmt], scope: _Scope) -> None:
        for statement in body:
            self._count_step()
            match statement:
                case ast.Assign(targets=[target], value=value):
                    self._assign(target, self._evaluate(value, scope), scope)
                case ast.AnnAssign(target=name, value=ast.expr() as value):
                    self._assign(name, self._evaluate(value, scope), scope)
                case ast.If():
                    self._run_branch(statement, scope)
                case ast.For(target=variable, iter=items, orelse=[]):
                    self._run_loop(variable, self._evaluate(items, scope), statement.body, scope)
                case ast.Expr(value=value):
                    self._evaluate(value, scope)
                case ast.Pass():
                    pass
                case _:
                    raise _unsupported_statement(statement)

    def _run_branch(self, statement: ast.If, scope: _Scope) -> None:
        condition = self._evaluate(statement.test, scope)
        if not isinstance(condition, bool):
            raise _unsupported_statement(statement)
        self._run_block(statement.body if condition else statement.orelse, scope)

    def _run_loop(self, variable: ast.expr, items: Any, body: list[ast.stmt], scope: _Scope) -> None:
        for item in items:
            self._assign(variable, item, scope)
            self._run_block(body, scope)

    def _assign_attribute(self, owner: Any, name: str, value: Any) -> None:
        """A module's tensors can be state. Its plain values cannot, since they decide branches and shapes."""
        old = owner.state[name]
        if not isinstance(old, np.ndarray) or not isinstance(value, ScriptTensor):
            raise Unsupported(f"it changes self.{name:.40}, which is not a tensor")
        self.graph.replace_buffer(old, value)

    def _assign(self, target: ast.expr, value: Any, scope: _Scope) -> None:
        self._count_step()
        match target:
            case ast.Name(id=name):
                scope[name] = value
            case ast.Tuple(elts=targets):
                for part, item in zip(targets, value, strict=True):
                    self._assign(part, item, scope)
            case ast.Attribute(value=owner, attr=name):
                self._assign_attribute(self._evaluate(owner, scope), name, value)
            case _:
                raise Unsupported(f"its code assigns to {ast.unparse(target):.60}")

    def _evaluate(self, expression: Any, scope: _Scope) -> Any:
        self._count_step()
        match expression:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return scope.get(name, math.inf if name == "inf" else _Global(name))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._evaluate(operand, scope)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return [self._evaluate(item, scope) for item in items]
            case ast.Subscript(value=container, slice=index):
                return self._evaluate(container, scope)[self._evaluate(index, scope)]
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self._evaluate(owner, scope), name)
            case ast.Call(func=ast.Name(id="annotate" | "unchecked_cast"), args=[_, inner]):
                return self._evaluate(inner, scope)
            case ast.Call(func=function, args=args, keywords=keywords):
                called = self._evaluate(function, scope)
                values = [self._evaluate(arg, scope) for arg in args]
                named = {str(keyword.arg): self._evaluate(keyword.value, scope) for keyword in keywords}
                return self.call(called, values, named)
        raise Unsupported(f"its code has `{ast.unparse(expression):.60}`")


def _unsupported_statement(statement: ast.stmt) -> Unsupported:
    first_line = ast.unparse(statement).splitlines()[0]
    return Unsupported(f"its code has `{first_line:.60}`")


def _translate_at(width: int, module: PickledObject, code: _SourceCode, constants: Any) -> _Translation:
    """Follow `forward` for an observation of one width. Of a tuple that it returns, the first part is the action."""
    translator = _Translator(code, constants, width)
    action = translator.call(_Method(module, "forward"), [translator.graph.obs], {})
    if isinstance(action, list) and action:
        action = action[0]
    if not isinstance(action, ScriptTensor):
        raise Unsupported("its forward returns something other than a tensor")
    return translator.graph, translator.graph.elementwise("Identity", action)


def _solve_for_width(attempt: Callable[[int], _Translation], width: int, mismatch: SizeMismatch) -> int:
    """Return the width at which a mismatch vanishes. A second attempt shows how fast it grows with the width."""
    try:
        attempt(2 * width)
    except SizeMismatch as second:
        growth = second.excess - mismatch.excess
        if growth and not second.is_remainder:
            solution = width - round(mismatch.excess * width / growth)
            if solution > 0:
                return solution
    raise mismatch


def _translate_at_own_width(attempt: Callable[[int], _Translation]) -> _Translation:
    """Find the width of the observation, which TorchScript does not store, and translate for that.

    The first attempt takes an observation that is far too wide. The first layer that it does not fit says by how much.
    If every layer fits, the code only takes slices of the observation, and the last column that it reads ends it.
    """
    width = _TRIAL_WIDTH
    for _ in range(_MAX_WIDTH_ATTEMPTS):
        try:
            graph, _ = attempt(width)
        except SizeMismatch as mismatch:
            if not mismatch.is_remainder:
                return attempt(_solve_for_width(attempt, width, mismatch))
            width -= mismatch.excess
        else:
            if 0 < graph.columns_read < width / 2:
                return attempt(graph.columns_read)
            break
    raise Unsupported("no layer fixes the width of its observation")


def translate(content: bytes) -> onnx.ModelProto:
    """Return the ONNX model of a TorchScript archive. The buffers that `forward` changes become recurrent state."""
    archive = TorchArchive(content, "TorchScript")
    module = archive.load("data", _STAND_INS)
    if not isinstance(module, PickledObject):
        raise InvalidInput("TorchScript: data.pkl: it holds no module; save it again with torch.jit.save")
    constants = archive.load("constants", _STAND_INS)
    attempt = functools.partial(_translate_at, module=module, code=_SourceCode(archive), constants=constants)
    try:
        graph, action = _translate_at_own_width(attempt)
        return graph.model(action)
    except Unsupported as error:
        cause = str(error)
    except _MALFORMED as error:
        cause = f"its code cannot be followed ({type(error).__name__}: {error!s:.80})"
    raise Unsupported(f"a TorchScript policy that gkjax cannot read: {cause}; {_EXPORT_INSTEAD}")
