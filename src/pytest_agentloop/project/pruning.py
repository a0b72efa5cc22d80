"""Takes some of the tests that were added to a file out again."""

import ast
import re
from collections.abc import Collection

from . import units
from .units import Unit


def without(old: str, new: str, unwanted: Collection[str]) -> str:
    """`new` less these added units, and less the added imports, helpers and classes that only they needed."""
    added = set(units.compare(old, new).added)
    doomed = [unit for name, unit in units.of(new).items() if name in unwanted and name in added]
    while doomed:
        freed = {name for unit in doomed for name in _needs(unit)}
        new = _removed(new, doomed, added)
        left = units.of(new)
        needed = {name for unit in left.values() for name in _needs(unit)}
        doomed = [unit for name, unit in left.items() if name in added and name.partition(".")[0] in freed - needed]
    return re.sub(r"\A\n+", "", new.rstrip("\n") + "\n") if new.strip() else ""


def _needs(unit: Unit) -> set[str]:
    """`usefixtures` and `getfixturevalue` name a fixture in a string."""
    constants = (node.value for node in ast.walk(unit.node) if isinstance(node, ast.Constant))
    return {*unit.reads, unit.owner, *(value for value in constants if isinstance(value, str))}


def _removed(source: str, doomed: list[Unit], added: Collection[str]) -> str:
    lines, module = source.split("\n"), units.parse_or_nothing(source)
    names, starts = {unit.name for unit in doomed}, {unit.node.lineno for unit in doomed}
    replacements: dict[tuple[int, int], list[str]] = {}
    for node in module.body:
        if isinstance(node, units.Import):
            kept = [alias for alias in node.names if (alias.asname or alias.name) not in names]
            if len(kept) < len(node.names):
                shorter = type(node)(**{**dict(ast.iter_fields(node)), "names": kept})
                replacements[node.lineno, units.last_line(node)] = [ast.unparse(shorter)] if kept else []
        elif isinstance(node, ast.ClassDef) and node.name in added and _is_emptied(node, names):
            replacements[units.first_line(node), units.last_line(node)] = []
        elif isinstance(node, ast.ClassDef) and all(member.lineno in starts for member in node.body):
            # An old class stays, for the tests that it inherits, and needs a body.
            indent = lines[node.body[0].lineno - 1][: node.body[0].col_offset]
            replacements[units.first_line(node.body[0]), units.last_line(node)] = [f"{indent}pass"]
    for unit in doomed:
        span = (units.first_line(unit.node), units.last_line(unit.node))
        if not any(first <= span[0] <= last for first, last in replacements):
            replacements[span] = []
    for (first, last), replacement in sorted(replacements.items(), reverse=True):
        # A definition takes the blank lines above it along.
        while not replacement and first > 1 and not lines[first - 2].strip() and not lines[min(last, len(lines) - 1)]:
            first -= 1
        lines[first - 1 : last] = replacement
    return "\n".join(lines)


def _is_emptied(node: ast.ClassDef, doomed: Collection[str]) -> bool:
    tests = [f"{node.name}::{member.name}" for member in node.body if isinstance(member, units.Function)]
    tests = [name for name in tests if name in doomed or name.rpartition("::")[2].startswith("test")]
    return bool(tests) and all(name in doomed for name in tests)
