"""Small wrong versions of the changed lines, which good tests notice."""

import ast
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..text import headline
from ..workspace import units
from .change import Change, Function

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
_LEFT_ALONE = (ast.JoinedStr, ast.Assert, ast.Import, ast.ImportFrom)
_UNCHANGED_FIELDS = ("annotation", "returns", "decorator_list", "exc", "cause", "type_params")


@dataclass(frozen=True)
class Mutant:
    path: str
    node: ast.expr | ast.stmt
    replacement: str
    line: str

    def source(self, text: str) -> str:
        return _replaced(text, self.node, self.replacement)

    def __str__(self) -> str:
        old, new = (headline(text, 80) for text in (ast.unparse(self.node), self.replacement))
        return f"{self.path}:{self.node.lineno}: `{old}` became `{new}`" + f" in `{self.line}`" * (old != self.line)


def mutants(change: Change, paths: Iterable[str]) -> list[Mutant]:
    """One of each line first, so that a short time is spread over the whole change."""
    by_line: dict[tuple[str, int], list[Mutant]] = {}
    for path in paths:
        changed, lines = set(change.lines[path]), change.texts[path][1].split("\n")
        for node in _walk(units.parse_or_nothing(change.texts[path][1]), changed):
            if isinstance(node, ast.expr | ast.stmt) and node.lineno in changed:
                line = headline(lines[node.lineno - 1], 80)
                by_line.setdefault((path, node.lineno), []).extend(
                    Mutant(path, node, text, line) for text in _variants(node)
                )
    return [mutant for row in itertools.zip_longest(*by_line.values()) for mutant in row if mutant]


def emptied(text: str, functions: Iterable[Function]) -> str:
    """The file with these functions returning None at once."""
    for node in sorted(functions, key=lambda node: -node.lineno):
        if isinstance(node, ast.Lambda):
            text = _replaced(text, node.body, "None")
            continue
        first = node.body[ast.get_docstring(node) is not None]
        lines, index = text.encode().split(b"\n"), units.first_line(first) - 1
        before, rest = lines[index][: first.col_offset], lines[index][first.col_offset :]
        lines[index] = before + (b"return None; " if before.strip() else b"return None\n" + before) + rest
        text = b"\n".join(lines).decode()
    return text


def _replaced(text: str, node: ast.expr | ast.stmt, replacement: str) -> str:
    lines = text.encode().split(b"\n")  # Columns count bytes.
    first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
    middle = f"({replacement})" if isinstance(node, ast.expr) else replacement
    lines[first : last + 1] = [lines[first][: node.col_offset] + middle.encode() + lines[last][node.end_col_offset :]]
    return b"\n".join(lines).decode()


def _walk(node: ast.AST, changed: set[int]) -> Iterator[ast.AST]:
    if isinstance(node, _LEFT_ALONE):
        return
    if isinstance(node, ast.stmt) and changed.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1)):
        return
    if isinstance(node, ast.If) and any(word in ast.unparse(node.test) for word in ("TYPE_CHECKING", "__name__")):
        return
    yield node
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and name not in _UNCHANGED_FIELDS and not isinstance(child, ast.pattern):
                yield from _walk(child, changed)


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
