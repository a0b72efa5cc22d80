"""What a change does to the tests: which are new, which moved, and which may now behave differently."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from ..project import units
from ..project.units import Unit
from ..worker.protocol import Collected, file_of
from . import growth
from .change import Change
from .survey import Survey

_NOT_READ_BY_TESTS = re.compile(r"(?i)(^|/)(readme[^/]*|[^/]*requirements[^/]*|\.git\w+)$")


@dataclass(frozen=True)
class Found:
    """The test functions that pytest collects from the affected files of one tree."""

    new: list[str]
    grown: list[str]  # Old ones whose code or number of cases changed.
    moved: dict[str, str]  # From the old id to the new one.
    readers: list[str]  # Old ones that use a changed helper or data file.
    broken: list[str]  # Files that could not be collected.
    functions: Mapping[str, Collected]

    @property
    def fresh(self) -> list[str]:
        return [*self.new, *self.grown]


class Novelty:
    def __init__(self, change: Change, survey: Survey) -> None:
        self._change, self._survey, self._differences = change, survey, change.test_units

    @cached_property
    def definitions(self) -> set[str]:
        """Of the units of tests that were added or altered."""
        return {
            f"{path}::{name}" for path, found in self._differences.items() for name in (*found.added, *found.altered)
        }

    @cached_property
    def data(self) -> list[str]:
        return [path for path in self._change.tests if not path.endswith(".py") and not _NOT_READ_BY_TESTS.search(path)]

    @cached_property
    def moves(self) -> dict[str, str]:
        """Each removed unit that has turned up under another name or in another file."""
        arrivals = {
            f"{path}::{name}": found.new[name] for path, found in self._differences.items() for name in found.added
        }
        arrivals = {place: unit for place, unit in arrivals.items() if isinstance(unit.node, units.Function)}
        moves = {}
        for path, found in self._differences.items():
            for old in (found.old[name] for name in found.removed if isinstance(found.old[name].node, units.Function)):
                likeliest_first = sorted(arrivals, key=lambda place: arrivals[place].own_name != old.own_name)
                fitting = (place for place in likeliest_first if self._is_same_test(path, old, place, arrivals[place]))
                if place := next(fitting, None):
                    moves[f"{path}::{old.name}"] = place
                    del arrivals[place]
        return moves

    def _is_same_test(self, path: str, old: Unit, place: str, new: Unit) -> bool:
        """Its names must also mean what they meant."""
        if not (growth.only_gained(old, new) and (old.meaning.body or old.own_name == new.own_name)):  # type: ignore[attr-defined]
            return False
        before, after = self._differences[path].old, self._differences[file_of(place)].new
        for name in old.reads.intersection(before, after):
            was_local = not isinstance(before[name].node, units.Import)
            is_now_imported = was_local and isinstance(after[name].node, units.Import)
            if not (is_now_imported or growth.only_gained(before[name], after[name])):
                return False
        return True

    @cached_property
    def users(self) -> list[str]:
        """The units and whole modules that use an altered helper or data file."""
        found = [unit for path in self._differences for unit in self._users_of_helpers(path)]
        return list(dict.fromkeys(found + [unit for path in self.data for unit in self._users_of_data(path)]))

    def _users_of_helpers(self, path: str) -> Iterator[str]:
        difference, roles = self._differences[path], self._change.roles
        altered = [difference.old[name] for name in (*difference.altered, *difference.removed)]
        helpers = [
            unit
            for unit in altered
            if not (roles.is_test_name(unit.own_name) and not unit.is_fixture and isinstance(unit.node, units.Function))
        ]
        for unit in helpers:
            if unit.steers or isinstance(unit.node, ast.ClassDef):
                yield f"{path}::{unit.owner or unit.name}" if unit.owner or not unit.steers else path
        names = {unit.own_name for unit in helpers}
        own = units.users(self._change.texts[path][0], names)
        yield from (f"{path}::{name}" for name in own)
        if path not in self._survey.suite.modules:
            defined = {
                name
                for name in (*names, *own)
                if not isinstance(getattr(difference.old.get(name), "node", None), units.Import)
            }
            yield from self._users_elsewhere({name.rpartition("::")[2] for name in defined})

    def _users_elsewhere(self, names: set[str]) -> Iterator[str]:
        for module in self._modules_naming(names, whole_words=True):
            yield from (f"{module}::{name}" for name in units.users(self._change.head.text(module), names))

    def _users_of_data(self, path: str) -> Iterable[str]:
        """The modules that name the file, or else its folder, or else those that are nearest to it."""
        file, modules = PurePosixPath(path), self._survey.suite.modules
        if path in modules or path in self._survey.suite.doctests:
            return [path]
        folders = [folder.name for folder in file.parents[:2] if folder.name not in ("tests", "test", "")]
        for clue in (file.name, *folders[:1], file.stem, *folders[1:]):
            if naming := self._modules_naming({clue}, whole_words=False):
                return naming
        by_name = [module for module in modules if PurePosixPath(module).stem in (file.stem, file.parent.name)]
        inside = (
            [module for module in modules if PurePosixPath(module).is_relative_to(folder)] for folder in file.parents
        )
        return by_name or next(filter(None, inside), [])

    def _modules_naming(self, words: set[str], *, whole_words: bool) -> list[str]:
        modules = set(self._survey.suite.modules)
        query = [word for each in sorted(words)[:200] if "`" not in each for word in ("-e", each)]
        if not (query and modules):
            return []
        places = {path.partition("/")[0] for path in modules}
        found = self._change.head.files_matching("-F", *(["-w"] if whole_words else []), *query, within=places)
        return [path for path in found if path in modules]

    @cached_property
    def files(self) -> list[str]:
        """The modules that may have new or changed tests: also those that inherit from a changed class."""
        change = self._change
        modules = [
            path for path in change.tests if change.roles.is_test_module(path) or path in self._survey.suite.modules
        ]
        classes = {place.split("::")[1] for place in self.definitions if place.count("::") > 1}
        others = [*self._modules_naming(classes, whole_words=True), *map(file_of, self.users)]
        collected = {*self._survey.suite.modules, *self._survey.suite.doctests}
        return [path for path in dict.fromkeys(modules + [p for p in others if p in collected]) if path in change.head]

    def among(self, functions: Mapping[str, Collected], broken: list[str], within: Callable[[str], bool]) -> Found:
        """Sorts what pytest collected from `files`."""
        known, arrived = self._survey.functions, {new: old for old, new in self.moves.items()}
        new, grown, readers, moved = [], [], [], dict[str, str]()
        users = set(self.users)
        for test, (cases, _, definition) in functions.items():
            if not within(test):
                continue
            is_written = definition in self.definitions or test in self.definitions
            # A file that the user's command leaves out has no known tests, but is not new for that.
            is_comparable = file_of(test) in self._survey.suite.modules or file_of(test) not in self._change.base
            if definition in arrived and test not in known:
                moved |= self._left_for(arrived[definition], test, functions, moved)
            if test in moved.values() and self._is_unchanged(arrived[definition], definition):
                continue
            if test not in known and (is_written or is_comparable):
                new.append(test)
            elif test in known and (is_written or cases != known[test].cases):
                grown.append(test)
            elif not users.isdisjoint((file_of(test), test, definition, test.rpartition("::")[0])):
                readers.append(test)
        return Found(new, grown, moved, readers, broken, functions)

    def _left_for(
        self, old_place: str, test: str, functions: Mapping[str, Collected], taken: Mapping[str, str]
    ) -> dict[str, str]:
        """The old id that this test has taken over from, if any."""
        gone = [old for old in self._survey.ids_of(old_place) if old not in functions and old not in taken]
        same_class_first = sorted(gone, key=lambda old: old.split("::")[1:-1] != test.split("::")[1:-1])
        return dict.fromkeys(same_class_first[:1], test)

    def _is_unchanged(self, old: str, new: str) -> bool:
        return self.unit_before(old).same_as(self.unit_after(new))

    def unit_before(self, place: str) -> Unit:
        return self._differences[file_of(place)].old[place.partition("::")[2]]

    def unit_after(self, place: str) -> Unit:
        return self._differences[file_of(place)].new[place.partition("::")[2]]

    @cached_property
    def declared(self) -> list[str]:
        """The added functions that are spelled like tests. pytest must turn out to collect them."""
        roles, found = self._change.roles, []
        for path, difference in self._differences.items():
            top = {node.lineno for node in units.parse_or_nothing(self._change.texts[path][1]).body}
            for unit in (difference.new[name] for name in difference.added if roles.is_test_module(path)):
                outermost = difference.new[unit.name.partition("::")[0]]
                is_in_place = outermost.node.lineno in top and (not unit.owner or roles.is_test_class(outermost.name))
                is_function = isinstance(unit.node, units.Function) and not unit.is_fixture
                if is_in_place and is_function and roles.is_test_name(unit.own_name) and unit.name.count("::") < 2:
                    found.append(f"{path}::{unit.name}")
        return found

    @cached_property
    def written(self) -> list[str]:
        """All that the change adds to the tests."""
        files = [path for path in self._change.tests if path not in self._change.base]
        added = (
            f"{path}::{name}" for path, found in self._differences.items() for name in found.added if path not in files
        )
        return [*files, *added]
