"""Who may read and write what."""

import configparser
import importlib.machinery
import os
import re
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pathspec

from ..redaction import is_secret_file
from ..text import listed, mentions
from . import form, units
from .files import File
from .roles import Roles, Suite
from .tree import Tree

_LONGEST_PATH, _LONGEST_NAME = 1000, 255
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_GUARDED_TOOLS = ("pytest", "coverage", "agentloop")


class Refused(Exception):
    """Tells an agent why not, and what it can do in its place."""


@dataclass(frozen=True)
class Scope:
    """What an agent may write. The default is nothing."""

    source: bool = False
    tests: bool = False
    only_add: bool = False  # Not even the run's own tests may change.
    globs: tuple[str, ...] | None = None  # Narrows `source` and `tests`.
    files: tuple[str, ...] = ()  # Exact paths, allowed whatever their role.
    missing: tuple[str, ...] = ()  # Packages that must not be stubbed.


def matches(globs: Iterable[str], *paths: str) -> bool:
    return any(map(pathspec.GitIgnoreSpec.from_lines(globs).match_file, paths))


def guarded_settings(path: str, file: File | None) -> object:
    """The parts of a shared settings file that decide how tests run. Raises ValueError if it cannot be parsed."""
    name = PurePosixPath(path).name
    if name not in _SHARED_SETTINGS or not file:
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


class Policy:
    def __init__(self, tree: Tree, home: Path) -> None:
        self._tree, self._root, self._home = tree, tree.root, home
        self.spec = ""
        self.learn(Suite())

    def learn(self, suite: Suite) -> None:
        self.roles = Roles(self._tree, self._home.relative_to(self._root).as_posix(), suite)

    def resolve(self, name: str, scope: Scope) -> str:
        """The one true spelling of a path that an agent may look at."""
        try:
            full = (self._root / name).resolve()
            if len(os.fsencode(full)) > _LONGEST_PATH or any(len(os.fsencode(p)) > _LONGEST_NAME for p in full.parts):
                raise ValueError
        except (OSError, ValueError, RuntimeError):
            raise Refused(f"{name!r:.200} is not a usable path.") from None
        if not full.is_relative_to(self._root):
            raise Refused(f"{name} is outside the project. Paths are relative to the repository's root.")
        path = full.relative_to(self._root).as_posix()
        if path in scope.files or path == ".":
            return path
        if ".git" in path.lower().split("/") or is_secret_file(path):
            raise Refused(f"{name} is private.")
        if not self._submodule(path) and self._tree.git.ignores([path]):
            raise Refused(f"{name} is ignored by git, so it is no part of the project.")
        return path

    def check(self, path: str, old: File | None, new: File | None, scope: Scope) -> None:
        """Raises Refused unless this agent may turn `old` into `new`."""
        if path in scope.files:
            return
        if not (scope.source or scope.tests):
            raise Refused(f"You may write only {listed(scope.files)}." if scope.files else "Your task is read-only.")
        self._check_place(path, scope)
        role = self.roles.of(path)
        if role == "settings":
            raise Refused(f"{path} decides how tests are run or committed, so no agent may write it.")
        if self._is_test(path) or (scope.tests and not scope.source and self.roles.may_be_test_data(path)):
            if not scope.tests:
                raise Refused(f"{path} belongs to the tests, which you cannot change. If one is wrong, call dispute.")
            self._check_test(path, old, new, scope)
        elif not scope.source:
            suite = self.roles.suite
            raise Refused(
                f"{path} is not a test file. Tests are named {listed(suite.python_files)}"
                + (f" and go under {listed(suite.testpaths)}." if suite.testpaths else ".")
            )
        try:
            if guarded_settings(path, old) != guarded_settings(path, new):
                raise Refused(f"The pytest, coverage and agentloop settings in {path} must stay exactly as they are.")
        except ValueError as error:
            raise Refused(f"{path} would not parse: {error}") from None
        if PurePosixPath(path).name == ".gitignore":
            before, after = (set(form.text_or_nothing(path, file).splitlines()) for file in (old, new))
            if before - after or any(line.startswith("!") for line in after - before):
                raise Refused(f"{path} keeps private files private, so you may only add patterns to it.")
        if new and not old:
            self._check_shadowing(path, scope)

    def protects(self, path: str, old: File | None, new: File | None) -> bool:
        """Whether running code must not make this change."""
        if not new:
            return True
        role = self.roles.of(path)
        if role != "source":
            # Tests may leave new output files beside themselves.
            made_by_tools = any(part.endswith(("__pycache__", ".egg-info", ".dist-info")) for part in path.split("/"))
            return not made_by_tools and (role == "settings" or old is not None or path.endswith(".py"))
        try:
            return guarded_settings(path, old) != guarded_settings(path, new)
        except ValueError:
            return True

    def _is_test(self, path: str) -> bool:
        if self.roles.of(path) != "test":
            return False
        # A data file that the spec names is the subject of the work, even if only tests read it.
        is_data = not path.endswith(".py") and not any("test" in part for part in path.split("/"))
        return not (is_data and mentions(self.spec, path))

    def _submodule(self, path: str) -> bool:
        return any((self._root / parent / ".git").exists() for parent in PurePosixPath(path).parents[:-1])

    def _check_place(self, path: str, scope: Scope) -> None:
        full = self._root / path
        if not full.is_relative_to(self._home):
            raise Refused(f"You may write only under {self._home.relative_to(self._root)}/.")
        if self._submodule(path):
            raise Refused(f"{path} is in a submodule, which this run cannot commit to.")
        if full.is_dir() or (full.exists() and not full.is_file()):
            raise Refused(f"{path} is not a file.")
        if scope.globs is not None and not matches(scope.globs, path, full.relative_to(self._home).as_posix()):
            raise Refused(f"You may write only {listed(scope.globs)}.")

    def _check_test(self, path: str, old: File | None, new: File | None, scope: Scope) -> None:
        on_disk = self._tree.read(path)
        if not path.endswith(".py") or not new:
            if scope.only_add and on_disk:
                raise Refused(f"This time, only add: {path} must stay as it is.")
            return
        roles, source = self.roles, form.text(path, new)
        conftest = PurePosixPath(path).name in ("conftest.py", "__init__.py")
        if conftest or roles.is_test_module(path):
            try:
                units.parse(source)
            except SyntaxError as error:
                raise Refused(f"SyntaxError in {path}, line {error.lineno}: {error.msg}") from None
        if scope.only_add and (altered := units.compare(form.text_or_nothing(path, on_disk), source).altered):
            raise Refused(f"This time, only add: {listed(altered)} in {path} must stay as it is.")
        origin = self._tree.origin(path)
        difference = units.compare(form.text_or_nothing(path, origin), source)
        if taken := [name for name in difference.doubled if "test" in name.lower().rpartition("::")[2]]:
            raise Refused(f"{path} would define {listed(taken)} twice, so that only one would run. Choose a new name.")
        steering = [name for name in difference.steering if origin or conftest or name == "pytest_plugins"]
        if conftest:
            steering += [
                n for n, node in difference.added.items() if units.is_fixture(node) and n in roles.suite.fixtures
            ]
        if steering:
            raise Refused(
                f"{listed(steering)} in {path} would change how other tests run. Add only tests, imports, helpers "
                "and plain fixtures with new names there, or use a new test file."
            )

    def _check_shadowing(self, path: str, scope: Scope) -> None:
        file = PurePosixPath(path)
        if file.suffix != ".py":
            return
        module = file.parent if file.stem == "__init__" else file.with_suffix("")
        folder = self._root / module.parent
        if (folder / "__init__.py").exists() or (self._root / f"{module}.py").exists():
            return
        if module.name in scope.missing:
            raise Refused(f"{module.name} is a missing package; do not stand in for it. Do without it, or give_up.")
        if folder not in (self._home, self._home / "src", self._home / "tests", self._root):
            return
        found = importlib.machinery.PathFinder.find_spec(module.name)
        installed = found and found.origin and not mentions(self.spec, module.name) and file.stem != "conftest"
        essential = module.name in sys.stdlib_module_names or re.fullmatch("_?pytest|pluggy", module.name)
        if (essential or installed) and module.name not in ("test", "tests"):
            raise Refused(f"{path} would hide the installed module {module.name}. Choose another name.")
