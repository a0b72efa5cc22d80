"""A Python file as named units: its definitions, their members, its assignments and its imported names."""

import ast
import copy
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Import = ast.Import | ast.ImportFrom

# Names by which a file changes how its other tests run.
_STEERS_A_MODULE = re.compile(
    r"pytest_\w+|pytestmark|collect_ignore\w*|load_tests|__test__|__getattr__"
    r"|(setup|teardown)(_(module|function))?|(setUp|tearDown)Module"
)
_STEERS_A_CLASS = re.compile(
    r"pytestmark|__test__|__unittest_skip__|__getattr(ibute)?__|__init__|run|assert[A-Z]\w*|fail"
    r"|(setup|teardown)(_(class|method))?|(async)?([sS]etUp|[tT]earDown)\w*"
)
_PATCHES = re.compile(r"\b(setattr|patch|skip|importorskip|exit)\b")


@dataclass(frozen=True)
class Unit:
    """Named as in a test's id: `test_one`, `TestMany::test_two`. A class is its header without its members."""

    name: str
    node: ast.stmt
    text: str

    @property
    def own_name(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def owner(self) -> str:
        return self.name.rpartition("::")[0]

    @cached_property
    def meaning(self) -> ast.AST:
        """Without its name, and without what formatters and type checkers care about."""
        node = _Plain().visit(copy.deepcopy(self.node))
        if isinstance(node, Definition):
            node.name = ""
        return node  # type: ignore[no-any-return]

    @cached_property
    def dump(self) -> str:
        return ast.dump(self.meaning)

    @cached_property
    def reads(self) -> set[str]:
        """The names that it takes from outside: globals, fixtures and attributes."""
        nodes = list(ast.walk(self.node))
        loaded = {node.id for node in nodes if isinstance(node, ast.Name)}
        local = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        named = {node.arg for node in nodes if isinstance(node, ast.arg)}
        named |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        return (loaded - local) | named

    def same_as(self, other: "Unit") -> bool:
        return self.text == other.text or self.dump == other.dump

    @property
    def is_fixture(self) -> bool:
        return any(called(each).endswith("fixture") for each in getattr(self.node, "decorator_list", []))

    @property
    def steers(self) -> bool:
        """Whether it acts on tests that do not name it."""
        if isinstance(self.node, Import):
            return self.own_name.startswith("pytest_") and isinstance(self.node, ast.ImportFrom)
        if self.own_name.startswith("`"):
            return _patches_or_skips(self.node) or _is_defined_twice(self.node)
        reserved = _STEERS_A_CLASS if self.owner else _STEERS_A_MODULE
        decorators = "".join(map(ast.unparse, getattr(self.node, "decorator_list", [])))
        return bool(reserved.fullmatch(self.own_name)) or bool(re.search("autouse=(?!False)", decorators))


def called(decorator: ast.expr) -> str:
    """Its name, without any arguments."""
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _patches_or_skips(statement: ast.stmt) -> bool:
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            return True
        if isinstance(node, ast.Call) and _PATCHES.search(ast.unparse(node.func)):
            return "__name__" not in ast.unparse(statement)
    return False


def bound(node: ast.AST) -> set[str]:
    """The names that a statement gives a value to, in its own scope."""
    if isinstance(node, Definition):
        return {node.name}
    if isinstance(node, Import):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return {name for child in ast.iter_child_nodes(node) for name in bound(child)}


def _is_defined_twice(node: ast.stmt) -> bool:
    """In both branches of an `if`, so that the text does not tell which definition counts."""
    if not isinstance(node, ast.If):
        return False
    defined = {inner.name for inner in node.body if isinstance(inner, Definition)}
    return any(defined & bound(other) for other in node.orelse)


class _Plain(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field in ("returns", "annotation", "kind"):
            if hasattr(node, field):
                setattr(node, field, None)
        return super().generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self.generic_visit(ast.Assign([node.target], node.value) if node.value else node)


@lru_cache(maxsize=64)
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


def last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


@lru_cache(maxsize=64)
def of(source: str) -> dict[str, Unit]:
    """Of two units with one name the later counts, as it does in Python."""
    return {unit.name: unit for unit in every(source)}


def every(source: str) -> Iterator[Unit]:
    lines = source.split("\n")
    for name, node in _named(parse_or_nothing(source).body, ""):
        is_part = isinstance(node, ast.ClassDef | Import)
        yield Unit(
            name, node, ast.unparse(node) if is_part else "\n".join(lines[first_line(node) - 1 : node.end_lineno])
        )


def _named(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            header = copy.copy(node)
            header.body = []
            yield prefix + node.name, header
            yield from _named(node.body, f"{prefix}{node.name}::")
        elif isinstance(node, Function):
            yield prefix + node.name, node
        elif isinstance(node, Import):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield prefix + (alias.asname or alias.name), single
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            yield prefix + node.targets[0].id, node
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield prefix + node.target.id, node
        elif isinstance(node, ast.If | ast.Try) and _holds_definitions(node):
            yield from _named(node.body + node.orelse, prefix)
        elif not (isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))):
            yield f"{prefix}`{ast.unparse(node).splitlines()[0][:100]}`", node


def _holds_definitions(node: ast.If | ast.Try) -> bool:
    return any(isinstance(inner, Definition) for inner in node.body + node.orelse) and not _is_defined_twice(node)


@dataclass(frozen=True)
class Difference:
    old: dict[str, Unit]
    new: dict[str, Unit]
    added: list[str]
    altered: list[str]
    removed: list[str]

    def steering(self, fixtures: Collection[str] = ()) -> list[str]:
        """The added units that change how old tests run. `fixtures` are names that old tests may be asking for."""
        read = {name for unit in self.old.values() for name in _globals_of(unit)} if self.added else set()
        found = []
        for unit in (self.new[name] for name in self.added):
            if unit.owner and unit.owner not in self.old:
                continue
            hides_a_name = not unit.owner and unit.name in read and not isinstance(unit.node, Import)
            replaces = unit.name.startswith("`") and any(
                _is_definition(self.old.get(name)) for name in bound(unit.node)
            )
            if unit.steers or hides_a_name or replaces or (unit.is_fixture and unit.own_name in fixtures):
                found.append(unit.name)
        return found


def _is_definition(unit: Unit | None) -> bool:
    return unit is not None and isinstance(unit.node, Definition)


def _globals_of(unit: Unit) -> set[str]:
    nodes = list(ast.walk(unit.node))
    arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
    inner = {node.name for node in nodes if isinstance(node, Definition)}
    return unit.reads.intersection(node.id for node in nodes if isinstance(node, ast.Name)) - arguments - inner


@lru_cache(maxsize=64)
def compare(old_source: str, new_source: str) -> Difference:
    old, new = of(old_source), of(new_source)
    added = [name for name in new if name not in old]
    altered = [name for name in old if name in new and not old[name].same_as(new[name])]
    return Difference(old, new, added, altered, [name for name in old if name not in new])


def users(source: str, names: Collection[str]) -> list[str]:
    """The units that use any of these names, themselves or through other units of the file."""
    wanted, found = set(names), list[str]()
    while news := [unit for unit in of(source).values() if unit.name not in found and unit.reads & wanted]:
        found += [unit.name for unit in news]
        wanted |= {unit.own_name for unit in news}
    return found
