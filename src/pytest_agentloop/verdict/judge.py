"""The stages that run tests: the red check, a round, and the final run."""

import dataclasses
import re
from collections import Counter

from ..runner.protocol import Failure, Job, Outcome, file_of, function_of, under
from ..text import count, cut, listed, mentions
from . import feedback
from .findings import Case, Finding, Goal, Session, Verdict
from .lab import Lab
from .review import Review
from .survey import Baseline, Survey, missing_package

_NO_TESTS = Verdict(
    [Finding("tester", "red", "There are no new tests. Add test functions, in a file that pytest collects.", "none")],
    "no new tests",
)


class Judge:
    def __init__(self, lab: Lab, survey: Survey, *, excuse: bool) -> None:
        self._lab, self._survey, self._excuse = lab, survey, excuse
        self._baseline = Baseline(lab)

    def red_check(self, goal: Goal) -> Verdict:
        """The new tests must fail on the untouched source, and for a reason that the work will remove."""
        lab, change = self._lab, self._lab.change()
        if not (change.new_tests or goal.retired):
            return _NO_TESTS
        job = Job(forced=change.new_tests, asked=[] if change.declared else [*map(file_of, goal.retired)])
        with lab.tree.without(change.source):
            outcome = lab.test(job, "red check")
        failed = outcome.having("failed")
        # A file may hold tests that it does not spell out, by inheriting or generating them.
        if not (change.declared or goal.retired or any("::" in test for test in outcome.cases)):
            return _NO_TESTS
        evidence = {"red": {test: _red(test, outcome) for test in change.declared}}
        if broken := [failure for failure in outcome.failures if self._is_broken(failure, goal)]:
            text = "The tests themselves are broken:\n" + feedback.describe(broken, lab.is_test, confined=lab.confined)
            return Verdict([Finding("tester", "red", text, feedback.cause(broken))], "the tests are broken")
        if not failed and (change.declared or not goal.retired):
            text = (
                f"None of the new tests fails on the untouched source ({_tally(outcome)}), so they prove nothing. "
                "Test what the spec adds or changes. If the code does all of it already, call give_up."
            )
            return Verdict([Finding("tester", "green-already", text, "green")], "no test fails", evidence=evidence)
        return Verdict([], f"red as expected ({_tally(outcome)})", evidence=evidence)

    def _is_broken(self, failure: Failure, goal: Goal) -> bool:
        if not failure.frames or failure.frames[-1].path not in self._lab.change().tests:
            return False
        fixture = re.search(r"fixture '(\w+)' not found", failure.message)
        needed = fixture[1] if fixture else missing_package(self._lab, failure)
        careless = failure.kind in ("SyntaxError", "IndentationError", "NameError")
        name = re.search(r"name '(\w+)' is not defined", failure.message)
        starred = (
            name and "import *" in self._lab.change().texts[failure.frames[-1].path][1] and mentions(goal.text, name[1])
        )
        return (careless and not starred) or bool(needed and not mentions(goal.text, needed))

    def round(self, goal: Goal, only: list[str] | None = None) -> Verdict:
        """The new tests, whatever failed earlier, and the old tests nearest to the change."""
        change = self._lab.change()
        if "inline-tests" not in goal.waived and (lost := change.lost_inline_tests()):
            text = (
                f"Rejected: this test inside a source file was changed or removed:\n{cut(lost[0], 400)}\n"
                "Put it back. If the spec makes it obsolete, keep your change and call dispute."
            )
            return Verdict([Finding("coder", "inline-tests", text, lost[0][:100])], "a doctest was changed")
        job = Job(forced=change.new_tests, asked=goal.suspects, nearby=change.nearby, changed=change.lines)
        job = Job(asked=only, changed=change.lines) if only else job
        if not (job.forced or job.asked or job.nearby):
            return Verdict([], "")
        review = self._review(goal, job, "testing")
        flaky = []
        if (old := review.old_failures()) and len(old) == len(review.outcome.having("failed")) > len(
            under(old, job.asked)
        ):
            # Fresh, since what a warm worker has imported could be the cause.
            again = self._review(goal, job, "testing again", fresh=True)
            flaky, review = _recovered(old, again.outcome), again
        return self._verdict(review, flaky)

    def final(self, goal: Goal) -> Verdict:
        """The user's own command, in a fresh process."""
        lab, change = self._lab, self._lab.change()
        job = Job(whole=True, forced=change.new_tests, changed=change.lines, keep_going=self._excuse)
        review = self._review(goal, job, "final run")
        flaky: list[str] = []
        if unexplained := self._fail_only_in_company(review):
            again = self._review(goal, job, "final run, again")
            flaky, review = _recovered(unexplained, again.outcome), again
            if set(unexplained) - set(flaky) - review.new:
                self._baseline.ask_whole_suite()
        verdict = self._verdict(review, flaky)
        if unsteady := sorted(review.new.intersection(flaky)):
            text = (
                f"{listed(unsteady)} failed in one run of the suite and passed in the next. Remove the chance element."
            )
            verdict = dataclasses.replace(
                verdict, findings=[*verdict.findings, Finding("either", "flaky", text, "flaky")]
            )
        evidence = {
            "green": sorted(set(map(function_of, review.new.intersection(review.outcome.having("passed"))))),
            "census": [sum(self._survey.cases.values()), len(review.outcome.cases)],
            "uncommitted": sorted(set(lab.shield.uncommitted()) - set(lab.tree.wanted) | lab.shield.dirty_at_first)[
                :50
            ],
            "excused": review.excused,
            "written": change.written,
        }
        return dataclasses.replace(verdict, evidence=verdict.evidence | evidence, session=session(lab, review.outcome))

    def _fail_only_in_company(self, review: Review) -> list[str]:
        """Failures that fail alone too are real, which saves running the whole suite again to find out."""
        failed = review.outcome.having("failed")
        if not failed or review.outcome.status != 1 or any("::" not in test for test in failed):
            return []
        tests = sorted(set(map(function_of, failed)))
        alone = self._lab.test(Job(forced=under(tests, review.job.forced), asked=tests), "failed tests", fresh=True)
        gone = _recovered(failed, alone)
        real = [test for test in failed if test not in gone]
        details = {failure.test: failure for failure in alone.failures}
        # Reports from pytest-xdist's workers carry only text.
        review.outcome.failures[:] = [f if f.kind else details.get(f.test, f) for f in review.outcome.failures]
        old = [test for test in real if test not in review.new]
        return gone if len(self._baseline.failed(old)) == len(real) else []

    def _review(self, goal: Goal, job: Job, what: str, *, fresh: bool = False) -> Review:
        outcome = self._lab.test(job, what, fresh=fresh)
        return Review(self._lab, self._survey, self._baseline, goal, job, outcome, self._excuse)

    def _verdict(self, review: Review, flaky: list[str]) -> Verdict:
        findings, outcome = review.findings(), review.outcome
        flaky = flaky + [test for test in outcome.rerun if outcome.cases.get(test) == "passed"]
        blamed = {function_of(test) for finding in findings for test in finding.tests if test not in review.new}
        suspects = [test for test in sorted(blamed) if test != "(session)" and not test.endswith("conftest.py")]
        rejected = next(
            (f"; rejected ({f.guard})" for f in findings if f.guard not in ("failure", "existing", "missing")), ""
        )
        return Verdict(
            findings,
            _tally(outcome) + rejected,
            passing=len(review.new.intersection(outcome.having("passed"))),
            failing=len(outcome.having("failed")),
            suspects=suspects,
            evidence={"flaky": flaky} if flaky else {},
        )


def plain(lab: Lab) -> Verdict:
    """The user's own command and nothing else, for a tree that the run has not changed or has given up on."""
    outcome = lab.test(Job(whole=True, forced=lab.change().new_tests), "running the suite")
    failed = outcome.having("failed")
    text = feedback.describe(outcome.failures, lab.is_test, confined=lab.confined, total=len(failed))
    findings = [Finding("coder", "failure", text or cut(outcome.output.strip(), 2500), "plain", failed)]
    suspects = sorted(
        {function_of(test) for test in failed if test != "(session)" and not test.endswith("conftest.py")}
    )
    green = outcome.status in (0, 5) and not failed
    return Verdict([] if green else findings, _tally(outcome), suspects=suspects, session=session(lab, outcome))


def session(lab: Lab, outcome: Outcome) -> Session:
    cases = []
    for failure in outcome.failures[:200]:
        frame = next((frame for frame in failure.frames if frame.path == file_of(failure.test)), None)
        cases.append(Case(failure.test, file_of(failure.test), frame.line if frame else 1, failure.message))
    output = "\n".join(cut(line, 2000) for line in outcome.output.split("\n"))
    return Session(outcome.status, output, outcome.cases, cases, round(outcome.seconds, 2), lab.tree.digest())


def _recovered(failed: list[str], later: Outcome) -> list[str]:
    still = set(map(function_of, later.having("failed")))
    passed = set(map(function_of, later.having("passed")))
    return [test for test in failed if later.cases.get(test) == "passed" or function_of(test) in passed - still]


def _red(test: str, outcome: Outcome) -> str:
    results = {outcome.cases[case] for case in under(outcome.cases, [test])}
    return "failed" if "failed" in results else next(iter(results), "could not be imported")


def _tally(outcome: Outcome) -> str:
    if unloaded := [failure for failure in outcome.failures if failure.phase in ("collect", "start")]:
        return f"{count(len(unloaded), 'file')} failed to import"
    return (
        ", ".join(f"{number} {result}" for result, number in sorted(Counter(outcome.cases.values()).items()))
        or "no tests"
    )
