"""One spelling for code that linters and upgrade tools rewrite, so that such a rewrite is not taken for a loss."""

import ast
import copy
import re
import string
from collections.abc import Iterator

from ..project import units

_COMPARISONS: dict[str, type[ast.cmpop]] = {
    "assertEqual": ast.Eq,
    "assertEquals": ast.Eq,
    "assertNotEqual": ast.NotEq,
    "assertIs": ast.Is,
    "assertIsNot": ast.IsNot,
    "assertIn": ast.In,
    "assertNotIn": ast.NotIn,
    "assertLess": ast.Lt,
    "assertLessEqual": ast.LtE,
    "assertGreater": ast.Gt,
    "assertGreaterEqual": ast.GtE,
}
_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.In: ast.NotIn, ast.Is: ast.IsNot}
_ALIASES = {"IOError": "OSError", "EnvironmentError": "OSError"}


def usual(node: ast.AST) -> ast.AST:
    """A copy that does the same."""
    return _Usual().visit(copy.deepcopy(node))


def local_names(node: ast.AST) -> list[str]:
    """Those that a function assigns, in the order of its text. Arguments are not among them: they name fixtures."""
    if not isinstance(node, units.Function):
        return []
    nodes = list(_in_order(node))
    others = {each.arg for each in nodes if isinstance(each, ast.arg)}
    others |= {name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    stored = (each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    return [name for name in dict.fromkeys(stored) if name not in others]


def renamed(node: ast.AST, names: dict[str, str]) -> ast.AST:
    node = copy.deepcopy(node)
    for each in ast.walk(node):
        if isinstance(each, ast.Name):
            each.id = names.get(each.id, each.id)
    return node


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _in_order(child)


class _Usual(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        node = self.generic_visit(node)
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = _without_needless_else(body)
        if isinstance(node, ast.Call):
            return _call(node)
        if isinstance(node, ast.stmt):
            return _statement(node)
        return _expression(node) if isinstance(node, ast.expr) else node


def _without_needless_else(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        match statement:
            case ast.If(body=[*_, ast.Return() | ast.Raise() | ast.Continue() | ast.Break()]):
                yield ast.If(statement.test, statement.body, [])
                yield from _without_needless_else(statement.orelse)
            case _:
                yield statement


def _statement(node: ast.stmt) -> ast.stmt:
    match node:
        case ast.With(items=[first, *rest]) if rest:
            return ast.With([first], [_statement(ast.With(rest, node.body))])
        case ast.If(body=[ast.If(orelse=[]) as inner], orelse=[]):
            return ast.If(ast.BoolOp(ast.And(), [*_conditions(node.test), *_conditions(inner.test)]), inner.body, [])
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id="self"), attr=name), args=args)):
            test = _asserted(name, args)
            return ast.Assert(test, None) if test else node
        case ast.Assign(targets=[ast.Name(id="_")], value=ast.Call() as value):
            return _statement(ast.Expr(value))
        case ast.Raise():
            node.cause = None
        case ast.ClassDef(bases=[ast.Name(id="object")]):
            node.bases = []
    return node


def _conditions(test: ast.expr) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


def _asserted(method: str, args: list[ast.expr]) -> ast.expr | None:
    """What one of unittest's methods checks."""
    match method, args:
        case _, [left, right, *_] if method in _COMPARISONS:
            return _expression(ast.Compare(left, [_COMPARISONS[method]()], [right]))
        case "assertTrue", [value, *_]:
            return value
        case "assertFalse", [value, *_]:
            return _negated(value)
        case "assertIsNone", [value, *_]:
            return ast.Compare(value, [ast.Is()], [ast.Constant(None)])
        case "assertIsNotNone", [value, *_]:
            return ast.Compare(value, [ast.IsNot()], [ast.Constant(None)])
        case "assertIsInstance", [value, kind, *_]:
            return ast.Call(ast.Name("isinstance", ast.Load()), [value, kind], [])
    return None


def _negated(test: ast.expr) -> ast.expr:
    match test:
        case ast.Compare(left=left, ops=[operator], comparators=others) if type(operator) in _OPPOSITES:
            return ast.Compare(left, [_OPPOSITES[type(operator)]()], others)
    return ast.UnaryOp(ast.Not(), test)


def _expression(node: ast.expr) -> ast.expr:
    match node:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _negated(operand)
        case ast.Compare(left=ast.Constant() | ast.List(), ops=[ast.Eq() | ast.NotEq()], comparators=[value]):
            return ast.Compare(value, node.ops, [node.left])
        case ast.BinOp(left=ast.Constant(value=str(template)), op=ast.Mod(), right=right):
            fields = re.sub("[{}]", r"\g<0>\g<0>", template).replace("%s", "{}").replace("%r", "{!r}")
            values = right.elts if isinstance(right, ast.Tuple) else [right]
            return node if "%" in fields else _formatted(fields, values, []) or node
        case ast.JoinedStr(values=[ast.Constant() as text]):
            return text
        case ast.Name(id=name) if name in _ALIASES:
            node.id = _ALIASES[name]
    return node


def _call(node: ast.Call) -> ast.expr:
    match node.func, node.args, node.keywords:
        case ast.Attribute(value=ast.Constant(value=str(template)), attr="format"), args, keywords:
            return _formatted(template, args, keywords) or node
        case ast.Attribute(value=ast.Name(id="self"), attr="assertRaises"), _, _:
            node.func = ast.Attribute(ast.Name("pytest", ast.Load()), "raises", ast.Load())
        case ast.Attribute(attr="parametrize"), [names, rows, *rest], _:
            node.args = [_parameters(names), _rows(rows), *rest]
        case ast.Attribute(attr="fixture"), [], []:
            return node.func
        case ast.Name(id="cast") | ast.Attribute(value=ast.Name(id="t" | "typing"), attr="cast"), [_, value], []:
            return value
        case ast.Name(id="open"), [path, ast.Constant(value="r")], _:
            node.args = [path]
        case ast.Name(id="super"), [_, ast.Name(id="self")], []:
            node.args = []
        case ast.Name(id=name), args, keywords:
            return _display(name, args, keywords) or node
    return node


def _display(kind: str, args: list[ast.expr], keywords: list[ast.keyword]) -> ast.expr | None:
    """A call of a built-in container, as the literal or the comprehension that it stands for."""
    match kind, args, keywords:
        case "dict", [], _:
            keys: list[ast.expr | None] = [ast.Constant(each.arg) if each.arg else None for each in keywords]
            return ast.Dict(keys, [each.value for each in keywords])
        case "list", [], []:
            return ast.List([], ast.Load())
        case "tuple", [], []:
            return ast.Tuple([], ast.Load())
        case "set", [], []:
            return ast.Set([])
        case "set", [ast.List(elts=items) | ast.Tuple(elts=items)], []:
            return ast.Set(items)
        case "set", [ast.GeneratorExp() | ast.ListComp() as each], []:
            return ast.SetComp(each.elt, each.generators)
        case "list", [ast.GeneratorExp() as each], []:
            return ast.ListComp(each.elt, each.generators)
    return None


def _parameters(names: ast.expr) -> ast.expr:
    if isinstance(names, ast.Constant):
        return ast.Constant(str(names.value).replace(" ", ""))
    if isinstance(names, ast.List | ast.Tuple) and len(names.elts) > 1:
        return ast.Constant(",".join(ast.unparse(each).strip("'") for each in names.elts))
    return names


def _rows(rows: ast.expr) -> ast.expr:
    return ast.List(rows.elts, ast.Load()) if isinstance(rows, ast.Tuple) else rows


def _formatted(template: str, args: list[ast.expr], keywords: list[ast.keyword]) -> ast.expr | None:
    """`str.format` as an f-string. None if a field is more than a position or a name, with indexes."""
    values = {str(index): value for index, value in enumerate(args)} | {each.arg: each.value for each in keywords}
    parts, position = list[ast.expr](), 0
    try:
        fields = list(string.Formatter().parse(template))
    except ValueError:
        return None
    for text, name, spec, conversion in fields:
        if text and parts and isinstance(parts[-1], ast.Constant):  # A doubled brace ends a piece of text.
            parts[-1] = ast.Constant(f"{parts[-1].value!s}{text}")
        elif text:
            parts.append(ast.Constant(text))
        if name is None:
            continue
        if not name:
            name, position = str(position), position + 1
        name, *indexes = name.replace("]", "").split("[")
        if name not in values or "{" in (spec or "") or not all(map(str.isdecimal, indexes)):
            return None
        value = values[name]
        for index in indexes:
            value = ast.Subscript(value, ast.Constant(int(index)), ast.Load())
        code = ord(conversion) if conversion else -1
        parts.append(ast.FormattedValue(value, code, ast.Constant(spec) if spec else None))
    return ast.JoinedStr(parts)
