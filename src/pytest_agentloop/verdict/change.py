"""What the run has changed, read from the files: new tests, changed lines and changed functions."""

import ast
import doctest
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property

from ..workspace import form, units
from ..workspace.files import Patch
from ..workspace.merge import hunks
from ..workspace.roles import Roles
from ..workspace.tree import Tree

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_NEARBY_FILES = 4
_NEARBY_TESTS = 40


@dataclass(frozen=True)
class Touched:
    """A changed function. One that only replaces a stub counts as new."""

    path: str
    name: str
    node: Function
    new: bool


def functions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, Function]]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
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


def altered_tests(tree: Tree, roles: Roles, patch: Patch) -> list[str]:
    """The tests, helpers and data from before the run that a patch would change or remove."""
    altered = []
    for path, change in patch.items():
        if roles.of(path) != "test" or not (origin := tree.origin(path)) or origin.ref == change.after:
            continue
        if not (path.endswith(".py") and change.after):
            altered.append(path)
            continue
        first, now, new = (
            form.text_or_nothing(path, f) for f in (origin, tree.read(path), tree.store.get(change.after))
        )
        overall, this_time = units.compare(first, new), units.compare(now, new)
        # An import that goes breaks the tests that need it, so it cannot go unnoticed.
        names = set(overall.altered) & {*this_time.altered, *this_time.added} - set(overall.unimported)
        altered += [f"{path}::{name}" for name in sorted(names)]
    return altered


class Change:
    """Valid until the tree changes again."""

    def __init__(self, tree: Tree, roles: Roles) -> None:
        self._tree, self._roles = tree, roles
        self.tests = [path for path in tree.wanted if roles.of(path) == "test"]
        self.source = [path for path in tree.wanted if path not in self.tests]

    @cached_property
    def texts(self) -> dict[str, tuple[str, str]]:
        """Each changed file, before the run and now."""
        tree = self._tree
        return {
            path: (form.text_or_nothing(path, tree.origin(path)), form.text_or_nothing(path, tree.read(path)))
            for path in tree.wanted
        }

    @cached_property
    def _differences(self) -> dict[str, units.Difference]:
        return {path: units.compare(*self.texts[path]) for path in self.tests if path.endswith(".py")}

    @cached_property
    def written(self) -> list[str]:
        """All that the run has added to the tests."""
        files = [path for path in self.tests if not self._tree.wanted[path].before]
        return files + [
            f"{path}::{name}" for path, found in self._differences.items() if path not in files for name in found.added
        ]

    @cached_property
    def declared(self) -> list[str]:
        """The test functions that the run has added or amended, as the files spell them."""
        suite, found = self._roles.suite, []
        for path, difference in self._differences.items():
            if not (self._roles.is_test_module(path) or path in suite.modules):
                continue
            present = dict(units.units(units.parse_or_nothing(self.texts[path][1]).body))
            for name in (*difference.added, *difference.altered):
                *classes, own = name.split("::")
                node = present.get(name)
                is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not units.is_fixture(node)
                if (
                    is_function
                    and _named(own, suite.python_functions)
                    and all(self._is_test_class(c, present) for c in classes)
                ):
                    found.append(f"{path}::{name}")
        return found

    def _is_test_class(self, name: str, present: dict[str, ast.stmt]) -> bool:
        bases = " ".join(map(ast.unparse, getattr(present.get(name), "bases", [])))
        return _named(name, self._roles.suite.python_classes) or "TestCase" in bases

    @cached_property
    def new_tests(self) -> list[str]:
        """Prefixes that cover the declared tests, and any that a new file or class inherits or generates."""
        modules = [name for name in self.written if self._roles.is_test_module(name.partition("::")[0])]
        return list(dict.fromkeys(modules + self.declared))

    @cached_property
    def lines(self) -> dict[str, list[int]]:
        found = {}
        for path in self.source:
            old, new = self.texts[path]
            if path.endswith(".py") and new:
                spans = hunks(old.split("\n"), new.split("\n"))
                # Where lines were only removed, the next one stands for them.
                found[path] = [
                    n + 1 for hunk in spans for n in range(hunk.new_start, max(hunk.new_end, hunk.new_start + 1))
                ]
        return found

    @cached_property
    def touched(self) -> list[Touched]:
        found = []
        for path, numbers in self.lines.items():
            old, new = (units.parse_or_nothing(text).body for text in self.texts[path])
            real = {name for name, node in functions(old) if not is_stub(node)}
            for name, node in functions(new):
                if not is_stub(node) and not set(numbers).isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1)):
                    found.append(Touched(path, name, node, name not in real))
        return found

    @cached_property
    def nearby(self) -> list[str]:
        """Old tests that name a changed function, or the class of a changed method."""
        names = {
            part for touched in self.touched for part in touched.name.split(".") if re.fullmatch(r"(?!__)\w+", part)
        }
        if not names or not self._roles.suite.modules:
            return []
        pattern = rf"\b({'|'.join(sorted(names)[:50])})\b"
        modules = set(self._roles.suite.modules)
        places = {path.partition("/")[0] for path in modules}
        hits: dict[str, list[int]] = {}
        for path, line, _ in self._tree.git.grep("-P", "-e", pattern, "--", *places, most=500):
            if path in modules:
                hits.setdefault(path, []).append(line)
        found = []
        for path in sorted(hits, key=lambda path: -len(hits[path]))[:_NEARBY_FILES]:
            for name, node in functions(units.parse_or_nothing(form.text_or_nothing(path, self._tree.read(path))).body):
                if any(node.lineno <= line <= (node.end_lineno or 0) for line in hits[path]):
                    found.append(f"{path}::{name.replace('.', '::')}")
        return found[:_NEARBY_TESTS]

    def lost_inline_tests(self) -> list[str]:
        """Doctest examples, and test functions inside source files, that are no longer there. They may move."""
        suite = self._roles.suite
        before, after = Counter[str](), Counter[str]()
        for path in self.source:
            old, new = self.texts[path]
            before += _inline_tests(path, old, examples=path in suite.doctests, code=path in suite.modules)
            after += _inline_tests(path, new, examples=bool(suite.doctests), code=bool(before)) if new else Counter()
        return list(before - after)


def _named(name: str, patterns: list[str]) -> bool:
    return any(name.startswith(pattern) or fnmatch(name, pattern) for pattern in patterns)


def _inline_tests(path: str, text: str, *, examples: bool, code: bool) -> Counter[str]:
    found = Counter[str]()
    tree = units.parse_or_nothing(text if path.endswith(".py") and (examples or code) else "")
    if examples:
        holders = (node for node in ast.walk(tree) if isinstance(node, ast.Module | units.Definition))
        for prose in filter(None, map(ast.get_docstring, holders)) if path.endswith(".py") else [text]:
            try:
                found.update(f">>> {e.source}{e.want}".strip() for e in doctest.DocTestParser().get_examples(prose))
            except ValueError:
                continue
    if code:
        found.update(
            ast.unparse(node) for name, node in functions(tree.body) if name.rpartition(".")[2].startswith("test")
        )
    return found
