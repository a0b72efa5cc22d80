"""The statements of a test that check something."""

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from ..project import units
from ..project.units import Unit
from . import spelling


class Assertion(NamedTuple):
    """Its text outlasts a respelling, a new message and a new `match`."""

    line: int
    text: str


def is_checking_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(re.search(r"assert|raises|warns|approx", ast.unparse(node.func)))


@lru_cache(maxsize=2000)
def of(unit: Unit) -> list[Assertion]:
    unnamed = dict.fromkeys(spelling.local_names(unit.node), "_")
    found = []
    for node in ast.walk(unit.node):
        if isinstance(node, ast.withitem) and is_checking_call(node.context_expr):
            node = node.context_expr
        elif not (isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and is_checking_call(node.value))):
            continue
        usual = spelling.usual(spelling.renamed(node, unnamed))
        text = ast.unparse(usual.test if isinstance(usual, ast.Assert) else usual)
        found.append(Assertion(node.lineno, text.partition(", match=")[0].removesuffix(")")))
    return found


def accepted_answers(source: str) -> set[str]:
    """The names in `assert answer in NAME`. The longer such a list is, the less it asks."""
    asserts = (node.test for node in ast.walk(units.parse_or_nothing(source)) if isinstance(node, ast.Assert))
    comparisons = (test for test in asserts if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In))
    return {ast.unparse(test.comparators[0]) for test in comparisons}
