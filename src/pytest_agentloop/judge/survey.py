"""What pytest collects from the base of a change."""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from ..errors import UsageError
from ..project.roles import Roles, Suite
from ..project.store import Tree
from ..text import cut, mentions
from ..worker.protocol import Collected, Failure, Outcome
from . import feedback
from .findings import Goal

_ERRORS_OF_CODE = (
    "ImportError",
    "ModuleNotFoundError",
    "SyntaxError",
    "IndentationError",
    "NameError",
    "AttributeError",
)


@dataclass(frozen=True)
class Survey:
    outcome: Outcome

    @cached_property
    def suite(self) -> Suite:
        return Suite(**self.outcome.suite)

    @property
    def functions(self) -> dict[str, Collected]:
        return self.outcome.functions

    @cached_property
    def selected(self) -> dict[str, int]:
        """The cases of each test function that the user's command runs."""
        return {test: function.selected for test, function in self.functions.items() if function.selected}

    @cached_property
    def uncollectable(self) -> list[str]:
        return self.outcome.having("failed")

    def ids_of(self, definition: str) -> list[str]:
        """A function that classes inherit has several."""
        return self._by_definition.get(definition, [])

    @cached_property
    def _by_definition(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for test, function in self.functions.items():
            found[function.definition].append(test)
        return found


def require_a_start(survey: Survey, tree: Tree, roles: Roles, goal: Goal) -> None:
    """Raises UsageError if the suite cannot start for a cause that no agent could mend."""
    outcome = survey.outcome
    for failure in outcome.failures:
        if (advice := _advice(tree, roles, goal, failure)) and not (goal.excuse and failure.phase == "collect"):
            details = feedback.describe([failure], lambda path: roles.of(path) == "test")
            raise UsageError(f"The suite cannot start. {advice}, then try again.\n{details}")
    if outcome.status in (3, 4) and not outcome.failures:
        raise UsageError(f"pytest cannot start with these arguments.\n{cut(outcome.output.strip(), 2000)}")


def _advice(tree: Tree, roles: Roles, goal: Goal, failure: Failure) -> str:
    """What the user must do about a failure to collect. Empty if an agent could mend it."""
    if package := missing_package(tree, failure):
        return "" if mentions(goal.spec, package) else f"Install the package that provides {package}"
    if _is_in_project(tree, failure.missing) and all(roles.of(frame.path) == "test" for frame in failure.frames):
        return f"Make {failure.missing} importable, for example with `pip install -e .`"
    return "" if failure.phase == "collect" or failure.kind in _ERRORS_OF_CODE else "Make plain pytest start"


def missing_package(tree: Tree, failure: Failure) -> str:
    """The third-party package whose absence caused a failure, if one did."""
    name = failure.missing.partition(".")[0]
    return "" if not name or name in sys.stdlib_module_names or _is_in_project(tree, name) else name


def _is_in_project(tree: Tree, name: str) -> bool:
    """Whether the project has a top-level module or package of this name."""
    if not name.isidentifier():
        return False
    place = re.compile(rf"(.*/)?{name}(/.*)?\.py")
    matches = (place.fullmatch(path) for path in tree.entries if name in path)
    return any(match and f"{match[1] or ''}__init__.py" not in tree for match in matches)
