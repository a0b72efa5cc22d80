"""What an agent may read and write. A refusal here saves a turn; the judge has the last word."""

import importlib.machinery
import os
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pathspec

from ..redaction import is_key_file
from ..text import listed, mentions
from . import form, units
from .files import LINK, File
from .repository import Repository
from .roles import Roles, changes_settings, guarded_settings
from .store import Tree

_LONGEST_PATH, _LONGEST_NAME = 1000, 255
_MOST_LINKS = 20


class Refused(Exception):
    """Tells an agent why not, and what it can do in its place."""


class Forbidden(Refused):
    """The file is not this agent's to write."""

    def __init__(self, path: str, why: str) -> None:
        super().__init__(why)
        self.path = path


@dataclass(frozen=True)
class Scope:
    """What an agent may write. The default is nothing."""

    source: bool = False
    tests: bool = False
    only_add: bool = False  # Not even the run's own tests may change.
    globs: tuple[str, ...] | None = None  # Narrows `source` and `tests`.
    files: tuple[str, ...] = ()  # Exact paths, allowed whatever their role.
    missing: tuple[str, ...] = ()  # Packages that must not be stubbed.
    test_data: tuple[str, ...] = ()  # Files that are tests' because a tester wrote them.


def matches(globs: Iterable[str], *paths: str) -> bool:
    return any(map(pathspec.GitIgnoreSpec.from_lines(globs).match_file, paths))


def spelled(root: Path, tree: Tree, name: str) -> str:
    """The one true spelling of a path in the project, with the tree's links followed. Raises Refused."""
    try:
        sizes = [len(os.fsencode(part)) for part in name.split("/")]
    except UnicodeError:
        sizes = [_LONGEST_PATH]
    if "\0" in name or "\\" in name or sum(sizes) > _LONGEST_PATH or max(sizes) > _LONGEST_NAME:
        raise Refused(f"{name!r:.200} is not a usable path.")
    path = name
    for _ in range(_MOST_LINKS):
        full = Path(os.path.normpath(root / path))
        if not full.is_relative_to(root):
            break
        path = full.relative_to(root).as_posix()
        if ".git" in path.lower().split("/"):
            raise Refused(f"{name} is private.")
        starts = (str(start) for start in reversed([PurePosixPath(path), *PurePosixPath(path).parents]))
        link = next((start for start in starts if tree.entries.get(start, "").startswith(LINK)), None)
        if not (link and (target := tree.read(link))):
            return path
        path = posixpath.join(posixpath.dirname(link), os.fsdecode(target.data)) + path[len(link) :]
    raise Refused(f"{name} is outside the project. Paths are relative to the repository's root.")


@dataclass(frozen=True)
class Policy:
    """`view` is the project as the agent found it. Roles come late, since they wait for pytest's collection."""

    repository: Repository
    view: Tree
    scope: Scope
    spec: str
    roles: Callable[[], Roles]

    def resolve(self, name: str) -> str:
        path = spelled(self.repository.root, self.view, name)
        if path in self.scope.files or path == ".":
            return path
        if is_key_file(path):
            raise Refused(f"{name} is private.")
        if path not in self.view and self.repository.ignores([path]):
            raise Refused(f"{name} is ignored by git, so it is no part of the project.")
        return path

    def check(self, path: str, new: File | None) -> None:
        """Raises Refused unless this agent may leave the file so. None deletes it."""
        scope, old = self.scope, self.view.read(path)
        if path in scope.files:
            return
        if not (scope.source or scope.tests):
            raise Refused(f"You may write only {listed(scope.files)}." if scope.files else "Your task is read-only.")
        self._check_place(path)
        self._check_settings(path, old, new)
        self._check_owner(path, old, new)
        if PurePosixPath(path).name == ".gitignore":
            before, after = (set(form.text_or_nothing(path, file).splitlines()) for file in (old, new))
            uncovers = before - after or any(line.startswith("!") for line in after - before)
            if uncovers and not mentions(self.spec, ".gitignore"):
                raise Forbidden(path, f"{path} keeps private files private, so you may only add patterns to it.")
        if new and not old:
            self._check_shadowing(path)

    def _check_place(self, path: str) -> None:
        home, globs = self.roles().home, self.scope.globs
        if not PurePosixPath(path).is_relative_to(home):
            raise Forbidden(path, f"You may write only under {home}/.")
        if any((self.repository.root / folder / ".git").exists() for folder in PurePosixPath(path).parents[:-1]):
            raise Forbidden(path, f"{path} is in a submodule, which this run cannot commit to.")
        if globs is not None and not matches(globs, path, str(PurePosixPath(path).relative_to(home))):
            raise Forbidden(path, f"You may write only {listed(globs)}.")

    def _check_settings(self, path: str, old: File | None, new: File | None) -> None:
        is_asked_for = mentions(self.spec, PurePosixPath(path).name)
        if self.roles().of(path) in ("settings", "protected") and not is_asked_for:
            raise Forbidden(path, f"{path} decides how tests are run or committed, and the spec does not name it.")
        if self.roles().of(path) == "test":
            return  # A sample project among the tests' data may have any settings, even broken ones.
        try:
            guarded_settings(path, new)
        except ValueError as error:
            raise Refused(f"{path} would not parse: {error}") from None
        if changes_settings(path, old, new) and not is_asked_for:
            raise Forbidden(path, f"The pytest, coverage and agentloop settings in {path} must stay as they are.")

    def _check_owner(self, path: str, old: File | None, new: File | None) -> None:
        scope, roles = self.scope, self.roles()
        is_new_data = scope.tests and not scope.source and roles.may_be_test_data(path)
        if roles.of(path) == "test" or path in scope.test_data or is_new_data:
            if not scope.tests:
                raise Forbidden(
                    path, f"{path} belongs to the tests, which you cannot change. If one is wrong, call dispute."
                )
            self._check_test(path, old, new)
        elif not scope.source:
            places = f" and go under {listed(roles.suite.testpaths)}" if roles.suite.testpaths else ""
            raise Forbidden(
                path, f"{path} is not a test file. Tests are named {listed(roles.suite.python_files)}{places}."
            )

    def _check_test(self, path: str, old: File | None, new: File | None) -> None:
        if not path.endswith(".py") or not new:
            if self.scope.only_add and old:
                raise Refused(f"You may only add: {path} must stay as it is.")
            return
        before, after = form.text_or_nothing(path, old), form.text(path, new)
        is_conftest = PurePosixPath(path).name == "conftest.py"
        if is_conftest or self.roles().is_test_module(path):
            try:
                units.parse(after)
            except SyntaxError as error:
                raise Refused(f"SyntaxError in {path}, line {error.lineno}: {error.msg}") from None
        if taken := self._doubled(before, after):
            raise Refused(f"{path} would define {listed(taken)} twice, so that only one would run. Choose a new name.")
        if self.scope.only_add:
            difference = units.compare(before, after)
            steering = difference.steering(self.roles().suite.fixtures) if old or is_conftest else []
            if touched := [*difference.altered, *difference.removed, *steering]:
                raise Refused(f"You may only add, and {listed(touched)} in {path} affects other tests. Use a new file.")

    def _doubled(self, before: str, after: str) -> list[str]:
        old, new = (
            Counter(unit.name for unit in units.every(text) if isinstance(unit.node, units.Definition))
            for text in (before, after)
        )
        tests = (name for name in new if "test" in name.rpartition("::")[2].lower())
        return [name for name in tests if new[name] > max(1, old[name])]

    def _check_shadowing(self, path: str) -> None:
        file, home = PurePosixPath(path), PurePosixPath(self.roles().home)
        module = file.parent if file.stem == "__init__" else file.with_suffix("")
        if file.suffix != ".py" or str(module.parent / "__init__.py") in self.view or f"{module}.py" in self.view:
            return
        if module.name in self.scope.missing:
            raise Refused(f"{module.name} is a missing package; do not stand in for it. Declare it, or do without it.")
        if module.parent not in (home, home / "src", home / "tests", PurePosixPath()):
            return
        found = importlib.machinery.PathFinder.find_spec(module.name)
        installed = found and found.origin and not mentions(self.spec, module.name) and file.stem != "conftest"
        essential = module.name in sys.stdlib_module_names or re.fullmatch("_?pytest|pluggy", module.name)
        if (essential or installed) and module.name not in ("test", "tests"):
            raise Refused(f"{path} would hide the installed module {module.name}. Choose another name.")
