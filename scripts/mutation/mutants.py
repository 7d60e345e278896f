"""The ways in which a module's guards can be made to accept, found by rule. No I/O.

A rejection is a `raise`; a statement that reports, halts, refuses or checks, going by the words in
its names; or the `return` or `yield` of a complaint. In a function that has one:

- Each rejection is dropped.
- A condition that leads to one loses each of its alternatives in turn.
- A condition that leaves before one is forced to hold, and loses each of its demands in turn.

A function whose return type is in `ACCEPTING` decides something. It returns the accepting value,
and its other conditions are forced each way, because no rule can tell which way accepts. One that
does some work and returns whether it succeeded is simpler: there `return False` is the rejection.

In the packages that gather evidence, a function that returns a collection finds nothing, and a
statement that notes or searches something counts as a rejection.
In a module where none of this finds a guard, every `if` is forced each way.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

#: By return annotation. A value is used only in a module that has the names it needs.
ACCEPTING = {
    r"bool": ("True", "False"),
    r"bool \| None": ("True",),
    r"Authenticity": ("Authenticity.VERIFIED",),
    r"Code": ("_ALLOW",),
    r"Decision": ("Decision('accepted', True, [])",),
    r"(Code|Error|Fault) \| None": ("None",),
    r"Holder": ("'run'",),
    r"Outcome": ("'passed'",),
    r"Result": ("_OK",),
    r"Status": ("'success'",),
    r"Verdict( \| \w+)*": ("PROCEED",),
    r"list\[(Fault|Finding|Hit)\]": ("[]",),
}

_GATHERING = re.compile(r"/(secrets|warden|root|observe|sandbox)/")
#: In those packages, a call that has one of these names takes or passes on evidence.
_GATHERING_CALL = re.compile(
    r"_?(note|remember|sightings|conclude|decide|flush|remove_leftovers|skip|give_up"
    r"|search|hold|contents|leaks|allowed_writes|truncating|removing|unless_unreadable)"
)
_EMPTY = {"list": "[]", "set": "set()", "dict": "{}"}

#: A call whose name has one of these words rejects, or gathers the evidence for a rejection.
_REJECTING_CALL = re.compile(
    r"(^|_)(report|halt|refuse|reject|deny|denied|fail|failed|blame|blocked|leak|see|abort"
    r"|(re)?check|require|verify|validate|drain|scan|survey|settle|track|withdraw"
    r"|restrict|renounce|dumpable|prctl|syscall)(_|$)"
)
#: So does one that is given such a value.
_REJECTING_TYPE = re.compile(r"Fault|Finding|Seen|Left|Hit|Verdict|Code|Sync|RET_KILL|_NOTIFY")
#: Names of collections of complaints, and of the functions that return them.
_COMPLAINTS = re.compile(
    r"problem|finding|fault|failure|leak|lack|hit|mismatch|difference|inconsisten|contradict"
    r"|missing|reason|refus|obstacle|violation|breach"
)
#: The name of a predicate: `is_foreign`, `any_open`, `_lives`.
_QUESTION = re.compile(r"_?((is|has|any|can|may|was)(_\w+)?|[a-z]+s)")
_NO_REJECTION = ("NotImplementedError", "StopIteration", "SystemExit")

Function = ast.FunctionDef | ast.AsyncFunctionDef
#: A statement is dropped. A condition is forced to a bool. A value gives way to an expression.
Change = tuple[ast.stmt, None] | tuple[ast.expr, bool | str]


class Mutant(NamedTuple):
    file: str
    function: str
    node: ast.expr | ast.stmt
    replacement: bool | str | None
    #: Holds no file and no line, so that it outlasts a move.
    name: str

    def __str__(self) -> str:
        return f"{self.file}:{self.node.lineno}: {self.name}"


def mutants_of(file: str, module: ast.Module) -> list[Mutant]:
    known = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    guards = [(owner, _Guards(file, node, known)) for owner, node in _functions(module, "")]
    guarded = any(any(own.changes()) for _, own in guards)
    found, seen = [], Counter[str]()
    for owner, own in guards:
        for node, replacement in dict.fromkeys(own.changes() if guarded else own.branches()):
            old = ast.unparse(node)
            shown = old if len(old) <= 60 else f"{old[:57]}..."
            change = "dropped" if replacement is None else f"-> {replacement}"
            name = f"{owner}: `{shown}` {change}"
            seen[name] += 1
            name += f" #{seen[name]}" if seen[name] > 1 else ""
            found.append(Mutant(file, owner, node, replacement, name))
    return found


def _functions(parent: ast.AST, prefix: str) -> Iterator[tuple[str, Function]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Function):
            yield prefix + node.name, node
        named = isinstance(node, Function | ast.ClassDef)
        yield from _functions(node, f"{prefix}{node.name}." if named else prefix)


class _Guards:
    """The guards of one function."""

    def __init__(self, file: str, function: Function, known: set[str]) -> None:
        self._function = function
        self._returns = ast.unparse(function.returns).strip("'") if function.returns else ""
        if self._returns == "Decision" and file.startswith("probe/agents/"):
            self._returns = "ToolDecision"  # Another class than the policies', with other fields.
        self._accepting = [
            value
            for annotation, values in ACCEPTING.items()
            if re.fullmatch(annotation, self._returns)
            for value in values
            if _names(ast.parse(value), attributes=False) <= known
        ]
        works = (ast.For, ast.While, ast.Try, ast.With)
        self._attempts = (
            self._returns == "bool"
            and not _QUESTION.fullmatch(function.name)
            and any(isinstance(node, works) for node in ast.walk(function))
        )
        if self._attempts:
            self._accepting = []
        self._complains = bool(_COMPLAINTS.search(function.name))
        self._kind = self._returns.partition("[")[0]
        self._in_gatherer = bool(_GATHERING.search(file))
        self._gathers = self._in_gatherer and self._kind in (*_EMPTY, "Iterator")
        self._rejections = [node for node in _statements(function.body) if self._rejects(node)]

    def changes(self) -> Iterator[Change]:
        for node in _statements(self._function.body):
            if isinstance(node, ast.If):
                yield from self._in_branch(node)
            elif isinstance(node, ast.Return) and node.value:
                yield from self._in_return(node, node.value)
            elif node in self._rejections:
                yield node, None
            elif isinstance(node, ast.Assign) and (self._accepting or self._complains):
                yield from _in_value(node.value)
            elif isinstance(node, ast.Assign) and self._rejections:
                yield from _in_table(node.value)

    def branches(self) -> Iterator[Change]:
        for node in _statements(self._function.body):
            if isinstance(node, ast.If):
                yield from _either_way(node.test)

    def _rejects(self, node: ast.stmt) -> bool:
        match node:
            case ast.Raise():
                return _names(node).isdisjoint(_NO_REJECTION)
            case ast.Expr(ast.Yield(value) | ast.YieldFrom(value)) if value:
                worded = self._returns == "Iterator[str]" and (
                    _is_sentence(value) or isinstance(node.value, ast.YieldFrom)
                )
                return self._complains or self._gathers or worded or _is_rejecting(value)
            case ast.Expr(ast.Call(ast.Attribute(owner, "append" | "add" | "extend" | "update"))):
                return _is_complaints(owner) or _is_rejecting(node)
            case ast.Expr(ast.Call(called)) if self._in_gatherer:
                return any(map(_GATHERING_CALL.fullmatch, _names(called))) or _is_rejecting(node)
            case ast.Expr(ast.Call() | ast.Await()):
                return _is_rejecting(node)
            case ast.AugAssign(target, ast.Add() | ast.BitOr(), value):
                adds = self._complains or (self._gathers and isinstance(target, ast.Name))
                return adds or _is_complaints(target) or _is_rejecting(value)
            case ast.Return(ast.Constant(False)):
                return self._attempts
            case ast.Return(value) if value and not self._returns.startswith("bool"):
                worded = self._returns in ("str | None", "list[str]") and _is_sentence(value)
                denial = isinstance(value, ast.Name) and value.id.isupper()
                denial &= "Verdict" in self._returns and ast.unparse(value) != "PROCEED"
                return worded or denial or _is_rejecting(value)
        return False

    def _in_branch(self, node: ast.If) -> Iterator[Change]:
        then, otherwise = (
            any(inner in self._rejections for inner in _statements(block))
            for block in (node.body, node.orelse)
        )
        leaves = isinstance(node.body[-1], ast.Return | ast.Continue | ast.Break)
        skips = leaves and any(later.lineno > node.end_lineno for later in self._rejections)
        if leaves and re.search(r"\.close\(\)", ast.unparse(node.body[0])):
            yield node.test, False  # It hangs up on someone.
        elif then:
            yield from _parts(node.test, False)
        elif otherwise or skips:
            yield node.test, True
            yield from _parts(node.test, True)
        elif self._accepting or self._complains:
            yield from _either_way(node.test)

    def _in_return(self, node: ast.Return, value: ast.expr) -> Iterator[Change]:
        text = ast.unparse(value)
        if self._returns.startswith("bool"):
            ways = [way == "True" for way in self._accepting or ["True"] if way != text]
            yield from ((value, way) for way in ways)
            yield from (change for way in ways for change in _parts(value, way))
        elif self._accepting:
            yield from ((value, new) for new in self._accepting if new != text)
        elif (self._complains or self._gathers) and self._kind in _EMPTY:
            yield from ((value, new) for new in [_EMPTY[self._kind]] if new != text)
        elif node in self._rejections and self._returns.endswith("None"):
            yield value, "None"
        elif node in self._rejections and node is not self._function.body[-1]:
            yield node, None
        if self._accepting or self._complains:
            yield from _in_value(value)


def _statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement of a block that runs on Linux, but none of an inner function's."""
    for node in block:
        if platform := _platform_of(node):
            yield from _statements(taken := node.body if platform == "linux" else node.orelse)
            if taken and isinstance(taken[-1], ast.Return):
                return
        elif not isinstance(node, Function | ast.ClassDef):
            yield node
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    yield from _statements(getattr(part, field, []))


def _platform_of(node: ast.stmt) -> str | None:
    tests = {"sys.platform == 'linux'": "linux", "sys.platform != 'linux'": "other"}
    return tests.get(ast.unparse(node.test)) if isinstance(node, ast.If) else None


def _names(node: ast.AST, attributes: bool = True) -> set[str]:
    inner = list(ast.walk(node))
    names = {part.id for part in inner if isinstance(part, ast.Name)}
    return names | {part.attr for part in inner if attributes and isinstance(part, ast.Attribute)}


def _is_rejecting(node: ast.AST) -> bool:
    calls = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
    called = [_names(c.args[0] if ast.unparse(c.func) == "partial" else c.func) for c in calls]
    return any(map(_REJECTING_TYPE.fullmatch, _names(node))) or any(
        _REJECTING_CALL.search(name) for names in called for name in names
    )


def _is_complaints(node: ast.expr) -> bool:
    return any(map(_COMPLAINTS.search, _names(node)))


def _is_sentence(node: ast.expr) -> bool:
    texts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return any(isinstance(text, str) and re.search(r"\w | \w", text) for text in texts)


def _in_value(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.JoinedStr):
        return
    if isinstance(node, ast.IfExp):
        yield from _either_way(node.test)
    elif isinstance(node, ast.comprehension):
        for condition in node.ifs:
            yield from _either_way(condition)
    elif isinstance(node, ast.BoolOp) and any(isinstance(v, ast.Compare) for v in node.values):
        yield from (*_parts(node, False), *_parts(node, True))
    yield from _in_table(node)
    for child in ast.iter_child_nodes(node):
        yield from _in_value(child)


def _in_table(node: ast.AST) -> Iterator[Change]:
    """A dict of conditions is a table of rules, each of which must hold."""
    if isinstance(node, ast.Dict):
        yield from ((v, True) for v in node.values if isinstance(v, ast.Compare | ast.BoolOp))


def _either_way(test: ast.expr) -> Iterator[Change]:
    for way in (True, False):
        yield test, way
        yield from _parts(test, way)


def _parts(test: ast.expr, way: bool) -> Iterator[Change]:
    """Take out each part whose loss moves `test` towards `way`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _parts(test.operand, not way)
    elif isinstance(test, ast.BoolOp):
        for part in test.values:
            if isinstance(test.op, ast.And) == way and "platform" not in _names(part):
                yield part, way
            yield from _parts(part, way)
