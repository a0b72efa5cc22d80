"""Which files are tests, settings or source, from what pytest collects and reads."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Literal

from . import form
from .tree import Tree

Role = Literal["settings", "test", "source"]

_SETTINGS = {
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc", ".coveragerc.toml"),
    *("sitecustomize.py", "usercustomize.py", ".gitattributes", ".gitmodules", ".pre-commit-config.yaml"),
}
_SETTINGS_FOLDERS = (".agentloop", ".wrangler", ".husky", ".githooks", ".dist-info", ".egg-info", "__pycache__")
_TEST_FOLDER = re.compile(r"(.*[_-])?(tests?|testing|specs?)|(unit|integration)tests?|tests?[_-].*")
_DATA_FOLDER = re.compile(r"test_?data|test_?files|__snapshots__|cassettes|goldens?")
_USUAL_NAMES = ("test_*.py", "*_test.py")
_NOT_DATA = (".py", ".pyi", ".md", ".rst", "pyproject.toml", "setup.cfg", "tox.ini")


@dataclass(frozen=True)
class Suite:
    """What pytest said of the untouched tree. Paths are relative to the git root."""

    modules: list[str] = field(default_factory=list)
    doctests: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    testpaths: list[str] = field(default_factory=list)
    fixtures: list[str] = field(default_factory=list)
    python_files: list[str] = field(default_factory=lambda: list(_USUAL_NAMES))
    python_classes: list[str] = field(default_factory=lambda: ["Test"])
    python_functions: list[str] = field(default_factory=lambda: ["test"])


def _parents(path: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(path).parents][:-1]


class Roles:
    def __init__(self, tree: Tree, home: str, suite: Suite) -> None:
        self._tree, self._home, self.suite = tree, home, suite
        self._collected = set(suite.modules)
        # `python_files = *.py` says nothing about any one file.
        self._patterns = [pattern for pattern in suite.python_files if not fnmatch("any.py", pattern)] or _USUAL_NAMES
        self._cached = cache(self._of)
        self.testers_files: set[str] = set()

    def is_test_module(self, path: str) -> bool:
        name = PurePosixPath(path).name
        return name.endswith(".py") and any(
            fnmatch(name, p) or fnmatch(path, f"*{p}") * ("/" in p) for p in self._patterns
        )

    def may_be_test_data(self, path: str) -> bool:
        """A new file that is not code, beside or below tests that share their folder with source."""
        near = set(_parents(path)) & set(self._test_modules_by_folder) - {self._home}
        named = any(part in ("data", "fixtures") for part in PurePosixPath(path).parts)
        return bool(near or named) and not path.endswith(_NOT_DATA) and self._tree.origin(path) is None

    def of(self, path: str) -> Role:
        return "test" if path in self.testers_files else self._cached(path)

    def _of(self, path: str) -> Role:
        parts = PurePosixPath(path.lower()).parts
        if parts[-1] in _SETTINGS or parts[-1].endswith((".pth", ".pyc")) or path in self._named_settings:
            return "settings"
        if any(part.endswith(_SETTINGS_FOLDERS) for part in parts[:-1]) or self._hooks in _parents(path):
            return "settings"
        if parts[-1] == "conftest.py" or any(map(self._is_test_folder, _parents(path))):
            return "test"
        if self.is_test_module(path):
            return "test" if self._holds_tests(path) else "source"
        return "test" if self._only_tests_read(path) else "source"

    @cached_property
    def _named_settings(self) -> set[str]:
        return {path for path in self.suite.settings if not path.endswith(_NOT_DATA)}

    @cached_property
    def _hooks(self) -> str:
        return os.path.normpath(self._tree.git.line("config", "core.hooksPath") or ".git")

    @cached_property
    def _test_modules_by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in filter(self.is_test_module, self.suite.modules):
            found[str(PurePosixPath(path).parent)].append(PurePosixPath(path).stem)
        return dict(found)

    def _is_test_folder(self, folder: str) -> bool:
        path = PurePosixPath(folder)
        if PurePosixPath(self._home).is_relative_to(path):
            return False
        if (
            path.name == "tests"
            or folder == os.path.normpath(f"{self._home}/test")
            or _DATA_FOLDER.fullmatch(path.name)
        ):
            return True
        named, listed = bool(_TEST_FOLDER.fullmatch(path.name)), folder in self.suite.testpaths
        tests = self._test_modules_by_folder.get(folder, [])
        if named and (listed or any(PurePosixPath(f).is_relative_to(path) for f in self._test_modules_by_folder)):
            return not any(_TEST_FOLDER.fullmatch(inner.name) for inner in self._packages_in(folder))
        if not tests:
            return False
        code = {file.stem for file in (self._tree.root / folder).glob("*.py")}
        others = code - {"conftest", "__init__"} - {stem for stem in code if self.is_test_module(f"{stem}.py")}
        if "__init__" in code or self._packages_in(folder) or any(name in test for name in others for test in tests):
            return False
        return listed or not others

    def _packages_in(self, folder: str) -> list[PurePosixPath]:
        """Sub-packages that are not tests themselves, which mark `folder` as source."""
        inner = (PurePosixPath(folder, file.parent.name) for file in (self._tree.root / folder).glob("*/__init__.py"))
        if _TEST_FOLDER.fullmatch(PurePosixPath(folder).name):
            return [path for path in inner if path.name == "tests"]
        return [path for path in inner if str(path) not in self._test_modules_by_folder]

    def _holds_tests(self, path: str) -> bool:
        if path in self._collected:
            return True
        if origin := self._tree.origin(path):
            names = "|".join(re.escape(name.strip("*")) for name in self.suite.python_functions)
            return bool(re.search(rf"def ({names})", form.text_or_nothing(path, origin)))
        places = {*self.suite.testpaths, *self._test_modules_by_folder}
        return not self.suite.testpaths or bool(places & {".", *_parents(path)})

    def _only_tests_read(self, path: str) -> bool:
        """Whether tests, and no source, name this data file or its folder."""
        if path.endswith(_NOT_DATA) or path in self.suite.doctests or self._tree.origin(path) is None:
            return False
        file = PurePosixPath(path)
        clues = [re.escape(file.name)]
        if file.parent.name and not any((self._tree.root / file.parent).glob("*.py")):
            clues.append(f"[\"'/]{re.escape(file.parent.name)}[\"'/]")
        for clue in clues:
            readers = {name for name, _, _ in self._tree.git.grep("-E", "-e", clue, "--", "*.py", most=200)}
            if readers := {
                name for name in readers if re.search(clue, form.text_or_nothing(name, self._tree.origin(name)))
            }:
                return all(self.of(name) == "test" for name in readers)
        return False
