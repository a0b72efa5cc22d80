"""The census of the untouched tree, and the earlier outcome of single tests."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, replace

from ..errors import UsageError
from ..runner.protocol import Failure, Job, Outcome, file_of, function_of
from ..text import cut, mentions
from ..workspace.roles import Suite
from . import feedback
from .lab import Lab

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
    suite: Suite
    cases: dict[str, int]  # For each test function.
    uncollectable: list[str]
    imports: list[str]


def take(lab: Lab, *, excuse: bool) -> Survey:
    """Raises UsageError if the suite cannot start for a cause that no agent could mend."""
    with lab.tree.without(lab.tree.wanted):
        outcome = lab.test(Job(collect=True), "collecting")
    for failure in outcome.failures:
        if (advice := _advice(lab, failure)) and not (excuse and failure.phase == "collect"):
            details = feedback.describe([failure], lab.is_test, confined=lab.confined)
            raise UsageError(f"The suite cannot start. {advice}, then try again.\n{details}")
    if outcome.status in (3, 4) and not outcome.failures:
        raise UsageError(f"pytest cannot start with these arguments.\n{cut(outcome.output.strip(), 2000)}")
    cases = Counter(map(function_of, outcome.having("collected")))
    return Survey(Suite(**outcome.suite), dict(cases), outcome.having("failed"), outcome.imports)


def _advice(lab: Lab, failure: Failure) -> str:
    """What the user must do about a failure to collect. Empty if an agent could mend it."""
    if package := missing_package(lab, failure):
        return "" if mentions(lab.policy.spec, package) else f"Install the package that provides {package}"
    if _is_in_project(lab, failure.missing) and all(lab.is_test(frame.path) for frame in failure.frames):
        return f"Make {failure.missing} importable, for example with `pip install -e .`"
    return "" if failure.phase == "collect" or failure.kind in _ERRORS_OF_CODE else "Make plain pytest start"


def missing_package(lab: Lab, failure: Failure) -> str:
    """The third-party package whose absence caused a failure, if one did."""
    name = failure.missing.partition(".")[0]
    return "" if not name or name in sys.stdlib_module_names or _is_in_project(lab, name) else name


def _is_in_project(lab: Lab, name: str) -> bool:
    """Whether the project has a top-level module or package of this name."""
    if not name.isidentifier():
        return False
    place = re.compile(rf"(.*/)?{name}(/.*)?\.py")
    matches = (place.fullmatch(path) for path in (*lab.tree.git.files(), *lab.tree.wanted) if name in path)
    return any(match and not (lab.tree.root / (match[1] or "") / "__init__.py").exists() for match in matches)


class Baseline:
    """Asks the untouched tree about tests, each at most once."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._cases: dict[str, dict[str, str]] = {}
        self._knows_whole_suite = False

    def of(self, tests: list[str]) -> dict[str, dict[str, str]]:
        """The earlier cases of each of these tests' functions."""
        functions = set(map(function_of, tests))
        if unknown := sorted(functions - set(self._cases)):
            self._cases |= {function: {} for function in unknown}
            self._learn(self.run(Job(asked=unknown)))
        return {function: self._cases[function] for function in functions}

    def run(self, job: Job) -> Outcome:
        with self._lab.tree.without(self._lab.tree.wanted):
            return self._lab.test(replace(job, reports=False), "testing the untouched tree")

    def ask_whole_suite(self) -> None:
        """For failures that show only in the company of other tests."""
        if not self._knows_whole_suite:
            self._knows_whole_suite = True
            self._learn(self.run(Job(whole=True, keep_going=True)))

    def _learn(self, outcome: Outcome) -> None:
        for test, result in outcome.cases.items():
            self._cases.setdefault(function_of(test), {})[test] = result
        for function, cases in self._cases.items():
            if not cases and file_of(function) in outcome.cases:  # The whole file was skipped, or broken.
                cases[function] = outcome.cases[file_of(function)]

    def failed(self, tests: list[str]) -> list[str]:
        """Those of these failed tests that failed before too. Where ids are random, counts decide."""
        before, now = self.of(tests), Counter(map(function_of, tests))

        def was_failing(test: str) -> bool:
            cases = before[function_of(test)]
            if test in cases:
                return cases[test] == "failed"
            return Counter(cases.values())["failed"] >= now[function_of(test)]

        return list(filter(was_failing, tests))
