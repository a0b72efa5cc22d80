"""A change as a value: two trees, and what can be read from the files that differ."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..events import Patch
from ..project import units
from ..project.lines import hunks
from ..project.roles import Role, Roles, changes_settings
from ..project.store import Tree

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_CODE = (".py", ".pyx", ".c", ".cc", ".cpp", ".h", ".rs")
_NOT_THE_PRODUCT = re.compile(r"(^|/)(docs?/|examples?/|setup\.py$|noxfile\.py$)")
_NEARBY_FILES = 4
_NEARBY_TESTS = 40


@dataclass(frozen=True)
class Touched:
    """A changed function. One that only replaces a stub counts as new."""

    path: str
    name: str
    node: Function
    new: bool

    @property
    def id(self) -> str:
        return f"{self.path}::{self.name}"


def functions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, Function]]:
    for node in body:
        if isinstance(node, units.Function):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from functions(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            yield prefix + ast.unparse(node.targets[0]), node.value
        elif isinstance(node, ast.If | ast.Try):
            yield from functions(node.body + node.orelse, prefix)


def is_stub(node: Function) -> bool:
    return not isinstance(node, ast.Lambda) and all(
        isinstance(statement, ast.Pass)
        or (isinstance(statement, ast.Raise) and "NotImplemented" in ast.unparse(statement))
        or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        for statement in node.body
    )


@dataclass(frozen=True)
class Change:
    """`later_roles` are those in the head, for the new files of a change that no agent made."""

    base: Tree
    head: Tree
    roles: Roles
    test_data: frozenset[str] = frozenset()
    later_roles: Roles | None = None

    def role(self, path: str) -> Role:
        if path in self.test_data:
            return "test"
        return (self.later_roles if self.later_roles and path not in self.base else self.roles).of(path)

    def is_test(self, path: str) -> bool:
        return self.role(path) == "test"

    @cached_property
    def patch(self) -> Patch:
        return self.base.patch_to(self.head)

    @cached_property
    def tests(self) -> list[str]:
        return list(filter(self.is_test, self.patch))

    @cached_property
    def source(self) -> list[str]:
        return [path for path in self.patch if self.role(path) == "source"]

    @cached_property
    def settings(self) -> list[str]:
        """The files in which it changes how tests run."""
        shared = (path for path in self.source if changes_settings(path, self.base.read(path), self.head.read(path)))
        return [*(path for path in self.patch if self.role(path) == "settings"), *shared]

    @cached_property
    def code(self) -> list[str]:
        """The source files that a test could be asked to show."""
        return [path for path in self.source if path.endswith(_CODE) and not _NOT_THE_PRODUCT.search(path)]

    @cached_property
    def texts(self) -> dict[str, tuple[str, str]]:
        """Each changed Python file, before and after."""
        return {path: (self.base.text(path), self.head.text(path)) for path in self.patch if path.endswith(".py")}

    @cached_property
    def test_units(self) -> dict[str, units.Difference]:
        return {path: units.compare(*self.texts[path]) for path in self.tests if path in self.texts}

    @cached_property
    def lines(self) -> dict[str, list[int]]:
        return self._changed_lines(self.source)

    @cached_property
    def test_lines(self) -> dict[str, list[int]]:
        return self._changed_lines(self.tests)

    def _changed_lines(self, paths: list[str]) -> dict[str, list[int]]:
        found = {}
        for path in paths:
            old, new = self.texts.get(path, ("", ""))
            if new:
                spans = hunks(old.split("\n"), new.split("\n"))
                # Where lines were only removed, the next one stands for them.
                found[path] = [
                    n + 1 for hunk in spans for n in range(hunk.new_start, max(hunk.new_end, hunk.new_start + 1))
                ]
        return found

    def added_text(self, path: str) -> str:
        lines = self.texts[path][1].split("\n")
        return "\n".join(line for number in self.lines[path] for line in lines[number - 1 : number])

    @cached_property
    def touched(self) -> list[Touched]:
        found = []
        for path, numbers in self.lines.items():
            old, new = (units.parse_or_nothing(text).body for text in self.texts[path])
            real, changed = {name for name, node in functions(old) if not is_stub(node)}, set(numbers)
            for name, node in functions(new):
                if not changed.isdisjoint(range(node.lineno, units.last_line(node) + 1)) and not is_stub(node):
                    found.append(Touched(path, name, node, name not in real))
        return found

    @property
    def touched_names(self) -> set[str]:
        """Of the changed functions and their classes."""
        return {part for touched in self.touched for part in touched.name.split(".")}

    @cached_property
    def nearby(self) -> list[str]:
        """Old tests that name a changed function or its class. Failing those, tests that name a changed module."""
        found = [
            f"{path}::{name.replace('.', '::')}"
            for path, lines in self._mentions(self.touched_names | self._rebound).items()
            for name, node in functions(units.parse_or_nothing(self.head.text(path)).body)
            if any(node.lineno <= line <= units.last_line(node) for line in lines)
        ]
        tests = [test for test in found if self.roles.is_test_name(test.rpartition("::")[2])]
        if tests or (all(touched.new for touched in self.touched) and not self._rebound):
            return tests[:_NEARBY_TESTS]
        modules = {path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2] for path in self.lines}
        packages = {folder for path in self.lines for folder in path.split("/")[:-1]}
        return list(self._mentions(modules) or self._mentions(packages))

    @cached_property
    def _rebound(self) -> set[str]:
        """Functions and classes whose names now stand for something else."""
        found = set()
        for path in self.lines:
            difference = units.compare(*self.texts[path])
            statements = [difference.new[name].node for name in (*difference.added, *difference.altered)]
            names = {
                name for each in statements if not isinstance(each, units.Definition) for name in units.bound(each)
            }
            found |= {name for name, unit in difference.old.items() if isinstance(unit.node, units.Definition)} & names
        return found

    def _mentions(self, names: set[str]) -> dict[str, list[int]]:
        """The test modules that have most of these words, and on which lines."""
        modules, words = (
            set(self.roles.suite.modules),
            sorted(name for name in names if re.fullmatch(r"(?!__)\w+", name)),
        )
        if not (words and modules):
            return {}
        places = {path.partition("/")[0] for path in modules}
        hits: dict[str, list[int]] = {}
        for path, line, _ in self.head.grep("-w", "-E", "-e", "|".join(words[:50]), within=places, most=2000):
            if path in modules:
                hits.setdefault(path, []).append(line)
        return dict(sorted(hits.items(), key=lambda item: -len(item[1]))[:_NEARBY_FILES])
