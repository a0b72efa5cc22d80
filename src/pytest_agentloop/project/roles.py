"""Which files are tests, settings or source, from what pytest collects and what the tests use."""

import configparser
import posixpath
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Literal

from ..text import mentions
from . import form
from .files import File
from .store import Tree

# `settings` decide how tests run. What is `protected` decides how code is committed or found.
Role = Literal["settings", "protected", "test", "source"]

SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc", ".coveragerc.toml"),
    *("sitecustomize.py", "usercustomize.py"),
)
_GUARDED_TOOLS = ("pytest", "coverage", "agentloop")
_PROTECTED = (".gitattributes", ".gitmodules", ".pre-commit-config.yaml")
_PROTECTED_FOLDERS = (".agentloop", ".wrangler", ".husky", ".githooks", ".dist-info", ".egg-info", "__pycache__")
_TEST_FOLDER = re.compile(r"(.*[_-])?(tests?|testing|specs?)|(unit|integration)tests?|tests?[_-].*")
_DATA_FOLDER = re.compile(r"test_?data|test_?files|__snapshots__|cassettes|goldens?")
_NAMED_LIKE_A_TEST = re.compile(r"_?test.*|.*_test(s|ing|_?utils?|_?helpers?)?")
_USUAL_NAMES = ("test_*.py", "*_test.py")
_NOT_DATA = (".py", ".pyi", ".md", ".rst", *SHARED_SETTINGS)


@dataclass(frozen=True)
class Suite:
    """What pytest said of a tree. Paths are relative to the git root."""

    modules: list[str] = field(default_factory=list)
    doctests: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    testpaths: list[str] = field(default_factory=list)
    fixtures: list[str] = field(default_factory=list)
    python_files: list[str] = field(default_factory=lambda: list(_USUAL_NAMES))
    python_classes: list[str] = field(default_factory=lambda: ["Test"])
    python_functions: list[str] = field(default_factory=lambda: ["test"])


def guarded_settings(path: str, file: File | None) -> object:
    """The parts of a shared settings file that decide how tests run. Raises ValueError if it cannot be parsed."""
    name = PurePosixPath(path).name
    if name not in SHARED_SETTINGS or not file:
        return {}
    if name == "pyproject.toml":
        tools = tomllib.loads(form.text(path, file)).get("tool", {})
        return {tool: tools[tool] for tool in _GUARDED_TOOLS if isinstance(tools, dict) and tool in tools}
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(form.text(path, file))
    except configparser.Error as error:
        raise ValueError(error) from None
    return {name: dict(parser[name]) for name in parser.sections() if re.match("(tool:)?pytest|coverage:", name)}


def changes_settings(path: str, old: File | None, new: File | None) -> bool:
    try:
        return guarded_settings(path, old) != guarded_settings(path, new)
    except ValueError:
        return True


def _parents(path: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(path).parents][:-1]


class Roles:
    def __init__(self, tree: Tree, suite: Suite, home: str, hooks: str = "", spec: str = "") -> None:
        """`home` is pytest's root folder and `hooks` git's. A file that the spec names is the subject of the work."""
        self._tree, self.suite, self.home, self._hooks, self._spec = tree, suite, home, hooks, spec
        self._collected = set(suite.modules)
        # `python_files = *.py` says nothing about any one file.
        self._patterns = [pattern for pattern in suite.python_files if not fnmatch("any.py", pattern)] or _USUAL_NAMES
        self._deciding: set[str] = set()
        self.of = cache(self._of)
        self._is_test_folder = cache(self._holds_only_tests)

    def is_test_module(self, path: str) -> bool:
        name = PurePosixPath(path).name
        by_name = any(fnmatch(name, pattern) for pattern in self._patterns)
        by_path = any(fnmatch(path, f"*{pattern}") for pattern in self._patterns if "/" in pattern)
        return name.endswith(".py") and (by_name or by_path)

    def is_plainly_a_test(self, path: str) -> bool:
        """By its name or its folder's. That is quick enough to ask of every file."""
        if "test" not in path:
            return False
        return self.is_test_module(path) or bool(re.search(r"(^|/)(tests?/|(tests|conftest)\.py$)", path))

    def is_test_name(self, name: str) -> bool:
        return _fits(name, self.suite.python_functions)

    def is_test_class(self, name: str) -> bool:
        return _fits(name, self.suite.python_classes)

    def may_be_test_data(self, path: str) -> bool:
        """A new file that is not code, beside or below tests that share their folder with source."""
        near = set(_parents(path)) & set(self._test_modules_by_folder) - {self.home}
        named = any(part in ("data", "fixtures") for part in PurePosixPath(path).parts)
        return bool(near or named) and not path.endswith(_NOT_DATA) and path not in self._tree

    def _of(self, path: str) -> Role:
        *folders, name = PurePosixPath(path.lower()).parts
        in_tests = any(map(self._is_test_folder, _parents(path)))
        is_named_by_pytest = path in self.suite.settings and not path.endswith(_NOT_DATA)
        if is_named_by_pytest or name in SETTINGS or (name.endswith((".pth", ".pyc")) and not in_tests):
            return "settings"
        if name == "conftest.py" or (in_tests and "__pycache__" not in folders):
            return "test"
        if name in _PROTECTED or self._hooks in _parents(path) or any(f.endswith(_PROTECTED_FOLDERS) for f in folders):
            return "protected"
        if self.is_test_module(path) and self._holds_tests(path):
            return "test"
        if path in self._deciding or path not in self._tree or mentions(self._spec, path):
            return "source"
        self._deciding.add(path)  # Two helpers may import each other.
        users = self._importers(path) if name.endswith(".py") else self._readers(path)
        return "test" if users and all(self.of(user) == "test" for user in users) else "source"

    @cached_property
    def _test_modules_by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in filter(self.is_test_module, self.suite.modules):
            found[str(PurePosixPath(path).parent)].append(PurePosixPath(path).stem)
        return dict(found)

    @cached_property
    def _modules_by_folder(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for path in self._tree.entries:
            if path.endswith(".py"):
                folder, _, name = path.rpartition("/")
                found[folder or "."].add(name[:-3])
        return dict(found)

    def _holds_only_tests(self, folder: str) -> bool:
        path = PurePosixPath(folder)
        if PurePosixPath(self.home).is_relative_to(path):
            return False
        if (
            path.name == "tests"
            or folder == posixpath.normpath(f"{self.home}/test")
            or _DATA_FOLDER.fullmatch(path.name)
        ):
            return True
        listed = folder in self.suite.testpaths
        has_tests = any(PurePosixPath(other).is_relative_to(path) for other in self._test_modules_by_folder)
        if _TEST_FOLDER.fullmatch(path.name) and (listed or has_tests):
            return f"{folder}/tests" not in self._packages_in(folder)  # With tests of its own, it is source.
        if not self._is_folder_of_tests(folder):
            return False
        tests, code = self._test_modules_by_folder[folder], self._modules_by_folder.get(folder, set())
        others = {stem for stem in code - {"conftest"} if not self.is_test_module(f"{stem}.py")}
        return not any(stem in test for stem in others for test in tests) and (listed or not others)

    def _is_folder_of_tests(self, folder: str) -> bool:
        """It has test modules, and neither is a package nor holds one of source."""
        if folder not in self._test_modules_by_folder or folder == self.home:
            return False
        source_packages = set(self._packages_in(folder)) - set(self._test_modules_by_folder)
        return "__init__" not in self._modules_by_folder.get(folder, ()) and not source_packages

    def _packages_in(self, folder: str) -> list[str]:
        inner = (other for other in self._modules_by_folder if other.rpartition("/")[0] == folder)
        return [other for other in inner if "__init__" in self._modules_by_folder[other]]

    def _holds_tests(self, path: str) -> bool:
        if path in self._collected:
            return True
        if path in self._tree:
            names = "|".join(re.escape(name.strip("*")) for name in self.suite.python_functions)
            return bool(re.search(rf"def ({names})", self._tree.text(path)))
        places = {*self.suite.testpaths, *self._test_modules_by_folder}
        return not self.suite.testpaths or bool(places & {".", *_parents(path)})

    def _importers(self, path: str) -> list[str]:
        """Of a module that could be a helper of tests, by its name or its place."""
        file = PurePosixPath(path)
        module = file.parent if file.stem == "__init__" else file.with_suffix("")
        folder = str(module.parent)
        is_public_api = module.name == "testing" and "__init__" in self._modules_by_folder.get(folder, ())
        has_own_tests = any(module.name in test for test in self._test_modules_by_folder.get(folder, ()))
        by_name = _NAMED_LIKE_A_TEST.fullmatch(module.name) and not is_public_api
        if not (by_name or (self._is_folder_of_tests(folder) and not has_own_tests)):
            return []
        pattern = rf"^\s*(from|import)\s.*\b{re.escape(module.name)}\b"
        return [other for other in self._tree.files_matching("-E", "-e", pattern, within=["*.py"]) if other != path]

    def _readers(self, path: str) -> list[str]:
        """The Python files that name this data file or, failing that, its folder."""
        if path.endswith(_NOT_DATA) or path in self.suite.doctests:
            return []
        file = PurePosixPath(path)
        readers = self._tree.files_matching("-F", "-e", file.name, within=["*.py"])
        if not readers and file.parent.name and str(file.parent) not in self._modules_by_folder:
            return self._tree.files_matching("-E", "-e", f"[\"'/]{re.escape(file.parent.name)}[\"'/]", within=["*.py"])
        return readers


def _fits(name: str, patterns: list[str]) -> bool:
    return any(name.startswith(pattern) or fnmatch(name, pattern) for pattern in patterns)
