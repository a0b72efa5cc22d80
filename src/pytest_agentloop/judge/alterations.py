"""Wrong versions of the changed code, which good tests notice: small mutants, and functions that do nothing."""

import ast
import itertools
import re
from collections.abc import Iterable, Iterator

from ..project import units
from ..text import headline
from ..worker.protocol import Alteration, Replacement
from .change import Change, Touched
from .findings import Mutant

MOST_MUTANTS = 300
_SWAPS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
}
# Wording, types and decorators are rarely part of a spec.
_LEFT_ALONE = (ast.JoinedStr, ast.Assert, ast.Import, ast.ImportFrom, ast.pattern)
_UNCHANGED_FIELDS = ("annotation", "returns", "decorator_list", "exc", "cause", "type_params")
# Tools write these, and tests run them only to build a database.
_MIGRATION = re.compile(r"(^|/)(migrations|alembic)/")
_RUNS_NO_CODE = (ast.Global, ast.Nonlocal, ast.Try, ast.Pass)


def mutants(change: Change) -> list[Mutant]:
    """One of each line first, so that a short time is spread over the whole change."""
    by_line: dict[tuple[str, int], list[Mutant]] = {}
    changed = {path: set(lines) for path, lines in change.lines.items()}
    for function in (each for each in change.touched if not _MIGRATION.search(each.path)):
        for statement, node in _walk(_body(function), None):
            if node.lineno in changed[function.path] and len(by_line) < MOST_MUTANTS:
                found = by_line.setdefault((function.path, node.lineno), [])
                found += (_mutant(function, statement, node, text) for text in _variants(node))
    return [mutant for row in itertools.zip_longest(*by_line.values()) for mutant in row if mutant][:MOST_MUTANTS]


def _mutant(function: Touched, statement: ast.stmt | ast.expr, node: ast.stmt | ast.expr, text: str) -> Mutant:
    old, new, line = (headline(each, 100) for each in (ast.unparse(node), text, ast.unparse(statement)))
    description = f"{function.path}:{node.lineno}, in {function.name}: `{old}` became `{new}`"
    if old != line:
        description += f" in `{line}`"
    lines = list(range(statement.lineno, units.last_line(node) + 1))
    return Mutant(description, Alteration({function.path: [_replacing(node, node, text)]}, {function.path: lines}))


def emptied(functions: Iterable[Touched]) -> Alteration:
    """These functions return None at once. A generator stays one."""
    alteration = Alteration({}, {})
    for function in functions:
        body = _body(function)
        yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for _, node in _walk(body, None, nested=False))
        text = "None" if isinstance(function.node, ast.Lambda) else "return; yield" if yields else "return"
        alteration.replacements.setdefault(function.path, []).append(_replacing(body[0], body[-1], text))
        alteration.lines.setdefault(function.path, []).extend(range(body[0].lineno, units.last_line(body[-1]) + 1))
    return alteration


def statements(change: Change) -> dict[str, list[int]]:
    """The changed lines, inside functions, on which a statement starts."""
    found: dict[str, list[int]] = {}
    for function in change.touched:
        found.setdefault(function.path, []).extend(starts(function))
    return {path: sorted(set(lines).intersection(change.lines[path])) for path, lines in found.items()}


def starts(function: Touched) -> set[int]:
    inside = (node for part in _body(function) for node in ast.walk(part) if isinstance(node, ast.stmt))
    running = (node for node in inside if not isinstance(node, _RUNS_NO_CODE) and not _is_only_text(node))
    return {node.lineno for node in running}


def _is_only_text(node: ast.stmt) -> bool:
    is_declaration = isinstance(node, ast.AnnAssign) and not node.value
    return is_declaration or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _body(function: Touched) -> list[ast.stmt] | list[ast.expr]:
    if isinstance(function.node, ast.Lambda):
        return [function.node.body]
    return function.node.body[1:] if ast.get_docstring(function.node) is not None else function.node.body


def _replacing(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr, text: str) -> Replacement:
    line = first.lineno if isinstance(first, ast.expr) else units.first_line(first)
    padding = "\n" * (units.last_line(last) - line)
    padded = f"({text}{padding})" if isinstance(first, ast.expr) else text + padding
    return Replacement(line, first.col_offset, units.last_line(last), last.end_col_offset or 0, padded)


def _walk(
    nodes: Iterable[object], statement: ast.stmt | ast.expr | None, *, nested: bool = True
) -> Iterator[tuple[ast.stmt | ast.expr, ast.stmt | ast.expr]]:
    """Each statement and expression, with the statement that it is part of."""
    for node in nodes:
        if not isinstance(node, ast.AST) or isinstance(node, _LEFT_ALONE):
            continue
        if not nested and isinstance(node, units.Definition | ast.Lambda):
            continue
        if isinstance(node, ast.stmt | ast.expr):
            own = node if isinstance(node, ast.stmt) or statement is None else statement
            yield own, node
        else:
            own = statement  # type: ignore[assignment]
        for name, value in ast.iter_fields(node):
            if name not in _UNCHANGED_FIELDS:
                yield from _walk(value if isinstance(value, list) else [value], own, nested=nested)


def _variants(node: ast.AST) -> Iterator[str]:
    def swapped(**fields: object) -> str:
        return ast.unparse(type(node)(**{**dict(ast.iter_fields(node)), **fields}))

    match node:
        case ast.Compare(ops=[first, *rest]):
            yield swapped(ops=[_SWAPS[type(first)](), *rest])
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in _SWAPS:
            yield swapped(op=_SWAPS[type(op)]())
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield ast.unparse(operand)
        case ast.Constant(value=bool(value)):
            yield str(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield str(value + 1)
        case ast.Call(func=ast.Attribute(value=ast.Call() | ast.Subscript() as receiver)):
            yield ast.unparse(receiver)
        case ast.Raise() | ast.Break() | ast.Continue() | ast.Expr(value=ast.Call()) if "log" not in ast.unparse(node):
            yield "pass"
        case ast.Return(value=ast.expr() as value) if ast.unparse(value) not in ("None", "NotImplemented", "False"):
            yield "return None"
