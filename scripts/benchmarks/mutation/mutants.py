"""The ways in which one function can be made to accept. No I/O.

- A complaint (`raise`, `yield`, `+=`, or a call made for its effect) is taken out.
- A condition that leads to complaints loses each of its alternatives in turn.
- Any other condition is forced each way, and loses each of its parts in turn.
- A `return` gives the accepting value of its function's type.
"""

import ast
from collections.abc import Iterator
from copy import deepcopy
from types import CodeType
from typing import NamedTuple

#: By return annotation. A predicate may accept either way.
ACCEPTING = {
    "bool": ("True", "False"),
    "bool | None": ("True",),
    "list[str]": ("[]",),
    "Authenticity": ("Authenticity.VERIFIED",),
    "Decision": ("Decision('accepted', True, [])",),
    "Error | None": ("None",),
    "Holder": ("'run'",),
    "Outcome": ("'passed'",),
    "Status": ("'success'",),
    "Verdict": ("PROCEED",),
}

Change = tuple[ast.expr | ast.stmt, str]


class Mutant(NamedTuple):
    file: str
    #: The class, if any, and the function.
    names: tuple[str, ...]
    function: ast.FunctionDef
    node: ast.expr | ast.stmt
    replacement: str

    def __str__(self) -> str:
        old = ast.unparse(self.node)
        shown = old if len(old) <= 72 else f"{old[:69]}..."
        return f"{self.file}:{self.node.lineno}: `{shown}` -> `{self.replacement}`"

    def compiled(self) -> CodeType:
        new: ast.AST = ast.parse(self.replacement).body[0]
        if isinstance(self.node, ast.expr):
            new = ast.parse(self.replacement, mode="eval").body
        # With the memo, the copy holds the new node where the old one was.
        changed = deepcopy(self.function, {id(self.node): new})
        module = compile(ast.unparse(changed), self.file, "exec")
        return next(c for c in module.co_consts if getattr(c, "co_name", "") == changed.name)


def mutants_of(file: str, source: str, chosen: tuple[str, ...]) -> list[Mutant]:
    """Raises LookupError if a chosen function has gone, or nothing can be mutated."""
    found = [
        Mutant(file, names, function, *change)
        for names, function in _functions(ast.parse(source).body, ())
        if not chosen or function.name in chosen
        for change in dict.fromkeys(_in_block(function.body, function))
    ]
    if not found or (missing := set(chosen) - {mutant.function.name for mutant in found}):
        raise LookupError(f"{file} has no guard{f' in {min(missing)}' if found else ''}")
    return found


def _functions(
    body: list[ast.stmt], owner: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], ast.FunctionDef]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body, (*owner, node.name))
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("__"):
            yield (*owner, node.name), node


def _in_block(block: list[ast.stmt], function: ast.FunctionDef) -> Iterator[Change]:
    for node in block:
        if _is_complaint(node):
            yields = isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call)
            yield node, "yield from ()" if yields else "pass"
        elif isinstance(node, ast.If) and _only_complains(node):
            yield from _parts(node.test, (False,))
        elif isinstance(node, ast.If):
            yield from _either_way(node.test)
        elif isinstance(node, ast.Return | ast.Assign) and node.value:
            if isinstance(node, ast.Return) and function.returns:
                values = ACCEPTING.get(ast.unparse(function.returns), ())
                yield from ((node.value, v) for v in values if v != ast.unparse(node.value))
            yield from _in_value(node.value)
        for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            inner = [*getattr(part, "body", ()), *getattr(part, "orelse", ())]
            yield from _in_block(inner, function)


def _is_complaint(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Yield | ast.YieldFrom | ast.Call)
    return isinstance(node, ast.Raise | ast.AugAssign)


def _only_complains(node: ast.If) -> bool:
    """Whether taking this branch can only add to what is rejected."""
    inner = [part for statement in node.body for part in ast.walk(statement)]
    skips = any(isinstance(part, ast.Return | ast.Continue | ast.Break) for part in inner)
    return any(map(_is_complaint, inner)) and not skips


def _in_value(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.JoinedStr):
        return
    if isinstance(node, ast.IfExp):
        yield from _either_way(node.test)
    elif isinstance(node, ast.comprehension):
        for condition in node.ifs:
            yield from _either_way(condition)
    elif isinstance(node, ast.BoolOp):
        yield from _parts(node, (False, True))
    elif isinstance(node, ast.Dict):  # A table of rules, each of which must hold.
        yield from ((v, "True") for v in node.values if isinstance(v, ast.Compare | ast.BoolOp))
    for child in ast.iter_child_nodes(node):
        yield from _in_value(child)


def _either_way(test: ast.expr) -> Iterator[Change]:
    yield from ((test, "True"), (test, "False"))
    yield from _parts(test, (False, True))


def _parts(test: ast.expr, ways: tuple[bool, ...]) -> Iterator[Change]:
    """Take out each part whose loss moves `test` towards one of `ways`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _parts(test.operand, tuple(not way for way in ways))
    elif isinstance(test, ast.BoolOp):
        neutral = isinstance(test.op, ast.And)
        for part in test.values:
            if neutral in ways:
                yield part, str(neutral)
            yield from _parts(part, ways)
