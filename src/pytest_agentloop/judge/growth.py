"""Tells a test that only gained from one that lost something."""

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ..project import units
from ..project.units import Unit
from . import spelling
from .assertions import is_checking_call

_HOLDS_BACK = re.compile(r"skip|xfail|expectedFailure|flaky", re.IGNORECASE)
_MARK = re.compile(r"\bmark\.|\b(given|example|settings)$")
_PATCHES = re.compile(r"\b(setattr|delattr|setitem|patch)\b")
_FOR_TYPE_CHECKERS = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "t.TYPE_CHECKING")
_LITERALS = (ast.List, ast.Tuple, ast.Set)


def only_gained(old: Unit, new: Unit) -> bool:
    """Whether the new unit is the old one, with at most statements, rows, fixtures or harmless marks added."""
    if old.same_as(new) or _differ_only_in_types(old.node, new.node):
        return True
    if isinstance(old.node, units.Import) and isinstance(new.node, units.Import):
        same_thing = old.node.names[0].name.rpartition(".")[2] == new.node.names[0].name.rpartition(".")[2]
        return same_thing and not re.search("mock|fake|stub", new.text)
    return any(_holds(*pair, checks=False) for pair in zip(_spellings(old), _spellings(new), strict=True))


def _differ_only_in_types(old: ast.stmt, new: ast.stmt) -> bool:
    if not (isinstance(old, ast.If) and isinstance(new, ast.If)):
        return False
    are_for_types = all(ast.unparse(each.test) in _FOR_TYPE_CHECKERS for each in (old, new))
    return are_for_types and list(map(ast.dump, old.orelse)) == list(map(ast.dump, new.orelse))


@lru_cache(maxsize=2000)
def _spellings(unit: Unit) -> tuple[ast.AST, ...]:
    """As it is, spelled as usual, and with its variables numbered, in case they were renamed."""
    usual = spelling.usual(unit.meaning)
    numbers = {name: f"_{number}" for number, name in enumerate(spelling.local_names(usual))}
    return unit.meaning, usual, spelling.renamed(usual, numbers)


def _holds(old: Any, new: Any, *, checks: bool) -> bool:
    """Inside something that `checks`, a longer list may well be a weaker demand."""
    if not isinstance(old, ast.AST):
        return type(old) is type(new) and bool(old == new)
    if type(old) is not type(new):
        return False
    checks = checks or isinstance(old, ast.Assert | ast.withitem | ast.ExceptHandler) or is_checking_call(old)
    if isinstance(old, ast.Dict) and not checks:
        is_overridden = _repeated_keys(new) > _repeated_keys(old)
        return not is_overridden and _added(_pairs(old), _pairs(new), checks=False) is not None
    return all(_field_holds(old, name, value, getattr(new, name), checks) for name, value in ast.iter_fields(old))


def _repeated_keys(table: Any) -> int:
    keys = [ast.dump(key) for key in table.keys if key]
    return len(keys) - len(set(keys))


def _pairs(table: Any) -> list[ast.Tuple]:
    return [ast.Tuple([key, value]) for key, value in zip(table.keys, table.values, strict=True)]


def _field_holds(node: ast.AST, name: str, old: Any, new: Any, checks: bool) -> bool:
    if _may_differ(node, name, old, new):
        return True
    old, new = _comparable(node, name, old, new)
    if not isinstance(old, list):
        return _holds(old, new, checks=checks)
    added = _added(old, new, checks=checks and name != "body")
    if added is None:
        return False
    return not added or _may_be_added(node, name, new, added, checks)


def _may_differ(node: ast.AST, name: str, old: Any, new: Any) -> bool:
    match node, name:
        case (_, "ctx") | (ast.Assert(), "msg"):
            return True
        case ast.keyword(arg="match"), "value":
            return _matches_less(old, new)
        case ast.withitem(), "optional_vars":
            return old is None
    return False


def _comparable(node: ast.AST, name: str, old: Any, new: Any) -> tuple[Any, Any]:
    """The two values of a field, in a form in which a gain shows as an added item."""
    if name == "args" and isinstance(node, ast.Call) and units.called(node).endswith("parametrize"):
        return [*old[:1], *map(_as_sum, old[1:])], [*new[:1], *map(_as_sum, new[1:])]
    if name == "body" and isinstance(old, list):
        return old, _with_results_apart(old, new)
    if name == "decorator_list":
        kept = set(map(ast.dump, new))
        return [each for each in old if ast.dump(each) in kept or not _HOLDS_BACK.search(units.called(each))], new
    return old, new


def _may_be_added(node: ast.AST, name: str, items: list[Any], places: list[int], checks: bool) -> bool:
    extra = [items[place] for place in places]
    if name in ("body", "orelse", "finalbody"):
        return not any(_leaves(items[place]) or _rebinds(items[place], items[place + 1 :], extra) for place in places)
    if name == "decorator_list":
        return all(map(_is_harmless, extra))
    if name == "keywords":
        return all(keyword.arg in ("id", "ids", "match") for keyword in extra)
    return isinstance(node, ast.arguments) or (isinstance(node, _LITERALS) and not checks)


def _as_sum(rows: ast.expr) -> ast.List:
    """The tables in `one + other`, as a list, so that one more is a gain."""
    if isinstance(rows, ast.BinOp) and isinstance(rows.op, ast.Add):
        return ast.List([*_as_sum(rows.left).elts, rows.right])
    return ast.List([rows])


def _matches_less(old: ast.expr, new: ast.expr) -> bool:
    """Whether a pattern has only gained plain text around it."""
    match old, new:
        case ast.Constant(value=str(before)), ast.Constant(value=str(after)):
            return before in after and not re.search(r"[|?*{(\[\\]", after.replace(before, "", 1))
    return False


def _with_results_apart(old: list[ast.stmt], new: list[ast.stmt]) -> list[ast.stmt]:
    """Where the result of an old statement is now kept or checked, that use becomes an added statement."""
    dropped = {ast.dump(each.value) for each in old if isinstance(each, ast.Expr)}
    apart: list[ast.stmt] = []
    for statement in new:
        match statement:
            case ast.Assign(value=value) | ast.Assert(test=value) if dropped and ast.dump(value) in dropped:
                apart += [ast.Expr(value), statement]
            case _:
                apart.append(statement)
    return apart


def _added(old: Sequence[Any], new: Sequence[Any], *, checks: bool) -> list[int] | None:
    """The places of the items that `new` has besides those of `old`. None if it lacks one."""
    added, found = [], 0
    for index, item in enumerate(new):
        if found < len(old) and _holds(old[found], item, checks=checks):
            found += 1
        else:
            added.append(index)
    return added if found == len(old) else None


def _is_harmless(decorator: ast.expr) -> bool:
    name = units.called(decorator)
    silences = name.endswith("filterwarnings") and "error" not in ast.unparse(decorator)
    return bool(_MARK.search(name)) and not (_HOLDS_BACK.search(name) or silences)


def _leaves(node: ast.AST, *, in_own_loop: bool = False) -> bool:
    """Whether it can end the function, or the loop, that it was added to."""
    if isinstance(node, units.Definition):
        return False
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not in_own_loop):
        return True
    in_own_loop = in_own_loop or isinstance(node, ast.For | ast.AsyncFor | ast.While)
    return any(_leaves(child, in_own_loop=in_own_loop) for child in ast.iter_child_nodes(node))


def _rebinds(statement: ast.stmt, later: list[ast.stmt], added: list[ast.stmt]) -> bool:
    """Whether an added statement gives a new value to something that an old one goes on to use."""
    old = [other for other in later if other not in added]
    if old and _patches(statement):
        return True
    names = units.bound(statement) | _altered(statement)
    for other in old:
        if names & _read(other):
            return True
        names -= units.bound(other)
    return False


def _patches(statement: ast.stmt) -> bool:
    """A `with` undoes its own patch."""
    is_call = isinstance(statement, ast.Expr | ast.Assign) and isinstance(statement.value, ast.Call)
    is_patch = is_call and _PATCHES.search(ast.unparse(statement).partition("(")[0])
    return bool(is_patch) or not _altered(statement).isdisjoint(("globals", "vars", "sys"))


def _altered(statement: ast.stmt) -> set[str]:
    """The names of the objects whose attributes or items it sets."""
    places = (node for node in ast.walk(statement) if isinstance(node, ast.Attribute | ast.Subscript))
    stored = (re.split(r"\W", ast.unparse(node))[0] for node in places if isinstance(node.ctx, ast.Store))
    return set() if isinstance(statement, units.Definition) else set(stored) - {"self"}


def _read(statement: ast.stmt) -> set[str]:
    nodes = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    read = {node.id for node in nodes if isinstance(node.ctx, ast.Load)}
    # A loop or a `with` reads the names that it has just set itself.
    return read if isinstance(statement, ast.Assign | ast.AugAssign) else read - units.bound(statement)
