"""What one session's outcome means: every way in which it falls short of green."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from ..events import Fact
from ..project import units
from ..text import cut, digest, listed, mentions
from ..worker.protocol import SESSION, Failure, Job, Outcome, file_of, function_of, prefixes, under
from . import feedback
from .findings import Finding, Owner, Verdict
from .inquiry import Inquiry
from .survey import missing_package

_RAISES_A_SKIP = re.compile(r"SkipTest|Skipped|\.(skip|xfail|skipTest)\(")
_SKIPS_OUTRIGHT = re.compile(r"\bskip\b|skipTest|SkipTest")
_CARELESS = ("NameError", "SyntaxError", "IndentationError", "UnboundLocalError")


@dataclass(frozen=True)
class Review:
    inquiry: Inquiry
    job: Job
    outcome: Outcome

    @cached_property
    def new(self) -> set[str]:
        """The cases of the new tests."""
        return set(under(self.outcome.cases, self.inquiry.new_tests))

    @cached_property
    def _finished_failures(self) -> list[str]:
        unfinished = self.outcome.unfinished
        return [test for test in self.outcome.having("failed") if test not in unfinished]

    @cached_property
    def existing(self) -> set[str]:
        """The failed tests that failed before the change too."""
        inquiry, failures = self.inquiry, self.outcome.failures
        if inquiry.goal.fixing:
            return set()
        old = [test for test in self._finished_failures if test not in self.new]
        broken = {failure.test for failure in failures if failure.phase == "collect"} - set(inquiry.change.tests)
        return {*inquiry.baseline.failed(old), *broken.intersection(inquiry.survey.uncollectable)}

    def verdict(self) -> Verdict:
        outcome, goal = self.outcome, self.inquiry.goal
        findings = [*self._damage(), *self._failures()]
        if outcome.status is not None and not findings:
            findings += self._unrun()
        findings = [*alarms(outcome), *(findings or self._status())]
        blamed = {function_of(test) for finding in findings for test in finding.tests if test not in self.new}
        facts = []
        if flaky := [test for test in outcome.rerun if outcome.cases.get(test) == "passed"]:
            facts.append(Fact("flaky", f"failed and then passed: {listed(flaky, 20)}"))
        if goal.excuse and self.existing:
            facts.append(Fact("failed before too", listed(sorted(self.existing), 20)))
        return Verdict(
            findings,
            feedback.tally(outcome),
            facts=facts,
            passing=len(self.new.intersection(outcome.having("passed"))),
            failing=len(outcome.having("failed")),
            test_seconds=round(outcome.test_seconds, 1),
            suspects=suspects(blamed),
        )

    def _damage(self) -> Iterator[Finding]:
        """What would harm the user's files when they run these tests themselves, or could have bent the result."""
        inquiry, job = self.inquiry, self.job
        harm = {path: how for path, how in self.outcome.touched.items() if self._is_harm(path, how)}
        if harm and not any(path.endswith(".py") and path in inquiry.change.patch for path in harm):
            old = [test for test in (*job.forced, *job.asked, *job.nearby) if file_of(test) in inquiry.change.base]
            usual = inquiry.baseline.run(Job(whole=job.whole, reports=False, asked=[] if job.whole else old)).touched
            harm = {path: how for path, how in harm.items() if path not in usual}
        if harm:
            done = listed(f"{how} {path}" for path, how in sorted(harm.items()))
            text = f"Running the tests {done}. Code and tests may write only to temporary folders."
            yield Finding("either", "files", text, digest(done))

    def _is_harm(self, path: str, how: str) -> bool:
        change = self.inquiry.change
        if how == "created":
            is_test_code = path.endswith("conftest.py") or change.roles.is_test_module(path)
            return is_test_code or (path.endswith((".ini", ".toml", ".py")) and change.role(path) == "settings")
        if path not in change.head:
            return False
        if how == "rewrote":
            return path.endswith(".py") and change.is_test(path)
        return how == "deleted" or path.endswith(".py") or change.role(path) != "source"

    def _failures(self) -> Iterator[Finding]:
        inquiry, outcome = self.inquiry, self.outcome
        ignored = self._needing_company() | (self.existing if inquiry.goal.excuse else set())
        groups: dict[tuple[Owner, str, str], list[Failure]] = {}
        packages = {failure.missing: failure for failure in outcome.failures}
        missing = {name: self._missing(failure) for name, failure in packages.items()}
        for failure in outcome.failures:
            package, owner = missing[failure.missing], self._owner(failure, missing[failure.missing])
            if failure.test in self.existing - ignored:
                groups.setdefault((owner, "existing", ""), []).append(failure)
            elif failure.test not in ignored:
                groups.setdefault((owner, "missing" if package else "failure", package), []).append(failure)
        undetailed = set(outcome.having("failed")) - {failure.test for failure in outcome.failures} - ignored
        if undetailed and not groups:
            yield Finding("coder", "failure", f"These tests fail: {listed(sorted(undetailed))}", "", sorted(undetailed))
        for (owner, guard, package), failures in groups.items():
            text = inquiry.describe(failures, len(failures) + len(undetailed) if guard == "failure" else 0)
            if guard == "existing":
                text = f"This failed before the change too:\n{text}"
            elif guard == "missing":
                text += f"\n\n{package} is not installed."
            yield Finding(owner, guard, text, package or feedback.cause(failures), [each.test for each in failures])

    def _needing_company(self) -> set[str]:
        """Old tests that failed alone before too, in any case. They may need the rest, so the final run tells."""
        if self.job.whole or self.inquiry.goal.fixing:
            return set()
        known = self.inquiry.survey.functions
        old = [test for test in self._finished_failures if test not in self.new or function_of(test) in known]
        before = self.inquiry.baseline.of(old)
        found = self.existing | {test for test in old if "failed" in before[function_of(test)].values()}
        return found - set(under(found, self.job.asked))

    def _missing(self, failure: Failure) -> str:
        """Not a module that tests import and the coder has yet to write."""
        change, package = self.inquiry.change, missing_package(self.inquiry.change.head, failure)
        by_tests = all(change.is_test(frame.path) for frame in failure.frames)
        return "" if not package or (by_tests and mentions(self.inquiry.goal.text, package)) else package

    def _owner(self, failure: Failure, package: str) -> Owner:
        in_new_test = bool(failure.frames) and failure.frames[-1].path in self.inquiry.change.tests
        return "tester" if in_new_test and (failure.kind in _CARELESS or package) else "coder"

    def _unrun(self) -> Iterator[Finding]:
        inquiry, unrun = self.inquiry, dict[Owner, list[str]]()
        for test in sorted(self.outcome.having("skipped", "xfailed")):
            is_new = test in self.new or test in map(file_of, inquiry.new_tests)
            if (is_new or self._is_uncounted(test)) and not self.skips_itself(test):
                unrun.setdefault("coder", []).append(test)
            elif is_new and not inquiry.goal.foreign and self._is_switched_off(test):
                unrun.setdefault("tester", []).append(test)
        for owner, tests in unrun.items():
            text = f"These tests were skipped or xfailed, but must run and pass: {cut(listed(tests), 600)}"
            yield Finding(owner, "skipped", text, function_of(tests[0]), tests)
        if not unrun and (absent := self._absent()):
            text = f"pytest did not run these new tests: {listed(absent)}. They must be collected, run and pass."
            yield Finding("either", "skipped", text, absent[0], absent)

    def _absent(self) -> list[str]:
        inquiry, found = self.inquiry, self.inquiry.found
        if not self.job.forced:
            return []
        ran = {prefix for test in self.outcome.cases for prefix in prefixes(test)}
        collected = {*found.functions, *(function.definition for function in found.functions.values())}
        uncollected = [test for test in inquiry.novelty.declared if test not in collected]
        return [
            test for test in (*found.new, *uncollected) if test not in ran and file_of(test) not in self.outcome.cases
        ]

    def _is_switched_off(self, test: str) -> bool:
        """A new test may skip on a condition, such as the version of Python, but not outright."""
        found, function = self.inquiry.found, function_of(test)
        if function not in found.new:
            return False
        if self.outcome.cases[test] == "xfailed":
            return True
        path, _, name = found.functions[function].definition.partition("::")
        unit = units.of(self.inquiry.change.head.text(path)).get(name)
        return bool(unit and _SKIPS_OUTRIGHT.search(unit.text)) and function not in self.outcome.functions_having(
            "passed"
        )

    def _is_uncounted(self, test: str) -> bool:
        """Whether it has no earlier outcome, because its file or a conftest could not be imported."""
        survey = self.inquiry.survey
        broken = (path.removesuffix("conftest.py") for path in survey.uncollectable)
        return function_of(test) not in survey.functions and test.startswith(tuple(broken))

    def skips_itself(self, test: str) -> bool:
        """unittest hides where a skip was raised, so the texts decide when the report cannot."""
        asker, change = self.outcome.skips.get(test), self.inquiry.change
        if asker in change.lines or any(_RAISES_A_SKIP.search(change.added_text(path)) for path in change.lines):
            return asker == file_of(test) and test in self.outcome.marked
        path = PurePosixPath(asker or file_of(test))
        paths = map(str, [path, *(folder / "conftest.py" for folder in path.parents)])
        return test in self.outcome.marked or any(re.search("(?i)skip|xfail", change.head.text(path)) for path in paths)

    def _status(self) -> Iterator[Finding]:
        outcome = self.outcome
        is_explained = outcome.status == 1 and outcome.having("failed") and not outcome.vetoed
        if outcome.status == 5 and self.job.whole:
            yield Finding("coder", "no-tests", "pytest ran no tests, so nothing shows that the change is sound.")
        elif outcome.status not in (0, 5) and not is_explained:
            tail = "\n".join(outcome.output.strip().split("\n")[-25:])
            text = f"No test failed, but pytest ended with status {outcome.status}:\n{cut(tail, 2500)}"
            yield Finding("either", "status", text, str(outcome.status))


def alarms(outcome: Outcome) -> Iterator[Finding]:
    for guard, text in dict.fromkeys(outcome.alarms):
        yield Finding("coder", guard, text, digest(text))


def suspects(tests: set[str]) -> list[str]:
    """Those that can be asked for again."""
    return sorted(test for test in tests if test != SESSION and not test.endswith("conftest.py"))
