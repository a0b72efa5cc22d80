"""What one session's outcome means: every way in which it falls short of green."""

import operator
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..runner.protocol import Failure, Job, Outcome, file_of, function_of, prefixes, under
from ..text import count, cut, listed, mentions
from ..workspace import form
from . import feedback
from .findings import Finding, Goal, Owner
from .lab import Lab
from .survey import Baseline, Survey, missing_package

_RAISES_A_SKIP = re.compile(r"SkipTest|Skipped|\.(skip|xfail|skipTest)\(")


@dataclass
class Review:
    lab: Lab
    survey: Survey
    baseline: Baseline
    goal: Goal
    job: Job
    outcome: Outcome
    excuse: bool = False
    excused: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._put_back = dict(self.lab.aftermath.put_back)  # Asking the baseline runs another session.
        self._change = self.lab.change()
        self.new = set(under(self.outcome.cases, self.job.forced))

    def findings(self) -> list[Finding]:
        found = [*alarms(self.outcome), *self._damage(), *self._failures()]
        if self.outcome.status is not None and not found:
            found += [*self._new_tests(), *self._old_tests()]
        found = found or list(self._status())
        return [finding for finding in found if finding.guard not in self.goal.waived]

    def old_failures(self) -> list[str]:
        """The failed tests from before the run that ran to their end."""
        unfinished = {
            failure.test for failure in self.outcome.failures if failure.phase in ("collect", "start", "crash")
        }
        return [test for test in self.outcome.having("failed") if test not in self.new and test not in unfinished]

    def _damage(self) -> Iterator[Finding]:
        put_back = self._put_back
        if put_back and not any(path.endswith(".py") and path in self.lab.tree.wanted for path in put_back):
            self.baseline.run(Job(whole=self.job.whole, asked=self.job.asked + self.job.nearby))
            put_back = {path: how for path, how in put_back.items() if path not in self.lab.aftermath.put_back}
        if put_back:
            done = listed(f"{how} {path}" for path, how in sorted(put_back.items()))
            text = f"Running the tests {done}. That was undone. Code and tests may write only to temporary folders."
            yield Finding("either", "files", text, done)

    def _failures(self) -> Iterator[Finding]:
        old = self.old_failures()
        existing = set() if self.goal.fixing else {*self.baseline.failed(old), *self.survey.uncollectable}
        existing -= {failure.test for failure in self.outcome.failures if failure.phase == "start"}
        existing -= {file_of(test) for test in self.job.forced}
        # A nearby test that also failed alone before may need the rest of the suite. The final run will tell.
        ignored = set() if self.job.whole else existing - set(under(existing, self.job.asked))
        if self.excuse:
            self.excused = sorted(existing.intersection(self.outcome.having("failed")))
            ignored = existing
        groups: dict[tuple[Owner, str, str], list[Failure]] = {}
        packages: dict[str, str] = {}
        for failure in self.outcome.failures:
            if failure.test in ignored:
                continue
            if failure.missing not in packages:
                packages[failure.missing] = missing_package(self.lab, failure)
            package = packages[failure.missing]
            if package and self._is_promised(failure, package):
                package = ""
            guard = "existing" if failure.test in existing else "missing" if package else "failure"
            groups.setdefault((self._owner(failure, package), guard, package * (guard == "missing")), []).append(
                failure
            )
        undetailed = set(self.outcome.having("failed")) - {failure.test for failure in self.outcome.failures} - ignored
        if undetailed and not groups:
            yield Finding("coder", "failure", f"These tests fail: {listed(sorted(undetailed))}", "", sorted(undetailed))
        for (owner, guard, package), failures in groups.items():
            total = len(failures) + len(undetailed) * (guard == "failure")
            text = feedback.describe(failures, self.lab.is_test, confined=self.lab.confined, total=total)
            if guard == "existing":
                text = f"This failed before the run too. Mend it only if the spec covers it:\n{text}"
            elif guard == "missing":
                text += f"\n\n{package} is not installed, and nothing can be installed during a run."
            yield Finding(
                owner, guard, text, package or feedback.cause(failures), [failure.test for failure in failures]
            )

    def _owner(self, failure: Failure, package: str) -> Owner:
        in_new_test = bool(failure.frames) and failure.frames[-1].path in self._change.tests
        careless = failure.kind in ("NameError", "SyntaxError", "IndentationError", "UnboundLocalError")
        return "tester" if in_new_test and (careless or package) else "coder"

    def _is_promised(self, failure: Failure, package: str) -> bool:
        """Whether tests import a module that the coder has yet to write, and not someone else's."""
        by_tests = all(self.lab.is_test(frame.path) for frame in failure.frames)
        return by_tests and mentions(self.goal.text, package)

    def _new_tests(self) -> Iterator[Finding]:
        cases, unrun = self.outcome.cases, dict[Owner, list[str]]()
        for test in sorted(self.outcome.having("skipped", "xfailed")):
            if test in self.new or test in map(file_of, self.job.forced):
                unrun.setdefault("tester" if self._skips_itself(test) else "coder", []).append(test)
            elif self._is_uncounted(test) and not self._skips_itself(test):
                unrun.setdefault("coder", []).append(test)  # It has no earlier outcome to be compared with.
        for owner, tests in unrun.items():
            text = f"These tests were skipped or xfailed, but must run and pass: {cut(listed(tests), 600)}"
            yield Finding(owner, "skipped", text, function_of(tests[0]), tests)
        ran = {prefix for test in cases for prefix in prefixes(test)}
        declared = self._change.declared if self.job.forced else []
        if not unrun and (absent := [test for test in declared if test not in ran and not _inherited(test, cases)]):
            text = f"pytest did not run these new tests: {listed(absent)}. They must be collected, run and pass."
            yield Finding("either", "skipped", text, absent[0], absent)

    def _is_uncounted(self, test: str) -> bool:
        """Whether the census missed it, because its file or a conftest could not be imported."""
        broken = (path.removesuffix("conftest.py") for path in self.survey.uncollectable)
        return function_of(test) not in self.survey.cases and test.startswith(tuple(broken))

    def _skips_itself(self, test: str) -> bool:
        """unittest hides where a skip was raised, so the texts decide when the report cannot."""
        asker, change = self.outcome.skips.get(test), self._change
        lines = {path: change.texts[path][1].split("\n") for path in change.lines}
        added = "".join(
            line for path, numbers in change.lines.items() for n in numbers for line in lines[path][n - 1 : n]
        )
        if (asker and not self.lab.is_test(asker)) or _RAISES_A_SKIP.search(added):
            return False
        path = PurePosixPath(asker or file_of(test))
        paths = map(str, [path, *(folder / "conftest.py" for folder in path.parents)])
        return any(re.search("(?i)skip|xfail", form.text_or_nothing(path, self.lab.tree.read(path))) for path in paths)

    def _old_tests(self) -> Iterator[Finding]:
        passed = Counter(map(function_of, self.outcome.having("passed")))
        failed = Counter(map(function_of, self.outcome.having("failed")))
        census = list(self.survey.cases)
        due = set(census if self.job.whole else under(census, self.job.asked)) - set(under(census, self.goal.retired))
        due |= set(map(function_of, under(self.outcome.having("skipped", "xfailed"), self.job.nearby))) & set(census)
        # Doctests are named after their place, which a refactor may change. Their examples have their own guard.
        source = set(self._change.source)
        before_and_now = (sum(file_of(test) in source for test in tests) for tests in (census, self.outcome.cases))
        moved = source if not self.job.whole or operator.le(*before_and_now) else set()
        skipped = set(map(function_of, self.outcome.having("skipped", "xfailed")))
        short = [name for name in due if passed[name] + failed[name] < self.survey.cases[name] or name in skipped]
        short = [name for name in short if file_of(name) not in moved or name in skipped]
        short = [name for name in short if file_of(name) not in self.excused]
        if not self.lab.tree.wanted:
            return
        collected, lost = Counter(map(function_of, self.outcome.cases)), []
        for name, cases in sorted(self.baseline.of(short).items()):
            before = Counter(cases.values())
            vanished = collected[name] < len(cases) and file_of(name) not in collected
            # Skipping a test that failed is no way to mend it.
            evaded = passed[name] + failed[name] < before["passed"] + before["failed"] and not self._skips_itself(name)
            if passed[name] < before["passed"] or vanished or evaded:
                lost.append(name)
        if lost:
            text = f"{count(len(lost), 'test')} that ran before the change now skip, xfail or have fewer cases: "
            yield Finding("coder", "census", text + cut(listed(lost), 600), lost[0], lost)

    def _status(self) -> Iterator[Finding]:
        outcome = self.outcome
        explained = outcome.status == 1 and outcome.having("failed") and not outcome.vetoed
        if outcome.status == 5 and not self.job.forced:
            if self.job.whole:
                yield Finding("coder", "no-tests", "pytest ran no tests, so nothing shows that the change is sound.")
        elif outcome.status != 0 and not explained:
            tail = "\n".join(outcome.output.strip().split("\n")[-25:])
            text = f"No test failed, but pytest ended with status {outcome.status}:\n{cut(tail, 2500)}"
            yield Finding("either", "status", text, str(outcome.status))


def alarms(outcome: Outcome) -> Iterator[Finding]:
    for guard, text in outcome.alarms[:3]:
        advice = "The code must be right for its users, not for the tests. If the spec asks for this, call dispute."
        yield Finding("coder", guard, f"Rejected: {text} {advice}", guard)


def _inherited(test: str, cases: dict[str, str]) -> bool:
    """A base class's test runs under the names of its subclasses."""
    path, *classes, name = test.split("::")
    return bool(classes) and any(file_of(other) == path and function_of(other).endswith(f"::{name}") for other in cases)
