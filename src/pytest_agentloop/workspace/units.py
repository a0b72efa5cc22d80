"""A test file as named units, to tell adding tests from changing them."""

import ast
import copy
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# Names by which a file changes how other tests run.
_STEERS = re.compile(
    r"pytest_\w+|pytestmark|collect_ignore\w*|load_tests|__test__|__unittest_skip__|__getattr(ibute)?__"
    r"|(setup|teardown)(_(module|function|class|method))?|(async)?([sS]etUp|[tT]earDown)\w*|run|__init__"
)


@dataclass(frozen=True)
class Difference:
    """Units by name, as in a node id: `test_one`, `TestMany::test_two`."""

    added: dict[str, ast.stmt]
    altered: list[str]
    steering: list[str]
    unimported: list[str]
    doubled: list[str]


@lru_cache(maxsize=16)
def parse(source: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def parse_or_nothing(source: str) -> ast.Module:
    try:
        return parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", []))])


def is_fixture(node: ast.stmt) -> bool:
    return any("fixture" in ast.unparse(decorator) for decorator in getattr(node, "decorator_list", []))


def units(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.stmt]]:
    """A class counts as its header, followed by its members. Each imported name is a unit."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            header = copy.copy(node)
            header.body = []
            yield prefix + node.name, header
            yield from units(node.body, f"{prefix}{node.name}::")
        elif isinstance(node, Definition):
            yield prefix + node.name, node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield prefix + (alias.asname or alias.name), single
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            yield prefix + node.targets[0].id, node
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield prefix + node.target.id, node
        elif not (isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))):
            yield f"{prefix}`{ast.unparse(node).splitlines()[0][:60]}`", node


def _by_name(source: str) -> dict[str, list[tuple[ast.stmt, str]]]:
    lines = source.split("\n")
    found: dict[str, list[tuple[ast.stmt, str]]] = {}
    for name, node in units(parse_or_nothing(source).body):
        found.setdefault(name, []).append((node, "\n".join(lines[first_line(node) - 1 : node.end_lineno])))
    return found


def _same(old: list[tuple[ast.stmt, str]], new: list[tuple[ast.stmt, str]]) -> bool:
    if [text for _, text in old] == [text for _, text in new]:
        return True  # Much quicker than comparing trees, and nearly always the case.
    return {ast.dump(node) for node, _ in old} == {ast.dump(node) for node, _ in new} and (
        len(old) == len(new) or isinstance(old[0][0], ast.Import | ast.ImportFrom)
    )


@lru_cache(maxsize=64)
def compare(old_source: str, new_source: str) -> Difference:
    old, new = _by_name(old_source), _by_name(new_source)
    added = {name: nodes[-1][0] for name, nodes in new.items() if name not in old}
    altered = [name for name, nodes in old.items() if not _same(nodes, new.get(name, []))]
    used = {node.id for node in ast.walk(parse_or_nothing(old_source)) if isinstance(node, ast.Name)}
    steering = []
    for name, node in added.items():
        owner, _, own = name.rpartition("::")
        if owner and owner not in old:
            continue
        imported = isinstance(node, ast.Import | ast.ImportFrom)
        decorators = "".join(map(ast.unparse, getattr(node, "decorator_list", [])))
        reserved = _STEERS.fullmatch(own) and (owner or own != "run") and not isinstance(node, ast.Import)
        overrides = own.startswith(("assert", "fail")) if owner else own in used and not imported
        if own.startswith(("`", "*")) or reserved or overrides or "autouse" in decorators:
            steering.append(name)
    unimported = [
        name for name in altered if name not in new and isinstance(old[name][0][0], ast.Import | ast.ImportFrom)
    ]
    defined = (name for name, nodes in new.items() if isinstance(nodes[-1][0], Definition))
    doubled = [name for name in defined if len(new[name]) > max(1, len(old.get(name, [])))]
    return Difference(added, altered, steering, unimported, doubled)
