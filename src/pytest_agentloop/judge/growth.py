"""Tells a test that only gained from one that lost something."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from ..project import units
from ..project.lines import hunks
from ..project.units import Unit

_DISARMING = re.compile(r"skip|xfail|expectedFailure|patch|flaky|ignore", re.IGNORECASE)
_LITERALS = (ast.List, ast.Tuple, ast.Set)


def only_gained(old: Unit, new: Unit) -> bool:
    """Whether the new unit is the old one, with at most statements, rows, fixtures or harmless marks added."""
    if old.same_as(new):
        return True
    if isinstance(old.node, units.Import) and isinstance(new.node, units.Import):
        same_thing = old.node.names[0].name.rpartition(".")[2] == new.node.names[0].name.rpartition(".")[2]
        return same_thing and not re.search("mock|fake|stub", new.text)
    return _holds(old.meaning, new.meaning, checks=False)


def data_only_gained(old: str, new: str) -> bool:
    """A comma at the end of a line comes and goes with the lines after it."""
    before, after = ([line.rstrip(", \t") for line in text.rstrip("\n").split("\n")] for text in (old, new))
    return bool(old) and all(not any(before[hunk.start : hunk.end]) for hunk in hunks(before, after))


def _holds(old: Any, new: Any, *, checks: bool) -> bool:
    """Inside something that `checks`, a longer list may well be a weaker demand."""
    if not isinstance(old, ast.AST):
        return type(old) is type(new) and bool(old == new)
    if type(old) is not type(new):
        return False
    checks = checks or isinstance(old, ast.Assert | ast.withitem | ast.ExceptHandler) or _is_assertion(old)
    if isinstance(old, ast.Dict) and not checks:
        return _added(_pairs(old), _pairs(new), checks=False) is not None
    return all(_field_holds(old, name, value, getattr(new, name), checks) for name, value in ast.iter_fields(old))


def _pairs(table: Any) -> list[ast.Tuple]:
    return [ast.Tuple([key, value]) for key, value in zip(table.keys, table.values, strict=True)]


def _field_holds(node: ast.AST, name: str, old: Any, new: Any, checks: bool) -> bool:
    if name == "ctx":
        return True
    if not isinstance(old, list):
        return _holds(old, new, checks=checks)
    added = _added(old, new, checks=checks and name != "body")
    if not added:
        return added is not None
    if name in ("body", "orelse", "finalbody"):
        return not any(_rebinds(new[index], new[index + 1 :], [new[other] for other in added]) for index in added)
    if name == "decorator_list":
        return not any(_DISARMING.search(ast.unparse(getattr(new[index], "func", new[index]))) for index in added)
    if name == "keywords":
        return all(new[index].arg in ("id", "ids", "match") for index in added)
    return isinstance(node, ast.arguments) or (isinstance(node, _LITERALS) and not checks)


def _added(old: Sequence[Any], new: Sequence[Any], *, checks: bool) -> list[int] | None:
    """The places of the items that `new` has besides those of `old`. None if it lacks one."""
    added, found = [], 0
    for index, item in enumerate(new):
        if found < len(old) and _holds(old[found], item, checks=checks):
            found += 1
        else:
            added.append(index)
    return added if found == len(old) else None


def _rebinds(statement: ast.stmt, later: list[ast.stmt], added: list[ast.stmt]) -> bool:
    """Whether an added statement gives a new value to a name that an old one goes on to use."""
    names = _names(statement, ast.Store)
    for other in later:
        if other not in added and names & _names(other, ast.Load):
            return True
        if other not in added:
            names -= _names(other, ast.Store)
    return False


def _names(statement: ast.stmt, context: type[ast.expr_context]) -> set[str]:
    nodes = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    if context is ast.Load and not isinstance(statement, ast.Assign | ast.AugAssign):
        # A loop or a `with` reads the names that it has just set itself.
        return {node.id for node in nodes} - {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
    return {node.id for node in nodes if isinstance(node.ctx, context)}


def _is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(re.search(r"assert|raises|warns|approx", ast.unparse(node.func)))


def assertions(unit: Unit) -> dict[int, str]:
    """The statements that check something, by their first lines."""
    found = {}
    for node in ast.walk(unit.node):
        if isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and _is_assertion(node.value)):
            found[node.lineno] = ast.unparse(node)
        elif isinstance(node, ast.With) and _is_assertion(node.items[0].context_expr):
            found[node.lineno] = ast.unparse(node.items[0].context_expr).partition(", match")[0]
    return found
