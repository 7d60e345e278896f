"""Compile a module with all its mutants in it, each behind a switch, and with crashes noted."""

import ast
import marshal
from collections import defaultdict
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path
from types import CodeType

from scripts.mutation.mutants import Mutant

#: The name under which `switch` is copied to the top of the tree.
SWITCH = "_mutation_switch"
#: The header of bytecode that Python loads without comparing it to its source (PEP 552).
_UNCHECKED = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


def compiled(file: str, module: ast.Module, mutants: dict[int, Mutant]) -> CodeType:
    """`mutants` are those of `module`, by their number on the board. It changes `module`."""
    _Switches(mutants).visit(module)
    first = 0 if ast.get_docstring(module) is None else 1
    first += sum(getattr(node, "module", None) == "__future__" for node in module.body)
    module.body.insert(first, ast.Import([ast.alias(SWITCH)]))
    return compile(ast.fix_missing_locations(module), file, "exec")


def install(source: Path, code: CodeType) -> None:
    """Only the bytecode changes, so that tests which read the source still pass."""
    cached = Path(cache_from_source(str(source)))
    cached.parent.mkdir(exist_ok=True)
    cached.write_bytes(_UNCHECKED + marshal.dumps(code))


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(SWITCH, ast.Load()), name, ast.Load()), [*arguments], [])


class _Switches(ast.NodeTransformer):
    def __init__(self, mutants: dict[int, Mutant]) -> None:
        self._at = defaultdict(list)
        for number, mutant in mutants.items():
            self._at[mutant.node].append((ast.Constant(number), mutant.replacement))

    def visit(self, node: ast.AST) -> ast.AST:
        new = super().visit(node)
        for number, replacement in self._at.get(node, ()):
            if replacement is None:
                new = ast.If(_call("keeps", number), [new], [])
            elif isinstance(replacement, bool):
                new = _call("force", number, new, ast.Constant(replacement))
            else:
                new = _call("replace", number, new, ast.parse(replacement, mode="eval").body)
            ast.copy_location(new, node)
        return new

    def visit_Try(self, node: ast.Try) -> ast.Try:
        self.generic_visit(node)
        caught = [ast.unparse(handler.type) if handler.type else "" for handler in node.handlers]
        for kind, handler in zip(caught, node.handlers, strict=True):
            if kind in ("", "Exception", "BaseException"):
                handler.body.insert(0, ast.Expr(_call("caught")))
        # A forked process, such as the warden, ends like this and takes its exception with it.
        if "" not in caught and any("os._exit" in ast.unparse(last) for last in node.finalbody):
            body = [ast.Expr(_call("crash")), ast.Raise()]
            node.handlers.append(ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, body))
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if node.args and getattr(node.args[0], "attr", "") == "UNEXPECTED_FAILURE":
            node.args[0] = _call("crash", node.args[0])
        return node
